package postern

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// A Priority orders the waiting messages of a topic.
type Priority string

// The three priorities. The default is PriorityNormal.
const (
	PriorityHigh   Priority = "high"
	PriorityNormal Priority = "normal"
	PriorityLow    Priority = "low"
)

// PublishOptions are the optional parts of a publish.
type PublishOptions struct {
	// TTL drops the message if nobody has taken it this long after the publish.
	TTL time.Duration
	// Delay holds the message back for this long after the publish. To be able to cancel it, use [Client.PublishDelayed].
	Delay time.Duration
	// Broadcast sends the message to every consumer that is waiting now, and does not store it.
	Broadcast bool
	Priority  Priority
	// IdempotencyKey makes the topic ignore, for 5 minutes, any other publish with the same key.
	// Without one, a publish that is sent again after a node's failure may be stored twice.
	IdempotencyKey string
	// Headers travel with the message. A name gets the prefix "X-MQ-" if it has none.
	Headers map[string]string
}

// Publish sends the payload to the topic, which is created on first use, and returns nil once it is committed.
// It takes at most one PublishOptions.
func (c *Client) Publish(topic string, payload []byte, options ...PublishOptions) error {
	return c.PublishContext(context.Background(), topic, payload, options...)
}

// PublishContext is Publish with a context. A publish that the context ends may still be stored.
func (c *Client) PublishContext(ctx context.Context, topic string, payload []byte, options ...PublishOptions) error {
	return c.publish(ctx, toTopic(topic), payload, options)
}

// PublishToExchange sends the payload to every queue that the exchange routes the key to, and returns nil once it is
// committed. It returns [ErrUnroutable] if there is no such queue. It takes at most one PublishOptions.
func (c *Client) PublishToExchange(exchange, routingKey string, payload []byte, options ...PublishOptions) error {
	return c.PublishToExchangeContext(context.Background(), exchange, routingKey, payload, options...)
}

// PublishToExchangeContext is PublishToExchange with a context. A publish that the context ends may still be stored.
func (c *Client) PublishToExchangeContext(ctx context.Context, exchange, routingKey string, payload []byte, options ...PublishOptions) error {
	to, err := toExchange(exchange, routingKey)
	if err != nil {
		return err
	}
	return c.publish(ctx, to, payload, options)
}

type destination struct {
	path, routingKey string
}

func toTopic(topic string) destination {
	return destination{path: "/publish/" + url.PathEscape(topic)}
}

func toExchange(exchange, routingKey string) (destination, error) {
	if exchange == "" {
		return destination{}, badRequest("the exchange has no name; Publish sends straight to a queue")
	}
	return destination{path: "/api/exchanges/" + url.PathEscape(exchange) + "/publish", routingKey: routingKey}, nil
}

func (c *Client) publish(ctx context.Context, to destination, payload []byte, options []PublishOptions) error {
	r, err := publishRequest(to, payload, options)
	if err == nil {
		_, err = c.send(ctx, r)
	}
	return err
}

func publishRequest(to destination, payload []byte, options []PublishOptions) (request, error) {
	var chosen PublishOptions
	if len(options) > 1 {
		return request{}, badRequest("a publish takes one PublishOptions, not %d", len(options))
	} else if len(options) == 1 {
		chosen = options[0]
	}
	header, err := chosen.header()
	if err != nil {
		return request{}, err
	}
	q := chosen.query()
	q.setText("routing_key", to.routingKey)
	return request{method: http.MethodPost, path: to.path, query: q, header: header, body: payload}, nil
}

// PublishBroadcast sends the payload to every consumer that is waiting on the topic, on every node.
func (c *Client) PublishBroadcast(topic string, payload []byte) error {
	return c.PublishBroadcastContext(context.Background(), topic, payload)
}

// PublishBroadcastContext is PublishBroadcast with a context.
func (c *Client) PublishBroadcastContext(ctx context.Context, topic string, payload []byte) error {
	return c.PublishContext(ctx, topic, payload, PublishOptions{Broadcast: true})
}

func (o PublishOptions) query() query {
	q := query{}
	q.setDuration("ttl", o.TTL)
	q.setDuration("delay", o.Delay)
	q.setText("priority", string(o.Priority))
	if o.Broadcast {
		q.setText("broadcast", "true")
	}
	return q
}

func (o PublishOptions) header() (http.Header, error) {
	header := http.Header{"Content-Type": {"application/octet-stream"}}
	for name, value := range o.Headers {
		if !isHeaderName(name) || !isHeaderValue(value) {
			return nil, badRequest("the header %q has a name or value that HTTP cannot carry", name)
		}
		header.Set(headerName(name), value)
	}
	if !isHeaderValue(o.IdempotencyKey) {
		return nil, badRequest("the idempotency key holds a control character")
	}
	if o.IdempotencyKey != "" {
		header.Set("Idempotency-Key", o.IdempotencyKey)
	}
	return header, nil
}
