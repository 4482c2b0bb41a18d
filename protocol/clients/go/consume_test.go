package postern

import (
	"context"
	"reflect"
	"testing"
	"time"
)

func TestConsumeReadsEveryFieldOfAMessage(t *testing.T) {
	s := newScript(t, answer(200, `{"id":"7","topic":"jobs::audit","payload":"AP8=","payload_encoding":"base64",
		"timestamp":"2026-01-02T03:04:05Z","expires_at":"2026-01-02T04:04:05Z","deliver_at":"2026-01-02T03:05:05Z",
		"retry_count":2,"headers":{"X-Mq-Trace":"t"}}`))
	options := ConsumeOptions{Timeout: time.Second, Group: "audit", Visibility: time.Minute}

	messages, err := s.client().Consume(context.Background(), "jobs", options)

	wantError(t, err, nil)
	s.wantRequests("GET http://a/consume/jobs?group=audit&timeout=1s&visibility=1m0s")
	published := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	expires, due := published.Add(time.Hour), published.Add(time.Minute)
	want := Message{
		ID: "7", Topic: "jobs::audit", Payload: []byte{0, 255}, RetryCount: 2,
		Timestamp: published, ExpiresAt: &expires, DeliverAt: &due, Headers: map[string]string{"X-Mq-Trace": "t"},
	}
	if !reflect.DeepEqual(messages, []Message{want}) {
		t.Fatalf("got %+v, want %+v", messages, want)
	}
	header := messages[0].Header
	wantEqual(t, []string{header("trace"), header("X-MQ-TRACE"), header("user")}, []string{"t", "t", ""})
}

func TestConsumeReadsABatchOrNothing(t *testing.T) {
	client := newScript(t, answer(200, `[{"id":"1"},{"id":"2"}]`), nothing).client()
	for _, want := range [][]string{{"1", "2"}, nil} {
		messages, err := client.Consume(context.Background(), "jobs", ConsumeOptions{Limit: 10})
		wantError(t, err, nil)
		var ids []string
		for _, message := range messages {
			ids = append(ids, message.ID)
		}
		wantEqual(t, ids, want)
	}
}

func TestConsumeRefusesAnAnswerThatIsNoMessage(t *testing.T) {
	client := newScript(t, answer(200, "<html>")).client()
	if messages, err := client.Consume(context.Background(), "jobs", ConsumeOptions{}); err == nil {
		t.Errorf("got %v and no error", messages)
	}
}

func TestSettlingUsesTheMessagesOwnTopicAndSkipsABroadcast(t *testing.T) {
	s := newScript(t, success, success, success)
	client, ctx := s.client(), context.Background()

	for _, message := range []Message{{ID: "7", Topic: "eu/jobs::audit", RetryCount: 2}, {ID: "8", Broadcast: true}} {
		wantError(t, client.Extend(ctx, message, time.Minute), nil)
		wantError(t, client.Nack(ctx, message, time.Second), nil)
		wantError(t, client.Ack(ctx, message), nil)
	}

	s.wantRequests(
		"POST http://a/extend/eu%2Fjobs::audit/7?visibility=1m0s",
		"POST http://a/nack/eu%2Fjobs::audit/7?delay=1s&retry_count=2",
		"POST http://a/ack/eu%2Fjobs::audit/7",
	)
}
