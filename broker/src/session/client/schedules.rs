//! What a client does to schedules and to delayed messages.

use std::sync::Arc;

use postern_catalog::{Command, Id, Outcome, Schedule};
use postern_protocol::MessageId;
use postern_protocol::lenient::Unreadable;

use super::Client;
use crate::session::audit::{Auditor, Entry};
use crate::session::auth::Access;
use crate::session::error::SessionError;
use crate::session::schedule_spec::{ScheduleSpec, ShownSchedule};

impl<'a> Entry<'a> {
    /// It leaves out the message.
    pub fn of_schedule(schedule: &'a Schedule) -> Self {
        let ScheduleSpec {
            cron,
            time_zone,
            interval,
            exchange,
            ..
        } = ScheduleSpec::of(schedule);
        let timing = Vec::from_iter([cron, time_zone, interval].into_iter().flatten()).join(" ");
        Self::new("schedule.put", &schedule.vhost, &schedule.name)
            .with(format!("{timing} to exchange {exchange:?}"))
    }
}

impl Client {
    /// A schedule takes the permission to configure its name, and to publish its message.
    pub fn checked_schedule(
        &mut self,
        name: &str,
        spec: &ScheduleSpec,
    ) -> Result<Schedule, SessionError> {
        let schedule = spec.schedule(&self.vhost, name, self.now())?;
        self.check(Access::Configure, &schedule.name)?;
        self.check_message(&schedule.template)?;
        self.message_limits().check(&schedule.template)?;
        if !schedule
            .template
            .basic_properties()
            .user_id
            .is_none_or(|user| self.may_claim_user(user))
        {
            return Err(Unreadable("properties.user_id must be your own user name".into()).into());
        }
        Ok(schedule)
    }

    /// Returns the schedule as it is now, and whether it is new.
    pub async fn put_schedule(
        &mut self,
        name: &str,
        spec: &ScheduleSpec,
        auditor: &Auditor,
    ) -> Result<(ShownSchedule, bool), SessionError> {
        let schedule = self.checked_schedule(name, spec)?;
        let name = schedule.name.clone();
        // An application puts its schedules at each start, which is not worth a record.
        let is_same = |(_, old): &(Id, Arc<Schedule>)| {
            **old
                == Schedule {
                    since: old.since,
                    ..schedule.clone()
                }
        };
        let mut is_new = false;
        if !self.stored_schedules(Some(&name)).iter().any(is_same) {
            auditor.record(Entry::of_schedule(&schedule)).await?;
            let outcome = self
                .sessions
                .cluster
                .propose(Command::PutSchedule(schedule.clone().into()))
                .await;
            is_new = matches!(
                auditor.conclude_by(outcome.map_err(Into::into)).await?,
                Outcome::Created(_)
            );
        }
        // It has been put, whether or not its last run can be read now.
        let shown = self.schedules(Some(&name)).await.unwrap_or_default().pop();
        Ok((
            shown.unwrap_or_else(|| ShownSchedule::of(&schedule, None, self.now())),
            is_new,
        ))
    }

    /// Returns whether it was there.
    pub async fn delete_schedule(
        &mut self,
        name: &str,
        auditor: &Auditor,
    ) -> Result<bool, SessionError> {
        self.check(Access::Configure, name)?;
        if self.stored_schedules(Some(name)).is_empty() {
            return Ok(false);
        }
        auditor
            .record(Entry::new("schedule.delete", &self.vhost, name))
            .await?;
        let command = Command::DeleteSchedule {
            vhost: self.vhost.to_string(),
            name: name.to_owned(),
        };
        auditor.conclude_by(self.remove(command).await).await
    }

    /// Those that it may configure, since each shows its message. With a name, only that one.
    pub async fn schedules(
        &mut self,
        name: Option<&str>,
    ) -> Result<Vec<ShownSchedule>, SessionError> {
        let mut all = self.stored_schedules(name);
        all.retain(|(_, schedule)| self.check(Access::Configure, &schedule.name).is_ok());
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let runs = self
            .sessions
            .schedules
            .last_runs(all.iter().map(|(id, _)| *id).collect())
            .await?;
        Ok(all
            .iter()
            .map(|(id, schedule)| ShownSchedule::of(schedule, runs.get(id), self.now()))
            .collect())
    }

    fn stored_schedules(&self, name: Option<&str>) -> Vec<(Id, Arc<Schedule>)> {
        let catalog = self.sessions.cluster.catalog();
        match (catalog.vhosts().get(&*self.vhost), name) {
            (Some(vhost), Some(name)) => vhost.schedules.get(name).into_iter().cloned().collect(),
            (Some(vhost), None) => vhost.schedules.values().cloned().collect(),
            (None, _) => Vec::new(),
        }
    }

    /// It takes the permission to write to the message's exchange. Returns whether this call has cancelled it.
    pub async fn cancel_delayed(&mut self, id: MessageId) -> Result<bool, SessionError> {
        let store = self.sessions.cancellations.clone();
        let address = store.address_of_delayed(id).await?;
        let Some((_, exchange)) = address.filter(|(vhost, _)| **vhost == *self.vhost) else {
            return Ok(false);
        };
        self.check(Access::Write, &exchange)?;
        Ok(store.cancel(id).await?)
    }
}
