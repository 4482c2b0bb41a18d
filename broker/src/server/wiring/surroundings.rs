//! All that a node takes from outside itself. A simulation puts its own in the place of each.

use std::sync::Arc;

use postern_catalog::{Release, RunId};
use postern_cluster::{Storage, Transport};
use postern_seams::{Clock, Random, Thread};
use postern_store::Store;

pub struct Surroundings<C> {
    pub run_id: RunId,
    pub release: Release,
    pub clock: Clock,
    pub random: Random,
    pub store: Store,
    pub catalog_copy: Arc<C>,
    pub transport: Arc<dyn Transport>,
    /// What keeps the Raft log. `None` is a file in `data_dir`.
    pub storage: Option<Arc<dyn Storage>>,
    /// Where everything runs. `None` starts a thread for Raft, and one for each core.
    pub thread: Option<Thread>,
}
