package integration

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"postern.invalid/postern"
)

func TestWorkersKeepAKeysOrderThroughARetryAndHoldUpNoOtherKey(t *testing.T) {
	t.Parallel()
	topic := newTopic(t)
	ordered := object{"arguments": object{"x-ordered-by": "header:x-mq-account"}}
	local.nodes[0].create(t, http.MethodPut, "/api/queues/%2F/"+url.PathEscape(topic), ordered)
	payloads := []string{"a1", "a2", "b1", "a3", "b2", "b3"}
	for _, payload := range payloads {
		options := postern.PublishOptions{Headers: map[string]string{"account": payload[:1]}}
		must(t, local.nodes[0].client().Publish(topic, []byte(payload), options))
	}

	ctx, stop := context.WithCancel(testContext(t))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	done := make(chan string, 100)
	otherKeyDone, finishOtherKey := context.WithCancel(ctx)
	defer finishOtherKey()
	handler := func(message postern.Message) error {
		payload := string(message.Payload)
		if payload == "a1" && message.RetryCount == 0 {
			<-otherKeyDone.Done()
			return errors.New("no")
		}
		if done <- payload; payload == "b3" {
			finishOtherKey()
		}
		return nil
	}
	for _, node := range local.nodes {
		workers.Add(1)
		go func() {
			defer workers.Done()
			if err := node.client().SubscribeContext(ctx, topic, postern.SubscriptionOptions{}, handler); !errors.Is(err, context.Canceled) {
				t.Errorf("the subscription ended: %v", err)
			}
		}()
	}

	var order []string
	for range payloads {
		order = append(order, next(t, done))
	}
	wantEqual(t, "the order", strings.Join(order, " "), "b1 b2 b3 a1 a2 a3")
}
