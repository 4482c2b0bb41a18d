package postern

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"
)

const defaultPollTimeout = "5s"

// A MessageHandler acks its message by returning nil, and requeues it by returning an error.
type MessageHandler func(Message) error

// SubscriptionOptions shape a subscription's polls.
type SubscriptionOptions struct {
	// Timeout is how long one poll waits, in the form of [time.ParseDuration]. The default is "5s".
	Timeout string
	// Group reads the group's own copy of the topic, as in [ConsumeOptions].
	Group string
	// Visibility is the time that the handler has for a message, as in [ConsumeOptions].
	// A handler that needs more calls [Client.Extend].
	Visibility time.Duration
	// Receipts gives each message a [Message.Receipt]. The handler's result still acks or requeues,
	// which does not undo a committed postern.ack.
	Receipts bool
}

// Subscribe blocks, and gives the topic's messages to the handler one at a time.
//
// After a handler's error it waits 1, 2, 4, 8, 16, 32, 32… seconds, starting again from 1 after a success.
// A message's third failure sends it to the topic "{topic}.dlq".
//
// It outlasts any outage, and returns only a refusal that waiting cannot cure, such as [ErrUnauthorized].
func (c *Client) Subscribe(topic string, options SubscriptionOptions, handler MessageHandler) error {
	return c.SubscribeContext(context.Background(), topic, options, handler)
}

// SubscribeContext is Subscribe until the context ends. It then lets a running handler finish,
// settles that message, and returns the context's error.
func (c *Client) SubscribeContext(ctx context.Context, topic string, options SubscriptionOptions, handler MessageHandler) error {
	timeout, err := time.ParseDuration(cmp.Or(options.Timeout, defaultPollTimeout))
	if err != nil || timeout <= 0 {
		return badRequest("the timeout %q is not a positive duration such as %q", options.Timeout, defaultPollTimeout)
	}
	w := worker{
		client:        c,
		topic:         topic,
		poll:          ConsumeOptions{Timeout: timeout, Group: options.Group, Visibility: options.Visibility, Receipts: options.Receipts},
		handler:       handler,
		failurePauses: backoff{first: time.Second, longest: 32 * time.Second},
		outagePauses:  backoff{first: 250 * time.Millisecond, longest: 2 * time.Second},
	}
	for err == nil {
		err = w.step(ctx)
	}
	return err
}

type worker struct {
	client        *Client
	topic         string
	poll          ConsumeOptions
	handler       MessageHandler
	failurePauses backoff
	outagePauses  backoff
}

// step polls once and handles what came. An error ends the subscription.
func (w *worker) step(ctx context.Context) error {
	messages, err := w.client.Consume(ctx, w.topic, w.poll)
	switch {
	case err == nil:
		w.outagePauses.reset()
		if len(messages) == 0 {
			return nil
		}
		return w.handle(ctx, messages[0])
	case ctx.Err() != nil:
		return ctx.Err()
	case isTransient(err):
		pause := w.outagePauses.next()
		w.warn("cannot poll", "error", err, "pause", pause)
		return w.client.sleep(ctx, pause)
	default:
		return err
	}
}

func (w *worker) handle(ctx context.Context, message Message) error {
	// Work that is done should not be done again merely because the worker is stopping.
	settling := context.WithoutCancel(ctx)
	if w.handler(message) == nil {
		w.failurePauses.reset()
		w.warnIfUnsettled(message, w.client.Ack(settling, message))
		return nil
	}
	w.warnIfUnsettled(message, w.client.Nack(settling, message, 0))
	pause := w.failurePauses.next()
	// The handler's error is left out, since it may quote the payload.
	w.warn("the handler failed", "id", message.ID, "failures", message.RetryCount+1, "pause", pause)
	return w.client.sleep(ctx, pause)
}

func (w *worker) warnIfUnsettled(message Message, err error) {
	if err != nil && !errors.Is(err, ErrNotFound) {
		w.warn("cannot settle a message, so it may come back", "id", message.ID, "error", err)
	}
}

func (w *worker) warn(event string, details ...any) {
	w.client.logger.With("topic", w.topic).Warn("postern: "+event, details...)
}

func isTransient(err error) bool {
	var refusal *Error
	if !errors.As(err, &refusal) {
		return errors.Is(err, ErrUnavailable)
	}
	status := refusal.StatusCode
	return status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}
