package postern

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// A script stands in for the network and the clock: it gives its replies in order, and records what the client did.
type script struct {
	t        *testing.T
	replies  []reply
	requests []*http.Request
	pauses   []time.Duration
	log      bytes.Buffer
}

type reply func(*http.Request) (*http.Response, error)

func answer(status int, body string) reply {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

func deadNode(*http.Request) (*http.Response, error) {
	return nil, errors.New("connection refused")
}

func frozenNode(request *http.Request) (*http.Response, error) {
	<-request.Context().Done()
	return nil, request.Context().Err()
}

var (
	success  = answer(200, `{"status":"success"}`)
	accepted = answer(202, `{"status":"accepted"}`)
	nothing  = answer(204, "")
	delivery = answer(200, `{"id":"7","topic":"jobs","payload":"c2VjcmV0","retry_count":1}`)
	revoked  = answer(401, `{"status":"error","code":"unauthorized","message":"unknown key"}`)
	gone     = answer(404, `{"status":"error","code":"not_found","message":"no such message"}`)
	stopping = answer(503, `{"status":"error","code":"unavailable","message":"the node is stopping"}`)
)

func newScript(t *testing.T, replies ...reply) *script {
	return &script{t: t, replies: replies}
}

// client returns a client whose first node is http://a.
func (s *script) client(options ...Option) *Client {
	options = append(options, WithTransport(s), WithLogger(slog.New(slog.NewTextHandler(&s.log, nil))))
	client := NewClient("http://a/", options...)
	client.sleep = func(ctx context.Context, pause time.Duration) error {
		s.pauses = append(s.pauses, pause)
		return ctx.Err()
	}
	return client
}

func (s *script) RoundTrip(request *http.Request) (*http.Response, error) {
	s.requests = append(s.requests, request)
	if len(s.requests) > len(s.replies) {
		s.t.Fatalf("one request too many: %s %s", request.Method, request.URL)
	}
	return s.replies[len(s.requests)-1](request)
}

func (s *script) wantRequests(want ...string) {
	s.t.Helper()
	var got []string
	for _, request := range s.requests {
		got = append(got, request.Method+" "+request.URL.String())
	}
	wantEqual(s.t, got, want)
}

func wantEqual[T comparable](t *testing.T, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

// wantError takes nil to mean success.
func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}
