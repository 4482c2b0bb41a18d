package integration

import (
	"testing"
	"time"

	"postern.invalid/postern"
)

func TestALeaseIsExtendedNackedAndAckedThroughAnyNode(t *testing.T) {
	t.Parallel()
	const lease, delay = time.Second, 300 * time.Millisecond
	topic, ctx := newTopic(t), testContext(t)
	one, two, three := local.nodes[0].client(), local.nodes[1].client(), local.nodes[2].client()
	must(t, one.Publish(topic, []byte("job")))

	message := consumeOne(t, two, topic, postern.ConsumeOptions{Visibility: lease})
	must(t, three.Extend(ctx, message, time.Minute))
	wantNothingFor(t, lease*3/2, one, topic)

	nacked := time.Now()
	must(t, one.Nack(ctx, message, delay))
	retry := consumeOne(t, three, topic, postern.ConsumeOptions{})
	wantBetween(t, "the wait for the retry", time.Since(nacked), delay-time.Millisecond, patience)
	wantEqual(t, "the retry count", retry.RetryCount, 1)

	// A repeat of the first nack, as after a failover, must leave the second lease alone.
	must(t, two.Nack(ctx, message, 0))
	wantNothingFor(t, delay, one, topic)

	must(t, two.Ack(ctx, retry))
	wantRefusal(t, one.Ack(ctx, retry), postern.ErrNotFound, "not_found")
	wantRefusal(t, one.Nack(ctx, retry, 0), postern.ErrNotFound, "not_found")
	wantRefusal(t, one.Extend(ctx, retry, lease), postern.ErrNotFound, "not_found")
}

func TestAGroupSettlesItsOwnCopy(t *testing.T) {
	t.Parallel()
	topic, client := newTopic(t), local.nodes[0].client()
	// A group gets only what is published after its first use.
	_, err := client.Consume(testContext(t), topic, postern.ConsumeOptions{Group: "audit"})
	must(t, err)
	must(t, client.Publish(topic, []byte("event")))

	groupsCopy := consumeOne(t, local.nodes[1].client(), topic, postern.ConsumeOptions{Group: "audit"})
	wantEqual(t, "the copy's topic", groupsCopy.Topic, topic+"::audit")
	must(t, client.Nack(testContext(t), groupsCopy, 0))

	retry := next(t, startWorker(t, local.nodes[2].client(), topic, postern.SubscriptionOptions{Group: "audit"}, nil))
	wantEqual(t, "the group's retry count", retry.RetryCount, 1)
	original := consumeOne(t, client, topic, postern.ConsumeOptions{})
	wantEqual(t, "the topic's payload", string(original.Payload), "event")
	wantEqual(t, "the topic's retry count", original.RetryCount, 0)
}
