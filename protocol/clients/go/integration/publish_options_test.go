package integration

import (
	"fmt"
	"testing"
	"time"

	"postern.invalid/postern"
)

func TestADelayHoldsAMessageBackAndATTLDropsOne(t *testing.T) {
	t.Parallel()
	const delay = time.Second
	topic, clock, publisher := newTopic(t), newTopic(t), local.nodes[0].client()
	must(t, publisher.Publish(topic, []byte("stale"), postern.PublishOptions{TTL: delay / 2}))
	must(t, publisher.Publish(topic, []byte("fresh"), postern.PublishOptions{TTL: time.Hour}))

	ticks := startWorker(t, local.nodes[1].client(), clock, postern.SubscriptionOptions{}, nil)
	published := time.Now()
	must(t, publisher.Publish(clock, []byte("delayed"), postern.PublishOptions{Delay: delay}))
	must(t, publisher.Publish(clock, []byte("prompt")))
	wantEqual(t, "the first payload", string(next(t, ticks).Payload), "prompt")
	delayed := next(t, ticks)
	// The broker counts in whole milliseconds.
	wantBetween(t, "the wait", delayed.at.Sub(published), delay-time.Millisecond, 4*delay)
	wantEqual(t, "the stated delay", delayed.DeliverAt.Sub(delayed.Timestamp), delay)

	// The shorter TTL has now passed.
	survivor := next(t, startWorker(t, local.nodes[2].client(), topic, postern.SubscriptionOptions{}, nil))
	wantEqual(t, "the survivor", string(survivor.Payload), "fresh")
	wantEqual(t, "the stated TTL", survivor.ExpiresAt.Sub(survivor.Timestamp), time.Hour)
	wantNothingFor(t, 0, publisher, topic)
}

func TestOneBroadcastReachesTheWorkersOfEveryNode(t *testing.T) {
	t.Parallel()
	topic, publisher := newTopic(t), local.nodes[0].client()
	var workers []<-chan delivery
	for _, node := range local.nodes {
		workers = append(workers, startWorker(t, node.client(), topic, postern.SubscriptionOptions{}, nil))
	}

	// Only a waiting worker hears a broadcast, so they are sent until one finds all three waiting.
	ctx, rounds := testContext(t), time.NewTicker(50*time.Millisecond)
	defer rounds.Stop()
	listeners := map[string]int{}
	for round := 0; ; round++ {
		must(t, publisher.PublishBroadcastContext(ctx, topic, []byte(fmt.Sprint(round))))
		<-rounds.C
		for _, deliveries := range workers {
			for len(deliveries) > 0 {
				heard := <-deliveries
				wantEqual(t, "the broadcast flag", heard.Broadcast, true)
				if listeners[string(heard.Payload)]++; listeners[string(heard.Payload)] == len(workers) {
					return
				}
			}
		}
	}
}

func TestABroadcastIsNotStored(t *testing.T) {
	t.Parallel()
	topic := newTopic(t)
	must(t, local.nodes[0].client().PublishBroadcast(topic, []byte("unheard")))
	wantNothingFor(t, 200*time.Millisecond, local.nodes[1].client(), topic)
}

func TestPrioritiesOrderABatch(t *testing.T) {
	t.Parallel()
	topic, client := newTopic(t), local.nodes[0].client()
	for _, priority := range []postern.Priority{postern.PriorityLow, postern.PriorityNormal, postern.PriorityHigh} {
		must(t, client.Publish(topic, []byte(priority), postern.PublishOptions{Priority: priority}))
	}

	batch, err := local.nodes[1].client().Consume(testContext(t), topic, postern.ConsumeOptions{Limit: 10})

	must(t, err)
	var order []string
	for _, message := range batch {
		order = append(order, string(message.Payload))
	}
	wantEqual(t, "the order", fmt.Sprint(order), "[high normal low]")
}

func TestAKeyedPublishIsStoredOnceWithItsBytesAndHeaders(t *testing.T) {
	t.Parallel()
	const payload = "\x00\xff not UTF-8"
	topic, client := newTopic(t), local.nodes[0].client()
	options := postern.PublishOptions{IdempotencyKey: "order-1", Headers: map[string]string{"trace-id": "café"}}
	for _, node := range local.nodes {
		must(t, node.client().Publish(topic, []byte(payload), options))
	}

	message := consumeOne(t, client, topic, postern.ConsumeOptions{})

	wantEqual(t, "the payload", string(message.Payload), payload)
	wantEqual(t, "the header", message.Header("trace-id"), "café")
	wantNothingFor(t, 0, client, topic)
}
