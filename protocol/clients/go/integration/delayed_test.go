package integration

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"postern.invalid/postern"
)

func TestADelayedMessageIsCancelledOnceThroughAnyNode(t *testing.T) {
	t.Parallel()
	topic, ctx := newTopic(t), testContext(t)
	publisher, canceller := local.nodes[0].client(), local.nodes[1].client()
	options := postern.PublishOptions{Delay: time.Hour, IdempotencyKey: "reminder"}
	delayed, err := publisher.PublishDelayed(ctx, topic, []byte("later"), options)
	must(t, err)
	repeat, err := publisher.PublishDelayed(ctx, topic, []byte("later"), options)
	must(t, err)
	wantEqual(t, "the repeat", repeat, postern.Delayed{Duplicate: true})
	local.nodes[0].create(t, http.MethodPost, "/api/bindings/%2F/e/amq.direct/q/"+url.PathEscape(topic), object{"routing_key": topic})
	routed, err := publisher.PublishDelayedToExchange(ctx, "amq.direct", topic, []byte("later"), postern.PublishOptions{Delay: time.Hour})
	must(t, err)

	for _, id := range []string{delayed.ID, routed.ID} {
		must(t, canceller.CancelDelayed(ctx, id))
		wantRefusal(t, canceller.CancelDelayed(ctx, id), postern.ErrNotFound, "not_found")
	}
}
