package integration

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"postern.invalid/postern"
)

// patience is only ever used up by a test that fails.
const patience = 45 * time.Second

var topicCount atomic.Int64

// newTopic gives a name that no other test, or run of this one, has used.
func newTopic(t *testing.T) string {
	return fmt.Sprintf("%s/%d", t.Name(), topicCount.Add(1))
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

type delivery struct {
	postern.Message
	at time.Time
}

// startWorker subscribes until the test ends, with a handler that reports each message and returns verdict.
func startWorker(t *testing.T, client *postern.Client, topic string, options postern.SubscriptionOptions, verdict error) <-chan delivery {
	deliveries := make(chan delivery, 1000)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err := client.SubscribeContext(ctx, topic, options, func(message postern.Message) error {
			select {
			case deliveries <- delivery{message, time.Now()}:
			case <-ctx.Done():
			}
			return verdict
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("the subscription ended: %v", err)
		}
	}()
	t.Cleanup(func() {
		stop()
		<-ended
	})
	return deliveries
}

func next[T any](t *testing.T, arrivals <-chan T) (arrival T) {
	t.Helper()
	select {
	case arrival = <-arrivals:
	case <-time.After(patience):
		t.Fatalf("nothing came in %v", patience)
	}
	return arrival
}

func consumeOne(t *testing.T, client *postern.Client, topic string, options postern.ConsumeOptions) postern.Message {
	t.Helper()
	options.Timeout = patience / 2
	messages, err := client.Consume(testContext(t), topic, options)
	must(t, err)
	wantEqual(t, "the number of messages", len(messages), 1)
	return messages[0]
}
