//! The statements on schedules and on cancelled messages.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use postern_catalog::{DEFAULT_VHOST, Id};
use postern_protocol::{Message, MessageId, Timestamp};
use postern_queue::HandoffContents;
use postern_store::{
    CancellationStore, Cancelled, FailedPublish, FailedSelection, LastRun, OutboxLevels,
    OutboxStore, ScheduleStore, StoreError, Tick,
};

use super::driver::{Driver, Result};
use super::server::Lock;
use super::tables::Tables;

const CANCELLING_MARGIN: Duration = Duration::from_millis(500);

#[async_trait]
impl ScheduleStore for Driver {
    async fn last_runs(&self, schedules: Vec<Id>) -> Result<BTreeMap<Id, LastRun>> {
        self.read(|tables, _| {
            schedules
                .into_iter()
                .filter_map(|id| Some((id, *tables.schedule_runs.get(&id)?)))
                .collect()
        })
        .await
    }

    async fn durable_ticks(&self, schedules: Vec<Id>) -> Result<BTreeMap<Id, Timestamp>> {
        self.read_durable(|tables| {
            let tick = |id| Some((id, tables.schedule_runs.get(&id)?.tick));
            schedules.into_iter().filter_map(tick).collect()
        })
        .await
        .map(BTreeMap::from_iter)
    }

    async fn publish_ticks(&self, mut ticks: Vec<Tick>) -> Result<Vec<Id>> {
        self.write(Lock::None, move |tables, now| {
            ticks.retain(|tick| tables.catalog.contains_key(&tick.schedule));
            for Tick {
                schedule,
                time,
                message,
                ..
            } in &ticks
            {
                if tables
                    .schedule_runs
                    .get(schedule)
                    .is_some_and(|last| last.tick >= *time)
                {
                    continue;
                }
                let run = LastRun {
                    tick: *time,
                    published_at: message.created_at(),
                    message_id: message.id(),
                };
                tables.schedule_runs.insert(*schedule, run);
                tables.post(message, now);
            }
            ticks.iter().map(|tick| tick.schedule).collect()
        })
        .await
    }

    async fn forget_deleted_schedules(&self) -> Result<()> {
        self.write(Lock::None, |tables, _| {
            tables
                .schedule_runs
                .retain(|id, _| tables.catalog.contains_key(id))
        })
        .await
    }
}

/// The model's publishes from SQL have no delay.
fn waiting(tables: &Tables, id: MessageId) -> Option<&Message> {
    let mut all = tables.queues.values().flat_map(|rows| {
        let delayed = rows
            .delayed
            .values()
            .filter(|row| row.failures == 0)
            .map(|row| &row.contents);
        delayed.chain(
            rows.handoffs
                .values()
                .filter_map(|row| match &row.contents {
                    HandoffContents::Message(message) => message.id_if_delayed().map(|_| message),
                    HandoffContents::Settlements(_) => None,
                }),
        )
    });
    all.find(|message| message.id() == id)
}

#[async_trait]
impl CancellationStore for Driver {
    async fn address_of_delayed(&self, id: MessageId) -> Result<Option<(String, String)>> {
        self.read(move |tables, _| {
            Some((
                DEFAULT_VHOST.to_owned(),
                waiting(tables, id)?.exchange().to_owned(),
            ))
        })
        .await
    }

    async fn cancel(&self, id: MessageId) -> Result<bool> {
        self.write(Lock::None, move |tables, now| {
            waiting(tables, id)
                .is_some_and(|message| message.due_at() > now.plus(CANCELLING_MARGIN))
                && tables.cancellations.insert(id)
        })
        .await
    }

    async fn cancelled(&self, after: Option<MessageId>) -> Result<Vec<Cancelled>> {
        self.read_durable(move |tables| {
            let with_places = |&id: &MessageId| {
                let places = tables.queues.iter().flat_map(|(queue, rows)| {
                    let own = rows
                        .delayed
                        .values()
                        .filter(move |row| row.failures == 0 && row.contents.id() == id);
                    own.map(move |row| (id, Some((*queue, row.key))))
                });
                Some(Vec::from_iter(places))
                    .filter(|places| !places.is_empty())
                    .unwrap_or(vec![(id, None)])
            };
            tables
                .cancellations
                .iter()
                .filter(|id| Some(**id) > after)
                .flat_map(with_places)
                .collect()
        })
        .await
    }

    async fn forget_cancellations(&self, ids: Vec<MessageId>) -> Result<()> {
        self.write(Lock::None, move |tables, _| {
            for id in ids {
                if waiting(tables, id).is_none() {
                    tables.cancellations.remove(&id);
                }
            }
        })
        .await
    }
}

fn no_outbox<T>() -> Result<T> {
    Err(StoreError::Rejected(
        "the model keeps no failed publishes".into(),
    ))
}

#[async_trait]
impl OutboxStore for Driver {
    async fn outbox_levels(&self) -> Result<OutboxLevels> {
        no_outbox()
    }

    async fn failed_publishes(&self, _: u64, _: usize) -> Result<Vec<FailedPublish>> {
        no_outbox()
    }

    async fn take_failed(&self, _: &FailedSelection, _: bool) -> Result<u64> {
        no_outbox()
    }
}
