//! Publishes a session's will, and ends it. Its last connection, its next one and the leader may each do so, at once too.

use futures_util::future::try_join_all;
use postern_catalog::{Command, ConnectionId};
use postern_protocol::Message;
use postern_protocol::mqtt::Qos;
use postern_protocol::mqtt::message::{Published, is_to_be_retained};
use postern_protocol::mqtt::topic::Filter;

use super::rows::{Effects, MqttSessions, RowError, Stored};
use crate::session::auth::Login;
use crate::session::{Client, SessionError};

impl MqttSessions {
    /// Does what is due, and saves what remains. It marks the row first, so that no client resumes a session that is
    /// losing its queue.
    pub(super) async fn wind_up(&self, mut stored: Stored) -> Result<(), RowError> {
        let retained = stored
            .record
            .advance(self.sessions.clock.now())
            .filter(|will| is_to_be_retained(will))
            .cloned();
        let mut will = stored.record.final_will().cloned();
        let mut posted = Vec::new();
        if let Some(will) = will.take_if(|will| self.goes_through_inbox(&stored, will)) {
            posted.push(will);
            stored.record.will = None;
        }
        let removals = if stored.record.has_ended {
            self.removals(&stored)
        } else {
            Vec::new()
        };
        if will.is_some() || !posted.is_empty() || !removals.is_empty() {
            let effects = Effects {
                retained: retained.into_iter().collect(),
                posted,
            };
            self.save(&mut stored, effects).await?;
        }
        if let Some(will) = will {
            self.publish_will(&stored, will).await?;
            stored.record.will = None;
        }
        self.propose_all(removals).await?;
        match stored.record.has_ended {
            true => self.delete(stored).await,
            false => self.save(&mut stored, Effects::default()).await,
        }
    }

    /// A lasting session's QoS 2 publishes go that way, and its will must not overtake them.
    fn goes_through_inbox(&self, stored: &Stored, will: &Message) -> bool {
        Published::of(will).qos == Qos::ExactlyOnce
            && !stored.record.expiry.is_zero()
            && stored.has_vhost_in(&self.sessions.cluster.catalog())
    }

    fn removals(&self, stored: &Stored) -> Vec<Command> {
        let own = self
            .queue_of(stored)
            .map(|queue| Command::DeleteQueue(queue.id));
        let shared = stored
            .record
            .filters()
            .filter(|filter| filter.group.is_some());
        shared
            .filter_map(|filter| self.unbinding(stored, filter))
            .chain(own)
            .collect()
    }

    /// `None` if its queue is gone.
    pub fn unbinding(&self, stored: &Stored, filter: Filter<'_>) -> Option<Command> {
        let unbind = |queue| Command::Unbind(stored.record.binding(filter, queue));
        let Some(name) = filter.shared_queue() else {
            return Some(unbind(self.queue_of(stored)?.id));
        };
        let queue = self.queue_named(stored, &name)?.id;
        Some(Command::Batch(vec![
            unbind(queue),
            Command::DeleteQueueIfUnbound(queue),
        ]))
    }

    pub async fn propose_all(&self, commands: Vec<Command>) -> Result<(), SessionError> {
        let propose = |command| self.sessions.cluster.propose(command);
        Ok(try_join_all(commands.into_iter().map(propose))
            .await
            .map(drop)?)
    }

    /// The permission was checked when its client connected. After an error the will stays, for the leader to send.
    async fn publish_will(&self, stored: &Stored, will: Message) -> Result<(), SessionError> {
        let vhost = &stored.record.vhost;
        let client = Client::enter(
            self.sessions.clone(),
            ConnectionId::none_at(self.sessions.cluster.node()),
            Login::operator(),
            vhost,
        );
        let has_vhost = stored.has_vhost_in(&self.sessions.cluster.catalog());
        let (true, Ok(client)) = (has_vhost, client) else {
            return Ok(());
        };
        match client.publish(will).await {
            Err(error) if error.leaves_doubt() => return Err(error),
            Err(error) => {
                tracing::warn!(%error, vhost, client_id = ?stored.key.client_id, "cannot publish an MQTT client's will message")
            }
            Ok(_) => {}
        }
        Ok(())
    }
}
