package integration

import (
	"net/http"
	"testing"
	"time"

	"postern.invalid/postern"
)

func TestASecuredCluster(t *testing.T) {
	t.Parallel()
	nodes := securedCluster(t).nodes
	admin, job := nodes[0], []byte("job")
	key := postern.WithAPIKey(admin.createKey(t, "guest"))
	client := nodes[1].client(key)

	t.Run("takes a key on every node", func(t *testing.T) {
		must(t, client.Publish("jobs", job))
		message := consumeOne(t, nodes[2].client(key), "jobs", postern.ConsumeOptions{})
		wantEqual(t, "the payload", string(message.Payload), string(job))
		must(t, nodes[0].client(key).Ack(testContext(t), message))
	})

	t.Run("refuses a missing or wrong key", func(t *testing.T) {
		for _, stranger := range []*postern.Client{nodes[1].client(), nodes[1].client(postern.WithAPIKey("wrong"))} {
			wantRefusal(t, stranger.Publish("jobs", job), postern.ErrUnauthorized, "unauthorized")
			err := stranger.SubscribeContext(testContext(t), "jobs", postern.SubscriptionOptions{}, func(postern.Message) error {
				t.Error("a stranger was given a message")
				return nil
			})
			wantRefusal(t, err, postern.ErrUnauthorized, "unauthorized")
		}
	})

	t.Run("holds a key to its user's permissions", func(t *testing.T) {
		admin.create(t, http.MethodPut, "/api/users/clerk", object{"password": "password-of-a-clerk", "tags": ""})
		admin.create(t, http.MethodPut, "/api/permissions/%2F/clerk", object{"configure": "", "write": "", "read": "^jobs$"})
		clerk := nodes[2].client(postern.WithAPIKey(admin.createKey(t, "clerk")))
		wantNothingFor(t, 0, clerk, "jobs")
		wantRefusal(t, clerk.Publish("jobs", job), postern.ErrForbidden, "forbidden")
	})

	t.Run("refuses a publish to a full topic", func(t *testing.T) {
		limit := object{"max-length": 1, "overflow": "reject-publish"}
		admin.create(t, http.MethodPut, "/api/policies/%2F/short", object{"pattern": "^short$", "definition": limit})
		must(t, client.Publish("short", job))
		wantRefusal(t, client.Publish("short", job), postern.ErrQueueFull, "queue_full")
	})
}

func TestAMalformedPublishIsABadRequest(t *testing.T) {
	t.Parallel()
	topic, client, job := newTopic(t), local.nodes[0].client(), []byte("job")
	for _, err := range []error{
		client.Publish(topic, nil),
		client.Publish("two words", job),
		client.Publish(topic, job, postern.PublishOptions{Priority: "urgent"}),
		client.Publish(topic, job, postern.PublishOptions{TTL: -time.Second}),
		client.Publish(topic, job, postern.PublishOptions{TTL: time.Second, Delay: time.Minute}),
	} {
		wantRefusal(t, err, postern.ErrBadRequest, "bad_request")
	}
}

func TestAPayloadMayTake2MiB(t *testing.T) {
	t.Parallel()
	const largest = 2 << 20
	topic, client := newTopic(t), local.nodes[0].client()
	for _, size := range []int{largest + 1, 8 * largest} {
		wantRefusal(t, client.Publish(topic, make([]byte, size)), postern.ErrTooLarge, "too_large")
	}
	must(t, client.Publish(topic, make([]byte, largest)))
	message := consumeOne(t, local.nodes[1].client(), topic, postern.ConsumeOptions{})
	wantEqual(t, "the payload's length", len(message.Payload), largest)
}
