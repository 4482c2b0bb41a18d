package integration

import (
	"errors"
	"testing"
	"time"

	"postern.invalid/postern"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// wantBetween takes an upper bound that is exclusive.
func wantBetween(t *testing.T, what string, got, least, bound time.Duration) {
	t.Helper()
	if got < least || got >= bound {
		t.Fatalf("%s is %v, want %v to %v", what, got, least, bound)
	}
}

func wantRefusal(t *testing.T, err, kind error, code string) {
	t.Helper()
	var refusal *postern.Error
	if !errors.Is(err, kind) || !errors.As(err, &refusal) || refusal.Code != code {
		t.Fatalf("got %#v, want %v with the code %s", err, kind, code)
	}
}

// wantNothingFor polls the topic for this long, and fails if a message comes.
func wantNothingFor(t *testing.T, wait time.Duration, client *postern.Client, topic string) {
	t.Helper()
	messages, err := client.Consume(testContext(t), topic, postern.ConsumeOptions{Timeout: wait})
	must(t, err)
	wantEqual(t, "the number of messages in "+topic, len(messages), 0)
}
