//! Copies the retained messages that a filter matches into a session's queue. They are then delivered as any others.

use std::collections::BTreeSet;

use postern_catalog::{Id, Queue};
use postern_protocol::MessageId;
use postern_protocol::mqtt::message::retained_copy;
use postern_protocol::mqtt::topic::Filter;
use postern_store::{MQTT_PAGE, RetainedTopic, TopicRange};

use super::sessions::MqttSessions;
use crate::session::{Client, SessionError};

const BATCH_BYTES: usize = 1 << 20;
/// A topic that keeps changing needs no more: its later messages reach the queue by themselves.
const MAX_PASSES: usize = 3;

pub struct RetainedCopier<'a> {
    pub all: &'a MqttSessions,
    pub client: &'a mut Client,
    pub vhost: Id,
    pub queue: &'a Queue,
    pub filter: &'a str,
}

impl RetainedCopier<'_> {
    pub async fn run(mut self) -> Result<(), SessionError> {
        let filter = Filter::of(self.filter);
        let start = filter.fixed_start().as_bytes();
        // UTF-8 has no byte 0xff, and a topic no byte 0.
        let mut rest = start.to_vec()
            ..[
                start,
                if filter.has_wildcard() {
                    b"\xff"
                } else {
                    b"\0"
                },
            ]
            .concat();
        loop {
            let page = self.topics(rest.clone()).await?;
            let Some(last) = page.get(MQTT_PAGE - 1) else {
                return self.copy_page(page, rest).await;
            };
            let next = [last.topic.as_bytes(), b"\0"].concat();
            let start = std::mem::replace(&mut rest.start, next.clone());
            self.copy_page(page, start..next).await?;
        }
    }

    /// A newer message may reach the queue before the copy does. So it looks again, and the newest comes last.
    async fn copy_page(
        &mut self,
        mut page: Vec<RetainedTopic>,
        range: TopicRange,
    ) -> Result<(), SessionError> {
        let mut copied = BTreeSet::new();
        for _ in 0..MAX_PASSES {
            page.retain(|each| {
                Filter::of(self.filter).matches(&each.topic) && !copied.contains(&each.message_id)
            });
            if page.is_empty() {
                break;
            }
            let mut bytes = 0;
            let fits = |last: &RetainedTopic, next: &RetainedTopic| {
                bytes += last.size;
                let fits = bytes + next.size <= BATCH_BYTES;
                bytes *= usize::from(fits);
                fits
            };
            for batch in page.chunk_by(fits) {
                copied.extend(self.copy(batch).await?);
            }
            page = self.topics(range.clone()).await?;
        }
        Ok(())
    }

    /// Returns the ids of the messages that it has read. A full queue counts those that it refuses.
    async fn copy(&mut self, batch: &[RetainedTopic]) -> Result<Vec<MessageId>, SessionError> {
        let _memory = self
            .all
            .sessions
            .memory
            .transit
            .reserve(batch.iter().map(|each| 2 * each.size).sum())
            .await;
        let topics = batch.iter().map(|each| each.topic.clone()).collect();
        let messages = self.all.store.retained_messages(self.vhost, topics).await?;
        let with_copy = messages.into_iter().map(|message| {
            (
                message.id(),
                retained_copy(&message, self.client.new_message_id(), self.filter),
            )
        });
        let (ids, copies) = with_copy.unzip();
        self.client.import(self.queue, copies).await.map(|_| ids)
    }

    async fn topics(&self, range: TopicRange) -> Result<Vec<RetainedTopic>, SessionError> {
        Ok(self
            .all
            .store
            .retained_topics(self.vhost, range, self.client.now())
            .await?)
    }
}
