//! When the leader's process ends, or it asks for it, its followers elect another without waiting for openraft's timers.
//!
//! A follower refuses to vote for over half a second after it last heard the leader, but not once it has stood itself.
//! So all of them stand, and openraft lets the highest id win a tie.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::NodeId;
use postern_seams::Random;
use tokio::time::timeout;

use crate::peer::Peers;
use crate::raft::Group;

/// For how long at least each attempt is given, before the next. The last comes after those that have not stood have
/// stopped refusing. Then openraft's timers take over.
const ATTEMPT_MILLIS: [u64; 5] = [60, 120, 240, 240, 240];

#[derive(Clone)]
pub struct Election {
    pub group: Group,
    pub peers: Arc<Peers>,
    pub random: Random,
}

impl Election {
    pub async fn replace_dead_leaders(self) {
        let mut deaths = self.peers.deaths();
        let mut metrics = self.group.raft.server_metrics();
        // A node that only this one takes for dead may well be elected again.
        let mut replaced = None;
        loop {
            replaced.take_if(|node| !self.peers.is_dead(*node));
            let leader = metrics.borrow_and_update().current_leader;
            if let Some(dead) = leader.filter(|id| self.peers.is_dead(*id) && replaced != Some(*id))
            {
                replaced = leader;
                self.stand_in_place_of(dead).await;
                continue;
            }
            tokio::select! {
                _ = deaths.changed() => {}
                changed = metrics.changed() => if changed.is_err() { return },
            }
        }
    }

    pub async fn stand_in_place_of(&self, last: NodeId) {
        let mut metrics = self.group.raft.server_metrics();
        for least in ATTEMPT_MILLIS.map(Duration::from_millis) {
            _ = self.group.raft.trigger().elect().await;
            let elected = metrics.wait_for(|now| now.current_leader.is_some_and(|id| id != last));
            let patience = least.mul_f64(1.0 + self.random.draw::<f64>());
            if timeout(patience, elected).await.is_ok() {
                return;
            }
        }
    }
}
