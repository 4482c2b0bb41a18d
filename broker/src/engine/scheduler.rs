//! The leader publishes each schedule's ticks. The database takes a tick only once, whoever offers it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{Id, Schedule, Ticks};
use postern_cluster::Cluster;
use postern_protocol::amqp::JsonProperties;
use postern_protocol::{MessageId, Timestamp};
use postern_seams::{Clock, Random};
use postern_store::{ScheduleStore, StoreError, Tick};
use tokio::time::{sleep, timeout};

const SCHEDULE_HEADER: &str = "x-schedule";
const TICK_HEADER: &str = "x-scheduled-at";
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const MAX_TICKS_PER_STATEMENT: usize = 200;

pub struct Scheduler {
    pub cluster: Cluster,
    pub store: Arc<dyn ScheduleStore>,
    pub clock: Clock,
    pub random: Random,
}

struct Plan {
    schedule: Arc<Schedule>,
    ticks: Ticks,
    last: Option<Timestamp>,
    /// As of when it was worked out. It may have been missed since.
    next: Option<Timestamp>,
}

type Plans = BTreeMap<Id, Plan>;

impl Plan {
    fn look_ahead(&mut self, now: Timestamp) {
        self.next = self.schedule.next_tick(&self.ticks, self.last, now);
    }

    fn is_due(&self, now: Timestamp) -> bool {
        self.next.is_some_and(|next| next <= now)
    }
}

impl Scheduler {
    pub async fn run(self) {
        let mut is_failing = false;
        loop {
            if self.cluster.is_leader()
                && let Err(error) = self.lead(&mut is_failing).await
                && !std::mem::replace(&mut is_failing, true)
            {
                tracing::warn!(%error, "cannot run the schedules yet");
            }
            sleep(LOOK_INTERVAL).await;
        }
    }

    /// After an error it starts again from what the database has.
    async fn lead(&self, is_failing: &mut bool) -> Result<(), StoreError> {
        let mut plans = Plans::new();
        let mut changes = self.cluster.changes();
        changes.mark_changed();
        while self.cluster.is_leader() {
            // Only with a lease is the catalog known to be up to date.
            self.cluster.leased().await;
            if changes.has_changed().unwrap_or(false) {
                changes.mark_unchanged();
                self.follow_catalog(&mut plans).await?;
            }
            if !self.publish_due(&mut plans).await? {
                sleep(LOOK_INTERVAL).await;
            }
            *is_failing = false;
        }
        Ok(())
    }

    async fn follow_catalog(&self, plans: &mut Plans) -> Result<(), StoreError> {
        let mut new: BTreeMap<_, _> = {
            let catalog = self.cluster.catalog();
            catalog
                .vhosts()
                .values()
                .flat_map(|vhost| vhost.schedules.values().cloned())
                .collect()
        };
        let has_lost_any = plans.keys().any(|id| !new.contains_key(id));
        plans.retain(|id, plan| {
            new.get(id)
                .is_some_and(|now| Arc::ptr_eq(now, &plan.schedule))
        });
        new.retain(|id, _| !plans.contains_key(id));
        if has_lost_any
            && timeout(10 * LOOK_INTERVAL, self.cluster.copied())
                .await
                .is_ok()
        {
            self.store.forget_deleted_schedules().await?;
        }
        if new.is_empty() {
            return Ok(());
        }
        let published = self
            .store
            .durable_ticks(new.keys().copied().collect())
            .await?;
        for (id, schedule) in new {
            match schedule.ticks() {
                Ok(ticks) => {
                    let last = published.get(&id).copied();
                    let mut plan = Plan {
                        schedule,
                        ticks,
                        last,
                        next: None,
                    };
                    plan.look_ahead(self.clock.now());
                    plans.insert(id, plan);
                }
                Err(error) => {
                    tracing::error!(schedule = schedule.name, %error, "cannot run a schedule")
                }
            }
        }
        Ok(())
    }

    /// Returns whether any was published.
    async fn publish_due(&self, plans: &mut Plans) -> Result<bool, StoreError> {
        let now = self.clock.now();
        let due = plans.iter_mut().filter(|(_, plan)| plan.is_due(now));
        let ticks = due.filter_map(|(id, plan)| {
            plan.look_ahead(now);
            self.tick(
                *id,
                &plan.schedule,
                plan.next.filter(|_| plan.is_due(now))?,
                now,
            )
        });
        let ticks = Vec::from_iter(ticks);
        let mut has_published = false;
        for some in ticks.chunks(MAX_TICKS_PER_STATEMENT) {
            for id in self.store.publish_ticks(some.to_vec()).await? {
                has_published = true;
                plans.entry(id).and_modify(|plan| {
                    plan.last = plan.next;
                    plan.look_ahead(now);
                });
            }
        }
        Ok(has_published)
    }

    fn tick(&self, id: Id, schedule: &Schedule, time: Timestamp, now: Timestamp) -> Option<Tick> {
        let template = &schedule.template;
        let mut properties = JsonProperties::of(template);
        properties
            .headers
            .insert(SCHEDULE_HEADER.into(), schedule.name.as_str().into());
        properties
            .headers
            .insert(TICK_HEADER.into(), time.to_string().into());
        let message_id = MessageId::from_random(self.random.draw());
        // The template was made from the same properties, so this cannot fail.
        let message = properties.message_at(
            message_id,
            now,
            template.exchange(),
            template.routing_key(),
            template.body(),
        );
        Some(Tick {
            schedule: id,
            time,
            vhost: schedule.vhost.clone(),
            message: message.ok()?,
        })
    }
}
