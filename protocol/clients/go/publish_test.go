package postern

import (
	"io"
	"testing"
	"time"
)

var payload = []byte("\x00\xffpayload")

func TestPublishSendsOnlyTheOptionsThatAreSet(t *testing.T) {
	s := newScript(t, accepted, accepted, accepted)
	client := s.client()
	options := PublishOptions{TTL: 90 * time.Second, Delay: 250 * time.Microsecond, Priority: PriorityHigh}

	wantError(t, client.Publish("eu/orders", payload), nil)
	wantError(t, client.Publish("jobs", payload, options), nil)
	wantError(t, client.PublishBroadcast("jobs", payload), nil)

	s.wantRequests(
		"POST http://a/publish/eu%2Forders",
		"POST http://a/publish/jobs?delay=250%C2%B5s&priority=high&ttl=1m30s",
		"POST http://a/publish/jobs?broadcast=true",
	)
}

func TestAPublishIsRepeatedWholeOnTheNextNode(t *testing.T) {
	s := newScript(t, deadNode, answer(200, `{"status":"ignored"}`))
	client := s.client(WithNodes("http://b"), WithAPIKey("key\n"))
	options := PublishOptions{IdempotencyKey: "order-1", Headers: map[string]string{"trace": "t", "x-MQ-user": "u"}}

	wantError(t, client.Publish("jobs", payload, options), nil)

	s.wantRequests("POST http://a/publish/jobs", "POST http://b/publish/jobs")
	for _, request := range s.requests {
		body, err := io.ReadAll(request.Body)
		wantError(t, err, nil)
		wantEqual(t, body, payload)
		get := request.Header.Get
		got := []string{get("Authorization"), get("Idempotency-Key"), get("X-MQ-Trace"), get("X-MQ-User")}
		wantEqual(t, got, []string{"Bearer key", "order-1", "t", "u"})
	}
}

func TestMalformedOptionsAreRefusedUnsent(t *testing.T) {
	client := newScript(t).client()
	for _, options := range [][]PublishOptions{
		{{Headers: map[string]string{"two words": "v"}}},
		{{Headers: map[string]string{"": "v"}}},
		{{Headers: map[string]string{"trace": "two\nlines"}}},
		{{IdempotencyKey: "two\nlines"}},
		{{TTL: time.Second}, {Delay: time.Second}},
	} {
		wantError(t, client.Publish("jobs", payload, options...), ErrBadRequest)
	}
}
