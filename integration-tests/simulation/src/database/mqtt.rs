//! The statements on MQTT's sessions and retained messages.

use async_trait::async_trait;
use postern_catalog::Id;
use postern_protocol::{Message, Timestamp};
use postern_store::{
    MQTT_PAGE, MqttStore, RetainedTopic, SessionKey, SessionRow, SessionWrite, TopicRange,
};

use super::driver::{Driver, Result};
use super::server::Lock;
use super::tables::{MqttSessionRow, Tables};

fn has_expired(message: &Message, now: Timestamp) -> bool {
    message.fixed_expiry().is_some_and(|end| end <= now)
}

fn save(tables: &mut Tables, write: SessionWrite, now: Timestamp) -> bool {
    let stored = tables
        .mqtt_sessions
        .get(&write.key)
        .map(|stored| &stored.row);
    let version = stored.map(|row| row.version);
    if version != write.expected {
        return version == Some(write.version);
    }
    match write.change {
        None => _ = tables.mqtt_sessions.remove(&write.key),
        Some(change) => {
            let record = change
                .record
                .or(stored.map(|row| row.record.clone()))
                .expect("a new row has a record");
            let row = SessionRow {
                version: write.version,
                record,
                handshakes: change.handshakes,
            };
            tables.mqtt_sessions.insert(
                write.key.clone(),
                MqttSessionRow {
                    row,
                    holder_run: change.holder_run,
                    due_at: change.due_at,
                },
            );
        }
    }
    for (topic, message) in write.retained {
        match message.body().is_empty() {
            true => tables.mqtt_retained.remove(&(write.key.vhost, topic)),
            false => tables
                .mqtt_retained
                .insert((write.key.vhost, topic), message),
        };
    }
    write
        .posted
        .1
        .iter()
        .for_each(|message| tables.post(message, now));
    true
}

#[async_trait]
impl MqttStore for Driver {
    async fn session(&self, key: SessionKey) -> Result<Option<SessionRow>> {
        self.read(move |tables, _| Some(tables.mqtt_sessions.get(&key)?.row.clone()))
            .await
    }

    async fn save(&self, write: SessionWrite) -> Result<bool> {
        self.write(Lock::None, |tables, now| save(tables, write, now))
            .await
    }

    async fn due_sessions(&self, now: Timestamp) -> Result<Vec<SessionKey>> {
        self.read(move |tables, _| {
            let all = tables.mqtt_sessions.iter();
            let mut due = Vec::from_iter(all.filter_map(|(key, stored)| {
                Some((stored.due_at.filter(|time| *time <= now)?, key))
            }));
            due.sort();
            due.into_iter()
                .take(MQTT_PAGE)
                .map(|(_, key)| key.clone())
                .collect()
        })
        .await
    }

    async fn abandoned_sessions(
        &self,
        live_runs: Vec<u64>,
        after: Option<SessionKey>,
    ) -> Result<Vec<SessionKey>> {
        self.read(move |tables, _| {
            let later = tables
                .mqtt_sessions
                .iter()
                .filter(|(key, _)| Some(*key) > after.as_ref());
            let abandoned = later.filter(|(_, stored)| {
                stored
                    .holder_run
                    .is_some_and(|run| !live_runs.contains(&run))
            });
            abandoned
                .take(MQTT_PAGE)
                .map(|(key, _)| key.clone())
                .collect()
        })
        .await
    }

    async fn retained_topics(
        &self,
        vhost: Id,
        range: TopicRange,
        now: Timestamp,
    ) -> Result<Vec<RetainedTopic>> {
        self.read(move |tables, _| {
            let all = tables.mqtt_retained.iter();
            let found = all.filter(|((id, topic), message)| {
                *id == vhost
                    && range.contains(&topic.clone().into_bytes())
                    && !has_expired(message, now)
            });
            let listed = found.map(|((_, topic), message)| RetainedTopic {
                topic: topic.clone(),
                message_id: message.id(),
                size: message.size(),
            });
            listed.take(MQTT_PAGE).collect()
        })
        .await
    }

    async fn retained_messages(&self, vhost: Id, topics: Vec<String>) -> Result<Vec<Message>> {
        self.read(move |tables, _| {
            let found = tables
                .mqtt_retained
                .iter()
                .filter(|((id, topic), _)| *id == vhost && topics.contains(topic));
            found.map(|(_, message)| message.clone()).collect()
        })
        .await
    }

    async fn forget_expired(&self, now: Timestamp) -> Result<bool> {
        let forget = move |tables: &mut Tables, _| {
            tables
                .mqtt_retained
                .retain(|_, message| !has_expired(message, now))
        };
        self.write(Lock::None, forget).await.map(|()| false)
    }

    async fn forget_deleted_vhosts(&self, live: Vec<Id>, next_id: Id) -> Result<bool> {
        let forget = move |tables: &mut Tables, _| {
            let stays = |vhost: &Id| live.contains(vhost) || *vhost >= next_id;
            tables.mqtt_sessions.retain(|key, _| stays(&key.vhost));
            tables.mqtt_retained.retain(|(vhost, _), _| stays(vhost));
        };
        self.write(Lock::None, forget).await.map(|()| false)
    }
}
