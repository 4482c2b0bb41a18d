package postern

import (
	"strings"
	"time"
)

const receiptHeader = "x-receipt"

// A Message is what a consumer gets.
type Message struct {
	// ID stays the same through retries and in the dead-letter topic.
	ID string `json:"id"`
	// Topic is "topic::group" for a group's copy.
	Topic     string    `json:"topic"`
	Payload   []byte    `json:"payload"`
	Timestamp time.Time `json:"timestamp"`
	// RetryCount is the number of failures so far.
	RetryCount int        `json:"retry_count"`
	ExpiresAt  *time.Time `json:"expires_at,omitempty"`
	DeliverAt  *time.Time `json:"deliver_at,omitempty"`
	// Headers has names such as "X-Mq-Trace". [Message.Header] takes any spelling.
	Headers map[string]string `json:"headers,omitempty"`
	// Broadcast marks a message that was never stored, and so cannot come back.
	Broadcast bool `json:"broadcast,omitempty"`
	// Receipt is for "SELECT postern.ack($1)" in the application's own transaction.
	// It is empty unless the consumer asked for receipts, and for a broadcast.
	Receipt string `json:"-"`
}

// Header returns a header's value, or "". The name may be in any case, with or without "X-MQ-".
func (m Message) Header(name string) string {
	if value, found := m.Headers[name]; found {
		return value
	}
	if value, found := m.Headers[headerName(name)]; found {
		return value
	}
	// The broker's own headers, and those of other protocols, have no prefix.
	for present, value := range m.Headers {
		if strings.EqualFold(present, name) {
			return value
		}
	}
	return ""
}

// takeReceipt moves the receipt out of the headers, so that a handler which publishes them again does not pass it on.
func (m *Message) takeReceipt() {
	if m.Broadcast {
		return // It gets no receipt, so such a header is its publisher's.
	}
	m.Receipt = m.Headers[receiptHeader]
	delete(m.Headers, receiptHeader)
}
