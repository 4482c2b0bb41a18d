package postern

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// The kinds of failure, for [errors.Is].
var (
	// ErrBadRequest is a malformed name, option or URL, or an empty payload.
	ErrBadRequest = errors.New("postern: bad request")
	// ErrUnauthorized is a missing or wrong API key.
	ErrUnauthorized = errors.New("postern: unauthorized")
	// ErrForbidden is a user without permission for the topic.
	ErrForbidden = errors.New("postern: forbidden")
	// ErrNotFound is a message that has left its topic or is no longer delayed, or a missing exchange or schedule.
	ErrNotFound = errors.New("postern: not found")
	// ErrConflict is a request that does not fit the queue as it was declared.
	ErrConflict = errors.New("postern: conflict")
	// ErrTooLarge is a payload over 2 MiB.
	ErrTooLarge = errors.New("postern: too large")
	// ErrUnroutable is a message that matches no binding of its exchange, and so was not stored.
	ErrUnroutable = errors.New("postern: unroutable")
	// ErrQueueFull is a topic at its capacity.
	ErrQueueFull = errors.New("postern: queue full")
	// ErrUnavailable means that no node served the call. It may have taken effect all the same.
	ErrUnavailable = errors.New("postern: unavailable")
)

// Kinds go by status, not by code, since a proxy in front of a node sends no code.
var kindByStatus = map[int]error{
	http.StatusBadRequest:            ErrBadRequest,
	http.StatusUnauthorized:          ErrUnauthorized,
	http.StatusForbidden:             ErrForbidden,
	http.StatusNotFound:              ErrNotFound,
	http.StatusConflict:              ErrConflict,
	http.StatusRequestEntityTooLarge: ErrTooLarge,
	http.StatusUnprocessableEntity:   ErrUnroutable,
	http.StatusTooManyRequests:       ErrQueueFull,
	http.StatusBadGateway:            ErrUnavailable,
	http.StatusServiceUnavailable:    ErrUnavailable,
	http.StatusGatewayTimeout:        ErrUnavailable,
}

const maxErrorBytes = 16 << 10

// An Error is an answer whose status is not 2xx.
type Error struct {
	StatusCode int `json:"-"`
	// Code is stable, such as "queue_full". It is empty if the answer was not the broker's.
	Code string `json:"code"`
	// Message gives the cause, for people to read.
	Message string `json:"message"`
}

func (e *Error) Error() string {
	return fmt.Sprintf("postern: %s (status %d)", e.Message, e.StatusCode)
}

// Unwrap returns the kind of failure, such as [ErrQueueFull], or nil for a status that has none.
func (e *Error) Unwrap() error {
	return kindByStatus[e.StatusCode]
}

func errorFrom(response *http.Response) *Error {
	refusal := &Error{StatusCode: response.StatusCode}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	if err != nil || json.Unmarshal(body, refusal) != nil || refusal.Message == "" {
		refusal.Message = http.StatusText(response.StatusCode)
	}
	return refusal
}

func badRequest(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrBadRequest, fmt.Sprintf(format, arguments...))
}

func unavailable(cause error) error {
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}
