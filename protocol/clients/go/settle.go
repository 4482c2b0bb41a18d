package postern

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Ack removes a consumed message for good. [ErrNotFound] means that it had gone already,
// perhaps by this very call, if a node failed before it could answer.
func (c *Client) Ack(ctx context.Context, message Message) error {
	return c.actOnLease(ctx, "ack", message, query{})
}

// Nack counts a failure, and offers the message again after the delay.
// The third failure sends it to the topic "{topic}.dlq". [ErrNotFound] means that it had gone.
func (c *Client) Nack(ctx context.Context, message Message, delay time.Duration) error {
	q := query{}
	q.setDuration("delay", delay)
	// With the count, a nack that is sent to two nodes is still one failure.
	q.setText("retry_count", strconv.Itoa(message.RetryCount))
	return c.actOnLease(ctx, "nack", message, q)
}

// Extend renews a message's lease, to end this long from now. [ErrNotFound] means that the lease was lost.
func (c *Client) Extend(ctx context.Context, message Message, visibility time.Duration) error {
	q := query{}
	q.setDuration("visibility", visibility)
	return c.actOnLease(ctx, "extend", message, q)
}

func (c *Client) actOnLease(ctx context.Context, verb string, message Message, q query) error {
	if message.Broadcast {
		return nil // It has no lease.
	}
	path := "/" + verb + "/" + url.PathEscape(message.Topic) + "/" + url.PathEscape(message.ID)
	_, err := c.send(ctx, request{method: http.MethodPost, path: path, query: q})
	return err
}
