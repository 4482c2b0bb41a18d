package postern

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
)

// A Delayed is the outcome of a delayed publish.
type Delayed struct {
	// ID is what [Client.CancelDelayed] takes. It is empty for a duplicate.
	ID string
	// Duplicate means that the IdempotencyKey had been seen, perhaps from an earlier try of this very call.
	Duplicate bool
	// Resent means that an earlier try may have stored a copy too. Its id is unknown, so it cannot be cancelled.
	Resent bool
}

// PublishDelayed is [Client.PublishContext] for a message that may have to be cancelled. The options need a Delay.
func (c *Client) PublishDelayed(ctx context.Context, topic string, payload []byte, options PublishOptions) (Delayed, error) {
	return c.publishDelayed(ctx, toTopic(topic), payload, options)
}

// PublishDelayedToExchange is [Client.PublishToExchangeContext] for a message that may have to be cancelled.
// The options need a Delay. One id stands for the copies in all queues.
func (c *Client) PublishDelayedToExchange(ctx context.Context, exchange, routingKey string, payload []byte, options PublishOptions) (Delayed, error) {
	to, err := toExchange(exchange, routingKey)
	if err != nil {
		return Delayed{}, err
	}
	return c.publishDelayed(ctx, to, payload, options)
}

func (c *Client) publishDelayed(ctx context.Context, to destination, payload []byte, options PublishOptions) (Delayed, error) {
	if options.Delay <= 0 {
		return Delayed{}, badRequest("a delayed publish needs a positive Delay")
	}
	r, err := publishRequest(to, payload, []PublishOptions{options})
	if err != nil {
		return Delayed{}, err
	}
	resent := false
	r.onDoubt = func() { resent = true }
	answer, err := c.send(ctx, r)
	if err != nil {
		return Delayed{}, err
	}
	var published struct{ Status, ID string }
	if err := json.Unmarshal(answer, &published); err != nil {
		return Delayed{}, fmt.Errorf("postern: the answer to a publish is unreadable: %w", err)
	}
	return Delayed{ID: published.ID, Duplicate: published.Status == "ignored", Resent: resent}, nil
}

// CancelDelayed returns nil once the message with this [Delayed.ID] is sure not to be delivered.
//
// [ErrNotFound] means that this call has not cancelled it: it is due within 500 ms or was due already, was cancelled
// before, or never existed. [ErrUnavailable] means that it is unknown whether this call has cancelled it.
func (c *Client) CancelDelayed(ctx context.Context, id string) error {
	if id == "" {
		return badRequest("the id of the delayed message is empty")
	}
	inDoubt := false
	path := "/api/delayed/" + url.PathEscape(id)
	_, err := c.send(ctx, request{method: http.MethodDelete, path: path, onDoubt: func() { inDoubt = true }})
	var refusal *Error
	if inDoubt && errors.As(err, &refusal) && !errors.Is(err, ErrUnavailable) {
		// The refusal is not wrapped, or ErrNotFound would deny what the earlier try may have done.
		return fmt.Errorf("%w: a try that got no answer may have cancelled it; the next was told: %s", ErrUnavailable, refusal.Message)
	}
	return err
}
