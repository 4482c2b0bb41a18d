//! A connection's consumers: one on its session's queue, and one for each shared subscription.

use std::collections::BTreeMap;
use std::time::Duration;

use postern_protocol::mqtt::Failure;
use postern_protocol::mqtt::topic::{Filter, session_queue};
use postern_queue::{ConsumerNumber, Objection, Terms};
use tokio::time::Instant;

use super::errors::failure;
use super::sessions::{MqttSessions, Stored};
use super::steps::Awaited;
use super::terms::LARGEST_WINDOW;
use crate::session::{Acks, Consumer, Session, SessionError};

/// Small, so that the members of a group take turns.
const SHARED_PREFETCH: u16 = 32;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// The filter of a shared subscription, or `None` for the session's own queue.
pub type Source = Option<String>;

#[derive(Default)]
pub struct Consumers {
    /// In order. Most have one, for which a tree would take room for eleven.
    sources: Vec<(ConsumerNumber, Source)>,
    /// When they are to be brought in line with the subscriptions.
    pub due_at: Option<Instant>,
}

impl Consumers {
    /// `None` for one that has been given up.
    pub fn source_of(&self, consumer: ConsumerNumber) -> Option<&Source> {
        let found = self
            .sources
            .binary_search_by_key(&consumer, |(number, _)| *number);
        Some(&self.sources[found.ok()?].1)
    }

    pub fn follow_subscriptions(
        &mut self,
        all: &MqttSessions,
        stored: &Stored,
        window: u16,
        session: &mut Session<Awaited>,
    ) -> Result<(), Failure> {
        if self.due_at.take_if(|due| *due <= Instant::now()).is_none() {
            return Ok(());
        }
        let shared = stored
            .record
            .subscriptions
            .keys()
            .filter_map(|text| Some((Some(text.clone()), Filter::of(text).shared_queue()?)));
        let own = all
            .queue_of(stored)
            .map(|_| (None, session_queue(&stored.key.client_id)));
        let mut missing = BTreeMap::from_iter(shared.chain(own));
        // One whose queue has been deleted is told so by the session.
        for (number, _) in self.sources.extract_if(.., |(_, source)| {
            missing.remove(source).is_none() && source.is_some()
        }) {
            _ = session.cancel(number, |_| Awaited::Nothing);
        }
        for (source, queue) in missing {
            let terms = match source {
                Some(_) => Terms {
                    prefetch: window.min(SHARED_PREFETCH).into(),
                    ..Terms::default()
                },
                // So it gets nothing until the session's last connection has given back what it held.
                None => Terms {
                    prefetch: LARGEST_WINDOW.into(),
                    exclusive: true,
                    ..Terms::default()
                },
            };
            let note = |consumer: Consumer| {
                self.sources.push((consumer.number, source));
                Awaited::Consuming(consumer.number)
            };
            session
                .consume(&queue, terms, Acks::ByClient, false, note)
                .map_err(failure)?;
        }
        Ok(())
    }

    pub fn note_refusal(
        &mut self,
        consumer: ConsumerNumber,
        error: SessionError,
    ) -> Result<(), Failure> {
        let SessionError::Queue {
            objection: Objection::ExclusiveUse,
            ..
        } = error
        else {
            return Err(failure(error));
        };
        self.sources.retain(|(number, _)| *number != consumer);
        self.due_at = Some(Instant::now() + RETRY_PAUSE);
        Ok(())
    }
}
