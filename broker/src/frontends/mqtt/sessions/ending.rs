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
        // A lasting session's QoS 2 publishes go through the inbox, and such a will must not overtake them.
        let follows_inbox = |will: &mut Message| {
            Published::of(will).qos == Qos::ExactlyOnce
                && !stored.record.expiry.is_zero()
                && self.has_vhost(&stored)
        };
        let posted = Vec::from_iter(will.take_if(follows_inbox));
        stored.record.will.take_if(|_| !posted.is_empty());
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

    fn has_vhost(&self, stored: &Stored) -> bool {
        let catalog = self.sessions.cluster.catalog();
        let found = catalog.vhosts().get(&stored.record.vhost);
        found.is_some_and(|found| found.id == stored.key.vhost)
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
        let (true, Ok(client)) = (self.has_vhost(stored), client) else {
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
