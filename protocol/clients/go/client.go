// Package postern publishes to a Postern cluster, and consumes from it, over HTTP.
//
// Delivery is at least once: around a failure, a handler may see a message twice.
package postern

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"
)

// defaultFailoverWindow is twice as long as a dead node's queues take to move.
const defaultFailoverWindow = 10 * time.Second

// A Client talks to one node at a time, and moves to the next when that one fails.
// It is safe for concurrent use.
type Client struct {
	nodes          *nodeRing
	apiKey         string
	failoverWindow time.Duration
	transport      http.RoundTripper
	logger         *slog.Logger
	// invalid is what NewClient found wrong. Every call returns it.
	invalid error
	// sleep is a field so that a test can see a minute of pauses in no time.
	sleep func(context.Context, time.Duration) error
}

// An Option changes a client as NewClient makes it.
type Option func(*settings)

type settings struct {
	urls           []string
	apiKey         string
	failoverWindow *time.Duration
	transport      http.RoundTripper
	logger         *slog.Logger
}

// WithAPIKey logs in with the key. A cluster in local mode needs none.
func WithAPIKey(key string) Option {
	// A key that was read from a file usually ends in a line break.
	return func(s *settings) { s.apiKey = strings.TrimSpace(key) }
}

// WithNodes names more nodes of the same cluster, to be tried in order when one fails.
func WithNodes(urls ...string) Option {
	return func(s *settings) { s.urls = append(s.urls, urls...) }
}

// WithFailoverWindow sets how long a call keeps going round the nodes once it has tried each.
// The default is 10 s with several nodes, and no time with one.
func WithFailoverWindow(window time.Duration) Option {
	return func(s *settings) { s.failoverWindow = &window }
}

// WithTransport sends requests through the transport instead of [http.DefaultTransport].
func WithTransport(transport http.RoundTripper) Option {
	return func(s *settings) { s.transport = transport }
}

// WithLogger receives a subscription's warnings instead of [slog.Default].
// They never hold a key, a payload or the text of a handler's error.
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) { s.logger = logger }
}

// NewClient returns a client of the node at baseURL, such as "http://127.0.0.1:7800".
// It does not connect. If a URL or the key is malformed, every call fails with [ErrBadRequest].
func NewClient(baseURL string, options ...Option) *Client {
	chosen := settings{urls: []string{baseURL}}
	for _, option := range options {
		option(&chosen)
	}

	client := &Client{apiKey: chosen.apiKey, transport: chosen.transport, logger: chosen.logger, sleep: sleep}
	client.nodes, client.invalid = newNodeRing(chosen.urls)
	if !isHeaderValue(chosen.apiKey) {
		client.invalid = badRequest("the API key holds a control character")
	}
	if client.logger == nil {
		client.logger = slog.Default()
	}
	if chosen.failoverWindow != nil {
		client.failoverWindow = *chosen.failoverWindow
	} else if len(chosen.urls) > 1 {
		client.failoverWindow = defaultFailoverWindow
	}
	return client
}
