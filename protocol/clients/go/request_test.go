package postern

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func (s *script) wantHosts(want ...string) {
	s.t.Helper()
	var got []string
	for _, request := range s.requests {
		got = append(got, request.URL.Host)
	}
	wantEqual(s.t, got, want)
}

func TestTheClientStaysWithTheNodeThatAnswered(t *testing.T) {
	s := newScript(t, deadNode, stopping, accepted, revoked, accepted)
	client := s.client(WithNodes("http://b", "http://c"))

	wantError(t, client.Publish("jobs", payload), nil)
	wantError(t, client.Publish("jobs", payload), ErrUnauthorized)
	wantError(t, client.Publish("jobs", payload), nil)

	s.wantHosts("a", "b", "c", "c", "c")
	wantEqual(t, s.pauses, nil)
}

func TestSeveralNodesAreTriedInRoundsWithPauses(t *testing.T) {
	s := newScript(t, deadNode, stopping, deadNode, stopping, deadNode, accepted)

	wantError(t, s.client(WithNodes("http://b")).Publish("jobs", payload), nil)

	s.wantHosts("a", "b", "a", "b", "a", "b")
	wantEqual(t, s.pauses, []time.Duration{100 * time.Millisecond, 200 * time.Millisecond})
}

func TestRoundsEndWithTheFailoverWindow(t *testing.T) {
	s := newScript(t, deadNode, deadNode)
	client := s.client(WithFailoverWindow(90 * time.Millisecond))
	client.sleep = sleep

	wantError(t, client.Publish("jobs", payload), ErrUnavailable)

	s.wantHosts("a", "a")
}

func TestALoneNodeIsTriedOnce(t *testing.T) {
	wantError(t, newScript(t, deadNode).client().Publish("jobs", payload), ErrUnavailable)
}

func TestAMissedDeadlineLeavesAFrozenNode(t *testing.T) {
	s := newScript(t, frozenNode, accepted)
	client := s.client(WithNodes("http://b"))
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()

	wantError(t, client.PublishContext(ctx, "jobs", payload), context.DeadlineExceeded)
	wantError(t, client.Publish("jobs", payload), nil)

	s.wantHosts("a", "b")
}

func TestARequestHas35SecondsUnlessItsPollNeedsMore(t *testing.T) {
	for wait, want := range map[time.Duration]time.Duration{0: 35, 5: 35, 60: 90} {
		s := newScript(t, nothing)
		_, err := s.client().Consume(context.Background(), "jobs", ConsumeOptions{Timeout: wait * time.Second})
		wantError(t, err, nil)
		deadline, _ := s.requests[0].Context().Deadline()
		if got := time.Until(deadline).Round(5 * time.Second); got != want*time.Second {
			t.Errorf("a poll of %d s has %v, want %d s", wait, got, want)
		}
	}
}

func TestAnAnswerMustBeWholeAndWithinItsBound(t *testing.T) {
	_, err := readAtMost(strings.NewReader("four"), 4)
	wantError(t, err, nil)
	_, err = readAtMost(strings.NewReader("four"), 3)
	wantError(t, err, ErrTooLarge)
	_, err = readAtMost(iotest.ErrReader(io.ErrUnexpectedEOF), 4)
	wantError(t, err, ErrUnavailable)
}
