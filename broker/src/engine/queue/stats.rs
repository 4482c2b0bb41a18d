//! What the registry knows of a queue without asking its actor.

use postern_queue::{Levels, Totals};

use super::memo::Memo;

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueStats {
    /// False while the queue is being loaded, when `levels` are the last known.
    pub is_serving: bool,
    pub levels: Levels,
    pub totals: Totals,
    pub(super) memo: Memo,
}
