//! A queue that has had an owner before does nothing until its consumers on living nodes have come back, and have
//! said what they hold. Otherwise it would give those messages to others, or let them expire.

use std::collections::BTreeSet;
use std::time::Duration;

use postern_queue::CallerId;
use tokio::time::sleep;

use super::host::{Event, Host};

/// Before the nodes are asked again, since a session that is awaited may have ended.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct RollCall {
    /// `None` until all nodes have answered.
    expected: Option<BTreeSet<CallerId>>,
    resumed: BTreeSet<CallerId>,
    pause: Duration,
}

impl RollCall {
    pub fn begin(host: &mut impl Host) -> Self {
        ask(None, host);
        Self {
            expected: None,
            resumed: BTreeSet::new(),
            pause: FIRST_PAUSE,
        }
    }

    pub fn note_resumed(&mut self, caller: CallerId) {
        self.resumed.insert(caller);
    }

    pub fn note_answer(&mut self, expected: Option<BTreeSet<CallerId>>, host: &mut impl Host) {
        self.expected = expected.or(self.expected.take());
        if !self.is_complete() {
            ask(Some(self.pause), host);
            self.pause = LONGEST_PAUSE.min(2 * self.pause);
        }
    }

    pub fn is_complete(&self) -> bool {
        self.expected
            .as_ref()
            .is_some_and(|all| all.is_subset(&self.resumed))
    }
}

fn ask(pause: Option<Duration>, host: &mut impl Host) {
    let owned = host.owned().clone();
    host.spawn(async move {
        if let Some(pause) = pause {
            sleep(pause).await;
        }
        Event::RollCalled(owned.resources.consuming.on_all_nodes(owned.queue.id).await)
    });
}
