package integration

import (
	"net/http"
	"net/url"
	"testing"

	"postern.invalid/postern"
)

func TestAPublishToAnExchangeReachesEachBoundQueueOnceOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	cluster := securedCluster(t)
	admin := cluster.nodes[0]
	client := cluster.nodes[1].client(postern.WithAPIKey(admin.createKey(t, "guest")))
	const exchange = "shop / eu"
	admin.create(t, http.MethodPut, "/api/exchanges/%2F/"+url.PathEscape(exchange), object{"type": "topic"})
	queues := []string{newTopic(t), newTopic(t)}
	for _, queue := range queues {
		admin.create(t, http.MethodPut, "/api/queues/%2F/"+url.PathEscape(queue), object{})
		admin.create(t, http.MethodPost, "/api/bindings/%2F/e/"+url.PathEscape(exchange)+"/q/"+url.PathEscape(queue), object{"routing_key": "order.#"})
	}

	options := postern.PublishOptions{IdempotencyKey: "order-1", Headers: map[string]string{"trace-id": "7"}}
	for range 2 {
		must(t, client.PublishToExchange(exchange, "order.a&b", []byte("placed"), options))
	}

	for _, queue := range queues {
		message := consumeOne(t, client, queue, postern.ConsumeOptions{})
		wantEqual(t, "the payload and the header", string(message.Payload)+message.Header("trace-id"), "placed7")
		wantNothingFor(t, 0, client, queue)
	}
	wantRefusal(t, client.PublishToExchange(exchange, "invoice", []byte("lost")), postern.ErrUnroutable, "unroutable")
	wantRefusal(t, client.PublishToExchange("absent", "order", []byte("lost")), postern.ErrNotFound, "not_found")
}
