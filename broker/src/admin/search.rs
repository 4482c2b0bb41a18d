//! Searches queues for messages, a short step at a time. The caller keeps the place, so any node can take the next
//! step, and a search ends when nobody asks for one.

use std::collections::BTreeMap;
use std::time::Duration;

use postern_catalog::QueueId;
use postern_protocol::filter::Matcher;
use postern_queue::{Listed, Location, SurveyRequest};
use tokio::time::{Instant, timeout};

use super::browsing::{BATCH, total_size};
use super::{Browser, MessageState, View, Viewer};
use crate::session::SessionError;

const STEP_TIME: Duration = Duration::from_millis(500);
/// Longer than a failover takes.
const OWNER_PATIENCE: Duration = Duration::from_secs(5);

/// Where a search goes on. It takes the queues in the order of their ids, and in each the states in theirs.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub queue: QueueId,
    pub state: MessageState,
    pub after: Option<Location>,
}

pub struct Match {
    pub queue: String,
    pub state: MessageState,
    pub listed: Listed,
    pub view: View,
}

/// One step.
pub struct Search {
    matcher: Matcher,
    states: Vec<MessageState>,
    /// How many matches it keeps, and their bytes. With none, it only counts.
    limit: usize,
    bytes_left: usize,
    ends_at: Instant,
    pub found: Vec<Match>,
    pub examined: u64,
    /// How many have matched, by the queue and the reason of their last death.
    pub groups: BTreeMap<Option<(String, String)>, u64>,
    /// The queues whose owners did not answer.
    pub unsearched: Vec<String>,
}

impl Search {
    pub fn new(
        matcher: Matcher,
        states: Vec<MessageState>,
        limit: usize,
        max_bytes: usize,
    ) -> Self {
        Self {
            matcher,
            states,
            limit,
            bytes_left: max_bytes,
            ends_at: Instant::now() + STEP_TIME,
            found: Vec::new(),
            examined: 0,
            groups: BTreeMap::new(),
            unsearched: Vec::new(),
        }
    }

    /// Goes through one queue from `start` on. Returns where to go on, if the step ends before the queue does.
    pub async fn look_in(
        &mut self,
        browser: &Browser,
        viewer: &mut Viewer,
        start: Place,
    ) -> Result<Option<Place>, SessionError> {
        match self.go_through(browser, viewer, start).await {
            // A queue that is deleted meanwhile has nothing more to find.
            Err(SessionError::NoQueue(_)) => Ok(None),
            other => other,
        }
    }

    async fn go_through(
        &mut self,
        browser: &Browser,
        viewer: &mut Viewer,
        start: Place,
    ) -> Result<Option<Place>, SessionError> {
        let Ok(survey) = timeout(OWNER_PATIENCE, browser.survey(SurveyRequest::default())).await
        else {
            self.unsearched.push(browser.queue.name.clone());
            return Ok(None);
        };
        let levels = survey?.levels;
        for state in MessageState::ALL {
            if state < start.state || !self.states.contains(&state) || state.count_in(&levels) == 0
            {
                continue;
            }
            let mut place = Place {
                state,
                after: start.after.filter(|_| state == start.state),
                ..start
            };
            loop {
                let page = browser.page(state, place.after, BATCH).await?;
                if page.is_empty() {
                    break;
                }
                let _memory = browser.tools.reserve(total_size(&page))?;
                for listed in page {
                    place.after = Some(listed.location);
                    self.examine(
                        &browser.queue.name,
                        state,
                        viewer.view_listed(&listed),
                        listed,
                    );
                    if self.is_full() {
                        return Ok(Some(place));
                    }
                }
                if self.is_over() {
                    return Ok(Some(place));
                }
            }
        }
        Ok(None)
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.ends_at
    }

    fn is_full(&self) -> bool {
        self.limit > 0 && (self.found.len() >= self.limit || self.bytes_left == 0)
    }

    fn examine(&mut self, queue: &str, state: MessageState, view: View, listed: Listed) {
        self.examined += 1;
        if !self.matcher.matches(&listed.message, &view.contents) {
            return;
        }
        let death = view.contents.death.as_ref();
        *self
            .groups
            .entry(death.map(|death| (death.queue.clone(), death.reason.clone())))
            .or_default() += 1;
        if self.limit > 0 {
            self.bytes_left = self.bytes_left.saturating_sub(listed.message.size());
            self.found.push(Match {
                queue: queue.to_owned(),
                state,
                listed,
                view,
            });
        }
    }
}
