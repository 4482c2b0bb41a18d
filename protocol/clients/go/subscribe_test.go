package postern

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"
)

const defaultPoll = "GET http://a/consume/jobs?timeout=5s"

func succeed(Message) error { return nil }

func fail(message Message) error { return errors.New("cannot parse " + string(message.Payload)) }

func TestFailuresBackOffTo32SecondsUntilASuccess(t *testing.T) {
	handlers := []MessageHandler{fail, fail, fail, fail, fail, fail, fail, succeed, fail, fail}
	var replies []reply
	for range handlers {
		// The empty polls show that only a success resets the pauses.
		replies = append(replies, delivery, success, nothing)
	}
	s := newScript(t, append(replies, revoked)...)

	err := s.client().Subscribe("jobs", SubscriptionOptions{}, func(message Message) error {
		handler := handlers[0]
		handlers = handlers[1:]
		return handler(message)
	})

	wantError(t, err, ErrUnauthorized)
	var seconds []float64
	for _, pause := range s.pauses {
		seconds = append(seconds, pause.Seconds())
	}
	wantEqual(t, seconds, []float64{1, 2, 4, 8, 16, 32, 32, 1, 2})
}

func TestAFailureIsOneNackAndLogsNoSecret(t *testing.T) {
	s := newScript(t, delivery, success, revoked)

	wantError(t, s.client(WithAPIKey("secret")).Subscribe("jobs", SubscriptionOptions{}, fail), ErrUnauthorized)

	s.wantRequests(defaultPoll, "POST http://a/nack/jobs/7?retry_count=1", defaultPoll)
	if log := s.log.String(); !strings.Contains(log, "the handler failed") || strings.Contains(log, "secret") {
		t.Errorf("the log is %q", log)
	}
}

func TestASubscriptionOutlastsAnOutage(t *testing.T) {
	s := newScript(t, deadNode, stopping, answer(500, ""), delivery, deadNode, deadNode, delivery, gone, revoked)

	wantError(t, s.client().Subscribe("jobs", SubscriptionOptions{}, succeed), ErrUnauthorized)

	const first = 250 * time.Millisecond
	wantEqual(t, s.pauses, []time.Duration{first, 2 * first, 4 * first, first})
	if log := s.log.String(); strings.Count(log, "cannot settle") != 1 {
		t.Errorf("want a warning for the lost ack, and none for the message that had gone, in %q", log)
	}
}

func TestAStoppingWorkerSettlesItsLastMessage(t *testing.T) {
	s := newScript(t, delivery, func(request *http.Request) (*http.Response, error) {
		wantError(t, request.Context().Err(), nil)
		return success(request)
	})
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	options := SubscriptionOptions{Timeout: "20s", Group: "audit", Visibility: time.Minute}

	err := s.client().SubscribeContext(ctx, "jobs", options, func(Message) error {
		stop()
		return nil
	})

	wantError(t, err, context.Canceled)
	s.wantRequests("GET http://a/consume/jobs?group=audit&timeout=20s&visibility=1m0s", "POST http://a/ack/jobs/7")
}

func TestAPauseEndsWithItsContext(t *testing.T) {
	ctx, stop := context.WithCancel(context.Background())
	stop()
	wantError(t, sleep(ctx, time.Minute), context.Canceled)
}

func TestATimeoutThatWouldNotWaitIsRefused(t *testing.T) {
	for _, timeout := range []string{"5", "soon", "0s", "-1s"} {
		wantError(t, newScript(t).client().Subscribe("jobs", SubscriptionOptions{Timeout: timeout}, succeed), ErrBadRequest)
	}
}
