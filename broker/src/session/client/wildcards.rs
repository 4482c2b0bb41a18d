//! Watches topics, and polls all that match a wildcard.

use std::time::Duration;

use postern_catalog::Queue;
use postern_protocol::http::{Topic, TopicPattern};
use tokio::time::{Instant, timeout_at};

use super::Client;
use crate::engine::{Reader, Sighting, Watched};
use crate::session::auth::Access;
use crate::session::error::SessionError;
use crate::session::poller::{PollTerms, Polled};

const MAX_POLLED_TOPICS: usize = 1000;
/// A message that comes back after a failure is no arrival, and is found only by asking every topic again.
const ROUND_INTERVAL: Duration = Duration::from_secs(2);

impl Client {
    /// The caller checks the permission for each arrival.
    pub async fn watch(&self, pattern: &TopicPattern) -> Result<Reader, SessionError> {
        let watched = Watched {
            vhost: self.vhost.to_string(),
            pattern: pattern.clone(),
        };
        Ok(self.sessions.feeds.watch(watched).await?)
    }

    /// Takes from one of the topics that match, and that it may read. `None` if nothing comes.
    pub async fn poll_matching(
        &mut self,
        pattern: &TopicPattern,
        terms: PollTerms,
        wants_receipts: bool,
    ) -> Result<Option<(Topic, Polled)>, SessionError> {
        let give_up_at = Instant::now() + terms.patience;
        let stopping = self.sessions.poller.stopping.clone();
        let mut arrivals = match terms.patience.is_zero() {
            true => None,
            false => Some(self.watch(pattern).await?),
        };
        let at_once = PollTerms {
            patience: Duration::ZERO,
            ..terms
        };
        let mut next_round = Instant::now();
        let mut topics = Vec::new();
        loop {
            if next_round <= Instant::now() {
                topics = self.topics_to_poll(pattern)?;
                next_round = Instant::now() + ROUND_INTERVAL;
            }
            for topic in topics.drain(..) {
                match self.poll(&topic, at_once, wants_receipts).await {
                    Ok(polled) if !polled.is_empty() => return Ok(Some((topic, polled))),
                    Ok(_) | Err(SessionError::NoQueue(_) | SessionError::Queue { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            let Some(arrivals) = arrivals.as_mut().filter(|_| Instant::now() < give_up_at) else {
                return Ok(None);
            };
            let waiting = timeout_at(give_up_at.min(next_round), arrivals.next());
            match stopping.run_until_cancelled(waiting).await {
                None => return Ok(None),
                Some(Ok(Sighting::Arrival(id, _))) => {
                    let queue = self
                        .sessions
                        .cluster
                        .catalog()
                        .queue(id)
                        .map(|it| it.queue.clone());
                    topics.extend(queue.and_then(|queue| self.as_topic_to_poll(&queue)));
                }
                Some(Ok(Sighting::Gap)) => next_round = Instant::now(),
                Some(Err(_)) => {}
            }
        }
    }

    /// They start at a random one, so that a busy topic does not starve those after it.
    fn topics_to_poll(&mut self, pattern: &TopicPattern) -> Result<Vec<Topic>, SessionError> {
        self.rights()?;
        let start = pattern.split('*').next().unwrap_or_default().to_owned();
        let catalog = self.sessions.cluster.catalog();
        let names = catalog.vhosts().get(&*self.vhost).into_iter();
        let matching = names
            .flat_map(|vhost| vhost.queues.range::<String, _>(&start..))
            .take_while(|(name, _)| name.starts_with(&start))
            .filter_map(|(_, id)| Some(&catalog.queue(*id)?.queue))
            .filter(|queue| pattern.matches(&queue.name));
        let matching = Vec::from_iter(matching.take(MAX_POLLED_TOPICS + 1).cloned());
        drop(catalog);
        if matching.len() > MAX_POLLED_TOPICS {
            return Err(SessionError::TooManyTopics(MAX_POLLED_TOPICS));
        }
        let mut topics = Vec::from_iter(matching.iter().filter_map(|it| self.as_topic_to_poll(it)));
        let first = self.sessions.random.draw::<u32>() as usize % topics.len().max(1);
        topics.rotate_left(first);
        Ok(topics)
    }

    fn as_topic_to_poll(&mut self, queue: &Queue) -> Option<Topic> {
        let is_others = queue.options.exclusive || queue.webhook.is_some();
        if is_others || queue.options.is_stream() {
            return None;
        }
        self.check(Access::Read, &queue.name).ok()?;
        queue.name.clone().try_into().ok()
    }
}
