//! Holds vhosts and users to their limits on connections and channels, which count over the whole cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use postern_catalog::{Limit, Limited, Refusal};
use postern_cluster::Cluster;
use tokio::time::timeout;

use crate::engine::{Links, Question};

/// A node that takes longer counts as having none.
const PATIENCE: Duration = Duration::from_secs(1);

/// Whose, and of what.
pub type SeatKind = (Limited, Limit);

pub struct Seats {
    cluster: Cluster,
    links: Arc<Links>,
    /// On this node, whether or not there is a limit now.
    taken: Mutex<BTreeMap<SeatKind, u64>>,
    /// Clients ask one at a time, or each of a crowd would count all the others, and all be refused.
    turn: tokio::sync::Mutex<()>,
}

/// One connection's or channel's. It is free again once this is dropped.
pub struct Seat {
    seats: Arc<Seats>,
    kinds: Vec<SeatKind>,
}

impl Seats {
    pub fn new(cluster: Cluster, links: Arc<Links>) -> Self {
        Self {
            cluster,
            links,
            taken: Mutex::default(),
            turn: Default::default(),
        }
    }

    /// Ready at once if none of `kinds` has a limit. The seat counts while the other nodes are asked, so two
    /// nodes never both give the last one away.
    pub async fn take(self: Arc<Self>, kinds: Vec<SeatKind>) -> Result<Seat, Refusal> {
        let limit_of = |(limited, limit): &SeatKind| self.cluster.catalog().limit(limited, *limit);
        let limits: Vec<_> = kinds.iter().map(limit_of).collect();
        if limits.iter().all(Option::is_none) {
            return Ok(self.occupy(kinds));
        }
        let _turn = self.turn.lock().await;
        let seat = self.occupy(kinds.clone());
        let of_nodes = self.count_on_each_node(&kinds).await;
        for (index, ((limited, limit), most)) in kinds.into_iter().zip(limits).enumerate() {
            let taken: u64 = of_nodes.iter().filter_map(|counts| counts.get(index)).sum();
            if let Some(most) = most.filter(|most| taken > *most) {
                return Err(Refusal::LimitReached(limited, limit, most));
            }
        }
        Ok(seat)
    }

    pub fn answer_peer(&self, kinds: &[SeatKind]) -> Bytes {
        rmp_serde::to_vec(&self.count(kinds))
            .unwrap_or_default()
            .into()
    }

    /// The AMQP channels that are open on this node.
    pub fn channels(&self) -> u64 {
        let taken = self.taken.lock();
        taken
            .iter()
            .filter(|((_, limit), _)| *limit == Limit::Channels)
            .map(|(_, count)| count)
            .sum()
    }

    fn occupy(self: &Arc<Self>, kinds: Vec<SeatKind>) -> Seat {
        let mut taken = self.taken.lock();
        for kind in &kinds {
            *taken.entry(kind.clone()).or_default() += 1;
        }
        Seat {
            seats: self.clone(),
            kinds,
        }
    }

    fn count(&self, kinds: &[SeatKind]) -> Vec<u64> {
        let taken = self.taken.lock();
        kinds
            .iter()
            .map(|kind| taken.get(kind).copied().unwrap_or(0))
            .collect()
    }

    async fn count_on_each_node(&self, kinds: &[SeatKind]) -> Vec<Vec<u64>> {
        let nodes: Vec<_> = self.cluster.catalog().nodes().keys().copied().collect();
        let count = async |node| {
            if node == self.cluster.node() {
                return Some(self.count(kinds));
            }
            let answer = timeout(
                PATIENCE,
                self.links.inquire(node, Question::Seats(kinds.to_vec())),
            )
            .await;
            rmp_serde::from_slice(&answer.ok()??).ok()
        };
        join_all(nodes.into_iter().map(count))
            .await
            .into_iter()
            .flatten()
            .collect()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.seats.taken.lock();
        for kind in self.kinds.drain(..) {
            if let Some(count) = taken.remove(&kind).filter(|count| *count > 1) {
                taken.insert(kind, count - 1);
            }
        }
    }
}
