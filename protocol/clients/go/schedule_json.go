package postern

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"time"
)

type scheduleSpec struct {
	Cron            string         `json:"cron,omitempty"`
	TimeZone        string         `json:"time_zone,omitempty"`
	Interval        spokenDuration `json:"interval,omitempty"`
	Grace           spokenDuration `json:"grace,omitempty"`
	Missed          MissedTicks    `json:"missed,omitempty"`
	Exchange        string         `json:"exchange"`
	RoutingKey      string         `json:"routing_key"`
	Properties      map[string]any `json:"properties,omitempty"`
	Payload         string         `json:"payload"`
	PayloadEncoding string         `json:"payload_encoding"`
}

type shownSchedule struct {
	scheduleSpec
	Name    string       `json:"name"`
	LastRun *ScheduleRun `json:"last_run"`
	NextRun *time.Time   `json:"next_run"`
}

func specOf(s Schedule) scheduleSpec {
	properties := map[string]any{}
	maps.Copy(properties, s.Properties)
	if len(s.Headers) > 0 {
		properties["headers"] = s.Headers
	}
	return scheduleSpec{
		Cron:            s.Cron,
		TimeZone:        s.TimeZone,
		Interval:        spokenDuration(s.Interval),
		Grace:           spokenDuration(s.Grace),
		Missed:          s.Missed,
		Exchange:        s.Exchange,
		RoutingKey:      s.RoutingKey,
		Properties:      properties,
		Payload:         base64.StdEncoding.EncodeToString(s.Payload),
		PayloadEncoding: "base64",
	}
}

func readSchedules(answer []byte) ([]ScheduleStatus, error) {
	var listed []json.RawMessage
	if err := json.Unmarshal(answer, &listed); err != nil {
		return nil, fmt.Errorf("postern: the answer is not a list of schedules: %w", err)
	}
	statuses := make([]ScheduleStatus, len(listed))
	for index, each := range listed {
		var err error
		if statuses[index], err = readSchedule(each); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

func readSchedule(answer []byte) (ScheduleStatus, error) {
	var shown shownSchedule
	decoder := json.NewDecoder(bytes.NewReader(answer))
	// A float64 would change a large integer in a header of a schedule that is listed and put back.
	decoder.UseNumber()
	err := decoder.Decode(&shown)
	payload := []byte(shown.Payload)
	if err == nil && shown.PayloadEncoding == "base64" {
		payload, err = base64.StdEncoding.DecodeString(shown.Payload)
	}
	if err != nil {
		return ScheduleStatus{}, fmt.Errorf("postern: the answer is not a schedule: %w", err)
	}
	headers, _ := shown.Properties["headers"].(map[string]any)
	delete(shown.Properties, "headers")
	schedule := Schedule{
		Name:       shown.Name,
		Cron:       shown.Cron,
		TimeZone:   shown.TimeZone,
		Interval:   time.Duration(shown.Interval),
		Grace:      time.Duration(shown.Grace),
		Missed:     shown.Missed,
		Exchange:   shown.Exchange,
		RoutingKey: shown.RoutingKey,
		Payload:    payload,
		Headers:    headers,
		Properties: shown.Properties,
	}
	return ScheduleStatus{Schedule: schedule, LastRun: shown.LastRun, NextRun: shown.NextRun}, nil
}
