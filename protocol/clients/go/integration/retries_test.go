package integration

import (
	"errors"
	"testing"
	"time"

	"postern.invalid/postern"
)

func TestAFailingWorkerBacksOffAndItsMessageIsDeadLettered(t *testing.T) {
	t.Parallel()
	topic, publisher := newTopic(t), local.nodes[0].client()
	must(t, publisher.Publish(topic, []byte("poison")))

	deliveries := startWorker(t, local.nodes[1].client(), topic, postern.SubscriptionOptions{}, errors.New("no"))

	attempts := []delivery{next(t, deliveries), next(t, deliveries), next(t, deliveries)}
	wantBetween(t, "the first pause", attempts[1].at.Sub(attempts[0].at), time.Second, 2*time.Second)
	wantBetween(t, "the second pause", attempts[2].at.Sub(attempts[1].at), 2*time.Second, 4*time.Second)

	dead := consumeOne(t, local.nodes[2].client(), topic+".dlq", postern.ConsumeOptions{})
	wantEqual(t, "the dead letter's payload", string(dead.Payload), "poison")
	wantEqual(t, "the dead letter's retry count", dead.RetryCount, 3)
	for failures, attempt := range attempts {
		wantEqual(t, "an attempt's id", attempt.ID, dead.ID)
		wantEqual(t, "an attempt's retry count", attempt.RetryCount, failures)
	}
	wantNothingFor(t, 0, publisher, topic)
}
