package postern

import (
	"errors"
	"net/http"
	"strings"
	"testing"
)

func TestARefusalHasAKindAndTheBrokersWords(t *testing.T) {
	for status, kind := range map[int]error{
		400: ErrBadRequest, 401: ErrUnauthorized, 403: ErrForbidden, 404: ErrNotFound,
		409: ErrConflict, 413: ErrTooLarge, 429: ErrQueueFull, 503: ErrUnavailable,
	} {
		s := newScript(t, answer(status, `{"status":"error","code":"some_code","message":"the cause"}`))
		err := s.client().Publish("jobs", payload)
		wantError(t, err, kind)
		wantRefusal(t, err, Error{StatusCode: status, Code: "some_code", Message: "the cause"})
	}
}

func TestAProxysAnswerIsARefusalToo(t *testing.T) {
	redirect := func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: 302, Header: http.Header{"Location": {"/login"}}, Body: http.NoBody}, nil
	}
	client := newScript(t, answer(502, "<html>"), redirect).client()

	wantRefusal(t, client.Publish("jobs", payload), Error{StatusCode: 502, Message: "Bad Gateway"})
	wantRefusal(t, client.Publish("jobs", payload), Error{StatusCode: 302, Message: "Found"})
}

func TestAMalformedURLOrKeyFailsEveryCallWithoutBeingQuoted(t *testing.T) {
	for _, option := range []Option{
		WithNodes("secret:7800"),
		WithNodes(""),
		WithNodes("amqp://user:secret@b"),
		WithNodes("http://user:secret@b:port"),
		WithNodes("http://b?token=secret"),
		WithAPIKey("secret\nsecret"),
	} {
		client := newScript(t).client(option)
		for _, err := range []error{client.Publish("jobs", payload), client.Subscribe("jobs", SubscriptionOptions{}, succeed)} {
			wantError(t, err, ErrBadRequest)
			if strings.Contains(err.Error(), "secret") {
				t.Errorf("the error quotes a secret: %v", err)
			}
		}
	}
}

func wantRefusal(t *testing.T, err error, want Error) {
	t.Helper()
	var got *Error
	if !errors.As(err, &got) || *got != want {
		t.Errorf("got %#v, want %#v", err, want)
	}
}
