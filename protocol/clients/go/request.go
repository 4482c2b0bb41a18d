package postern

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"
)

const (
	requestTimeout = 35 * time.Second
	// pollMargin is what a poll gets beyond its own wait, when that would not fit in requestTimeout.
	pollMargin = 30 * time.Second
	// maxAnswerBytes holds the largest message of any protocol (16 MiB), as base64 and as escaped text.
	maxAnswerBytes = 256 << 20
)

type request struct {
	method string
	path   string
	query  query
	header http.Header
	body   []byte
	// wait is how long the broker may hold the request by design.
	wait time.Duration
	// onDoubt is called after each try that failed, yet may have taken effect.
	onDoubt func()
}

func (r request) timeout() time.Duration {
	return max(requestTimeout, r.wait+pollMargin)
}

// A query leaves out zero values, so that the broker's defaults apply.
type query url.Values

func (q query) setText(name, value string) {
	if value != "" {
		q[name] = []string{value}
	}
}

func (q query) setDuration(name string, value time.Duration) {
	if value != 0 {
		q.setText(name, value.String())
	}
}

// send returns the body of the first 2xx answer, going round the nodes while they are unavailable.
func (c *Client) send(ctx context.Context, r request) ([]byte, error) {
	if c.invalid != nil {
		return nil, c.invalid
	}
	pauses := backoff{first: 100 * time.Millisecond, longest: time.Second}
	answer, err := c.sendToAnyNode(ctx, r)
	for end := time.Now().Add(c.failoverWindow); errors.Is(err, ErrUnavailable) && time.Now().Before(end); {
		if err := c.sleep(ctx, pauses.next()); err != nil {
			return nil, err
		}
		answer, err = c.sendToAnyNode(ctx, r)
	}
	return answer, err
}

func (c *Client) sendToAnyNode(ctx context.Context, r request) (answer []byte, err error) {
	node := c.nodes.first()
	for range c.nodes.urls {
		if ctx.Err() != nil {
			break
		}
		answer, err = c.sendToNode(ctx, c.nodes.urls[node], r)
		if !errors.Is(err, ErrUnavailable) {
			return answer, err
		}
		if r.onDoubt != nil && !isUnsent(err) {
			r.onDoubt()
		}
		// A missed deadline counts against the node, or a caller with short ones would never leave a frozen node.
		if !errors.Is(ctx.Err(), context.Canceled) {
			node = c.nodes.leave(node)
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, err
}

func (c *Client) sendToNode(ctx context.Context, baseURL string, r request) ([]byte, error) {
	outgoing, err := http.NewRequestWithContext(ctx, r.method, baseURL+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, fmt.Errorf("postern: %w", err)
	}
	outgoing.URL.RawQuery = url.Values(r.query).Encode()
	maps.Copy(outgoing.Header, r.header)
	if c.apiKey != "" {
		outgoing.Header.Set("Authorization", "Bearer "+c.apiKey)
	}

	sender := http.Client{Transport: c.transport, Timeout: r.timeout(), CheckRedirect: refuseRedirect}
	response, err := sender.Do(outgoing)
	if err != nil {
		return nil, unavailable(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, errorFrom(response)
	}
	return readAtMost(response.Body, maxAnswerBytes)
}

func isUnsent(err error) bool {
	var failure *net.OpError
	return errors.As(err, &failure) && failure.Op == "dial"
}

// A redirect would turn a publish into a GET, whose success would pass for a confirm.
func refuseRedirect(*http.Request, []*http.Request) error {
	return http.ErrUseLastResponse
}

func readAtMost(body io.Reader, limit int64) ([]byte, error) {
	answer, err := io.ReadAll(io.LimitReader(body, limit+1))
	if err != nil {
		return nil, unavailable(err)
	}
	if int64(len(answer)) > limit {
		return nil, fmt.Errorf("%w: the answer is over %d bytes; ask for fewer messages", ErrTooLarge, limit)
	}
	return answer, nil
}
