package integration

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"time"

	"postern.invalid/postern"
)

func TestAScheduleTicksAndIsListedAndDeleted(t *testing.T) {
	t.Parallel()
	topic, ctx, client := newTopic(t), testContext(t), local.nodes[0].client()
	wantNothingFor(t, 0, client, topic) // The poll creates the topic.
	schedule := postern.Schedule{Name: newTopic(t), Interval: time.Second, RoutingKey: topic, Payload: []byte("tick")}
	_, err := client.PutSchedule(ctx, schedule)
	must(t, err)

	tick := consumeOne(t, local.nodes[1].client(), topic, postern.ConsumeOptions{})

	wantEqual(t, "the payload", string(tick.Payload), "tick")
	wantEqual(t, "the tick's schedule", tick.Header("X-Schedule"), schedule.Name)
	scheduledAt, err := time.Parse(time.RFC3339, tick.Header("x-scheduled-at"))
	must(t, err)
	listed, err := client.Schedules(ctx)
	must(t, err)
	wantEqual(t, "whether the run is listed", slices.ContainsFunc(listed, func(s postern.ScheduleStatus) bool {
		return s.Name == schedule.Name && s.LastRun != nil && !s.LastRun.ScheduledAt.Before(scheduledAt) && s.NextRun.After(scheduledAt)
	}), true)
	must(t, client.DeleteSchedule(ctx, schedule.Name))
	wantRefusal(t, client.DeleteSchedule(ctx, schedule.Name), postern.ErrNotFound, "not_found")
}

func TestAScheduleComesBackAsItWasPutOrIsRefused(t *testing.T) {
	t.Parallel()
	ctx, client := testContext(t), local.nodes[0].client()
	byCron := postern.Schedule{
		Name: newTopic(t), Cron: "30 2 1 1 *", TimeZone: "Asia/Tokyo", Grace: 90 * time.Minute, Missed: postern.MissedSkip,
		Exchange: "amq.topic", RoutingKey: "report", Payload: []byte("\x00\xff"),
		Headers: object{"account": json.Number("9007199254740993")}, Properties: object{"type": "report"},
	}
	byInterval := byCron
	byInterval.Cron, byInterval.TimeZone, byInterval.Interval = "", "", 800*24*time.Hour+1500*time.Millisecond

	for _, schedule := range []postern.Schedule{byCron, byInterval} {
		status, err := client.PutSchedule(ctx, schedule)
		must(t, err)
		if !reflect.DeepEqual(status.Schedule, schedule) {
			t.Fatalf("got  %+v\nwant %+v", status.Schedule, schedule)
		}
	}

	byCron.Cron = "61 * * * *"
	_, err := client.PutSchedule(ctx, byCron)
	wantRefusal(t, err, postern.ErrBadRequest, "bad_request")
}
