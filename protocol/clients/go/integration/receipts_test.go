package integration

import (
	"errors"
	"testing"
	"time"

	"postern.invalid/postern"
)

// ackInSQL returns what postern.ack did, as "t" or "f".
func ackInSQL(t *testing.T, message postern.Message, end string) string {
	t.Helper()
	rows, err := local.sql(testContext(t), "BEGIN; SELECT postern.ack('"+message.Receipt+"'); "+end)
	must(t, err)
	return rows
}

func TestACommittedReceiptSettlesItsMessageAndIsNoHeader(t *testing.T) {
	t.Parallel()
	topic, ctx, client := newTopic(t), testContext(t), local.nodes[0].client()
	must(t, client.Publish(topic, []byte("job"), postern.PublishOptions{Headers: map[string]string{"trace": "t"}}))
	message := consumeOne(t, local.nodes[1].client(), topic, postern.ConsumeOptions{Receipts: true, Limit: 2})
	wantEqual(t, "the number of headers", len(message.Headers), 1)

	answers := ackInSQL(t, message, "ROLLBACK") + ackInSQL(t, message, "COMMIT") + ackInSQL(t, message, "COMMIT")

	wantEqual(t, "the answers of postern.ack", answers, "ttf")
	// Each renewal keeps the lease from ending, so only the receipt can take the message away.
	var err error
	for polls := time.Tick(10 * time.Millisecond); err == nil; <-polls {
		err = client.Extend(ctx, message, time.Minute)
	}
	wantRefusal(t, err, postern.ErrNotFound, "not_found")
}

func TestTheReceiptsOfASubscriptionsRetriesCountOnce(t *testing.T) {
	t.Parallel()
	topic, client := newTopic(t), local.nodes[0].client()
	must(t, client.Publish(topic, []byte("job")))

	deliveries := startWorker(t, client, topic, postern.SubscriptionOptions{Receipts: true}, errors.New("no"))

	first, retry := next(t, deliveries), next(t, deliveries)
	wantEqual(t, "the answers of postern.ack", ackInSQL(t, retry.Message, "COMMIT")+ackInSQL(t, first.Message, "COMMIT"), "tf")
}
