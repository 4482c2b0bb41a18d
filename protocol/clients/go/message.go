package postern

import "time"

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
}

// Header returns a header's value, or "". The name may be in any case, with or without "X-MQ-".
func (m Message) Header(name string) string {
	if value, found := m.Headers[name]; found {
		return value
	}
	return m.Headers[headerName(name)]
}
