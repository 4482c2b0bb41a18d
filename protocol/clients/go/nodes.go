package postern

import (
	"net/url"
	"strings"
	"sync/atomic"
)

// A nodeRing remembers which node to try first, so that only one call pays for finding a dead one.
type nodeRing struct {
	urls      []string
	preferred atomic.Int64
}

func newNodeRing(urls []string) (*nodeRing, error) {
	ring := &nodeRing{}
	for index, text := range urls {
		text = strings.TrimRight(strings.TrimSpace(text), "/")
		if !isBaseURL(text) {
			// The URL may hold a password, so the error gives only its place.
			return nil, badRequest("node URL %d is not of the form http://host:port", index+1)
		}
		ring.urls = append(ring.urls, text)
	}
	return ring, nil
}

func isBaseURL(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || strings.ContainsAny(text, "?#") {
		return false
	}
	return parsed.Scheme == "http" || parsed.Scheme == "https"
}

func (r *nodeRing) first() int {
	return int(r.preferred.Load())
}

// leave returns the node after a failed one, and prefers it unless another call has moved on already.
func (r *nodeRing) leave(failed int) int {
	next := (failed + 1) % len(r.urls)
	r.preferred.CompareAndSwap(int64(failed), int64(next))
	return next
}
