package postern

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// MissedTicks says what becomes of the ticks that could not be published within their grace.
type MissedTicks string

const (
	// MissedCatchUpOnce publishes the last of them. It is the default.
	MissedCatchUpOnce MissedTicks = "catch_up_once"
	// MissedSkip publishes none of them.
	MissedSkip MissedTicks = "skip"
)

// A Schedule publishes a message on each tick, with the headers "x-schedule" and "x-scheduled-at".
type Schedule struct {
	Name string
	// Cron has five fields from minute to weekday, or six that begin with the second. Give this or Interval.
	Cron string
	// TimeZone is that of Cron, such as "Europe/Berlin". The default is UTC.
	TimeZone string
	// Interval is at least a second, in whole milliseconds.
	Interval time.Duration
	// Grace is how late a tick may be published before it counts as missed. Zero is a minute.
	Grace  time.Duration
	Missed MissedTicks
	// Exchange is empty to send straight to the topic that RoutingKey names. A tick does not create that topic.
	Exchange   string
	RoutingKey string
	Payload    []byte
	// Headers keep their names, and get no prefix.
	Headers map[string]any
	// Properties are AMQP's, such as "content_type", "priority" and "expiration".
	Properties map[string]any
}

// A ScheduleStatus is a schedule as the broker holds it.
type ScheduleStatus struct {
	Schedule
	// LastRun is nil until the first tick.
	LastRun *ScheduleRun
	// NextRun is nil if there is no further tick.
	NextRun *time.Time
}

// A ScheduleRun is a tick that was published.
type ScheduleRun struct {
	ScheduledAt time.Time `json:"scheduled_at"`
	PublishedAt time.Time `json:"published_at"`
	MessageID   string    `json:"message_id"`
}

// PutSchedule creates the schedule, or replaces the one of its name. Putting the same again moves no tick.
func (c *Client) PutSchedule(ctx context.Context, schedule Schedule) (ScheduleStatus, error) {
	path, err := schedulePath(schedule.Name)
	if err != nil {
		return ScheduleStatus{}, err
	}
	body, err := json.Marshal(specOf(schedule))
	if err != nil {
		return ScheduleStatus{}, badRequest("the schedule's headers or properties have no form in JSON: %v", err)
	}
	header := http.Header{"Content-Type": {"application/json"}}
	answer, err := c.send(ctx, request{method: http.MethodPut, path: path, header: header, body: body})
	if err != nil {
		return ScheduleStatus{}, err
	}
	return readSchedule(answer)
}

// DeleteSchedule stops a schedule's ticks. [ErrNotFound] means that it had gone already,
// perhaps by this very call, if a node failed before it could answer.
func (c *Client) DeleteSchedule(ctx context.Context, name string) error {
	path, err := schedulePath(name)
	if err == nil {
		_, err = c.send(ctx, request{method: http.MethodDelete, path: path})
	}
	return err
}

// Schedules lists those that the user may configure.
func (c *Client) Schedules(ctx context.Context) ([]ScheduleStatus, error) {
	answer, err := c.send(ctx, request{method: http.MethodGet, path: "/api/schedules"})
	if err != nil {
		return nil, err
	}
	return readSchedules(answer)
}

func schedulePath(name string) (string, error) {
	if name == "" {
		return "", badRequest("the schedule has no name")
	}
	return "/api/schedules/" + url.PathEscape(name), nil
}
