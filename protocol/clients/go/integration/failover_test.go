package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"postern.invalid/postern"
)

// A witness is a transport that notes which node answered last.
type witness struct{ url atomic.Value }

func (w *witness) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		w.url.Store("http://" + request.URL.Host)
	}
	return response, err
}

func (w *witness) isWith(n node) bool {
	return w.url.Load() == n.http
}

func TestPublishersAndAWorkerOutliveTheirNode(t *testing.T) {
	t.Parallel()
	const publisherCount, messagesEach = 4, 50
	nodes := securedCluster(t).nodes
	// The victim also owns the topic, since it is the first to use it.
	victim, topic, ctx := nodes[0], newTopic(t), testContext(t)
	key := victim.createKey(t, "guest")
	connect := func(w *witness) *postern.Client {
		return victim.client(postern.WithNodes(nodes[1].http, nodes[2].http), postern.WithAPIKey(key), postern.WithTransport(w))
	}
	var publishing, working witness
	publisher := connect(&publishing)
	deliveries := startWorker(t, connect(&working), topic, postern.SubscriptionOptions{Visibility: 2 * time.Second}, nil)
	must(t, publisher.Publish(topic, []byte("before")))
	wantEqual(t, "the first payload", string(next(t, deliveries).Payload), "before")
	wantEqual(t, "whether both use the victim", publishing.isWith(victim) && working.isWith(victim), true)

	var publishers sync.WaitGroup
	var accepted atomic.Int64
	for id := range publisherCount {
		publishers.Add(1)
		go func() {
			defer publishers.Done()
			for sequence := range messagesEach {
				err := publisher.PublishContext(ctx, topic, []byte(fmt.Sprintf("job %d.%d", id, sequence)))
				// The other publishers and the worker are in mid-call at this moment.
				if err == nil && accepted.Add(1) == publisherCount*messagesEach/2 {
					err = syscall.Kill(victim.pid, syscall.SIGKILL)
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		}()
	}
	publishers.Wait()
	wantEqual(t, "the number accepted", accepted.Load(), publisherCount*messagesEach)

	for handled := map[string]bool{}; len(handled) < publisherCount*messagesEach; {
		if payload := string(next(t, deliveries).Payload); strings.HasPrefix(payload, "job ") {
			handled[payload] = true
		}
	}
	// `postern dev` restarts a node after 5 s, so merely waiting for it would have got this far too.
	wantEqual(t, "whether either stayed with the victim", publishing.isWith(victim) || working.isWith(victim), false)
}
