package postern

import (
	"context"
	"errors"
	"net"
	"net/http"
	"testing"
	"time"
)

func unreachableNode(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
}

func lostAnswer(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "read", Err: errors.New("connection reset")}
}

func TestARepeatedCancelDeniesNothingThatItsFirstTryMayHaveDone(t *testing.T) {
	for name, c := range map[string]struct {
		first, second reply
		want          error
	}{
		"the first was never sent": {unreachableNode, gone, ErrNotFound},
		"its answer was lost":      {lostAnswer, gone, ErrUnavailable},
		"its node was stopping":    {stopping, gone, ErrUnavailable},
		"the second cancelled it":  {lostAnswer, success, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, c.first, c.second)

			err := s.client(WithNodes("http://b")).CancelDelayed(context.Background(), "7")

			wantError(t, err, c.want)
			wantEqual(t, []bool{errors.Is(err, ErrNotFound)}, []bool{c.want == ErrNotFound})
			s.wantRequests("DELETE http://a/api/delayed/7", "DELETE http://b/api/delayed/7")
		})
	}
}

func TestADelayedPublishSaysIfAnEarlierTryMayHaveStoredACopy(t *testing.T) {
	stored := answer(202, `{"status":"accepted","id":"7"}`)
	client := newScript(t, unreachableNode, stored, lostAnswer, stored).client(WithNodes("http://b"))
	for _, want := range []Delayed{{ID: "7"}, {ID: "7", Resent: true}} {
		got, err := client.PublishDelayed(context.Background(), "jobs", payload, PublishOptions{Delay: time.Hour})
		wantError(t, err, nil)
		wantEqual(t, []Delayed{got}, []Delayed{want})
	}

	_, err := client.PublishDelayed(context.Background(), "jobs", payload, PublishOptions{})
	wantError(t, err, ErrBadRequest)
}
