//! Commits a proposal, and holds its answer back until the database and every serving node have the change.

use std::sync::Arc;

use futures_util::future::join_all;
use postern_catalog::{Command, NodeId, ProposalId, Refusal};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::leases::{Leases, WATCH_INTERVAL};
use super::membership::Membership;
use crate::peer::{Peers, Proposed, Request, Response};
use crate::progress::Progress;
use crate::raft::Group;
use crate::waiting::PROPOSAL_TIMEOUT;

pub struct Commits {
    pub group: Group,
    pub peers: Arc<Peers>,
    pub progress: Arc<Progress>,
    pub leases: Arc<Leases>,
    pub membership: Arc<Membership>,
}

impl Commits {
    pub async fn commit(&self, id: ProposalId, command: Command) -> Option<Proposed> {
        self.group.leading_term()?;
        let proposed = |result, index| Proposed {
            result,
            index,
            settled: self.progress.settled(),
        };
        if let Command::RemoveNode(node) = command
            && self.group.lists(node)
            && !self.membership.has_majority_without(node).await
        {
            return Some(proposed(Err(Refusal::NoMajorityWithout(node)), 0));
        }
        if let Command::NodeUp { node, .. } = command {
            self.leases.table()?.note_serving(node);
        }
        let committing = async {
            let entry = Command::Once(id, Box::new(command));
            let written = self.group.raft.client_write(entry).await.ok()?;
            if written.data.is_ok() {
                self.settle().await?;
            }
            Some(proposed(written.data, written.log_id.index))
        };
        timeout(PROPOSAL_TIMEOUT, committing).await.ok()?
    }

    /// Waits until all that is applied here is in the database, and applied on every node that holds a lease.
    async fn settle(&self) -> Option<()> {
        let (index, next_id) = {
            let applied = self.group.replica.read();
            (applied.index(), applied.catalog.next_id())
        };
        let expiries: Vec<_> = {
            let table = self.leases.table()?;
            let members = self.group.members().into_keys();
            let others = members.filter(|node| *node != self.group.node);
            others.map(|node| (node, table.expiry(node))).collect()
        };
        let applied = expiries
            .into_iter()
            .filter(|(_, expiry)| *expiry > Instant::now())
            .map(|(node, expiry)| timeout_at(expiry, self.until_applied(node, index)));
        let copied = self.progress.until_copied(&self.group.replica);
        tokio::join!(copied, join_all(applied));
        self.progress.note_settled(next_id);
        Some(())
    }

    async fn until_applied(&self, node: NodeId, index: u64) {
        let ask = || self.peers.ask(node, Request::AwaitApplied(index));
        while !matches!(ask().await, Response::Done) {
            sleep(WATCH_INTERVAL).await;
        }
    }
}
