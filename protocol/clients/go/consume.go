package postern

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// ConsumeOptions shape one poll.
type ConsumeOptions struct {
	// Timeout is how long to wait for a message. Zero does not wait.
	Timeout time.Duration
	// Limit is the most messages to take, up to 1,000. Zero takes one.
	Limit int
	// Group reads the group's own copy of each message that is published after the group's first use.
	Group string
	// Visibility is the lease: a message that is not settled in this time comes back, and that counts
	// as a failure. Zero leaves it to the broker, whose default is 5 minutes.
	Visibility time.Duration
	// Receipts gives each message a [Message.Receipt].
	Receipts bool
}

// Consume leases messages from the topic, or returns none if the timeout passes first.
// Settle each with [Client.Ack] or [Client.Nack], or by its [Message.Receipt].
func (c *Client) Consume(ctx context.Context, topic string, options ConsumeOptions) ([]Message, error) {
	path := "/consume/" + url.PathEscape(topic)
	answer, err := c.send(ctx, request{method: http.MethodGet, path: path, query: options.query(), wait: options.Timeout})
	if err != nil || len(answer) == 0 {
		return nil, err
	}

	messages := make([]Message, 1)
	if options.Limit > 1 {
		err = json.Unmarshal(answer, &messages)
	} else {
		err = json.Unmarshal(answer, &messages[0])
	}
	if err != nil {
		return nil, fmt.Errorf("postern: the answer is not a message: %w", err)
	}
	if options.Receipts {
		for index := range messages {
			messages[index].takeReceipt()
		}
	}
	return messages, nil
}

func (o ConsumeOptions) query() query {
	q := query{}
	q.setText("timeout", o.Timeout.String())
	q.setText("group", o.Group)
	q.setDuration("visibility", o.Visibility)
	if o.Receipts {
		q.setText("receipts", "true")
	}
	if o.Limit != 0 {
		q.setText("limit", strconv.Itoa(o.Limit))
	}
	return q
}
