//! How a node without a log finds its cluster, or learns that it is to found one.

use std::sync::Arc;

use futures_util::future::join_all;
use postern_catalog::{CatalogCopy, CopyStatus, Identity, NodeId};
use postern_seams::{Random, Thread};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::copy::judge_status;
use crate::error::ClusterError;
use crate::peer::{PeerError, Peers, Request, Response, first_answer};
use crate::waiting::{PROBE_TIMEOUT, Retry, run_on, wait_for_database};

/// What a data directory says about its node. It is stored by field name.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Member {
    pub node: NodeId,
    pub identity: Identity,
    pub is_founder: bool,
}

/// Decides what a node without a log does. Until then it answers no Raft call.
pub async fn discover(
    thread: &Thread,
    peers: &Arc<Peers>,
    copy: &impl CatalogCopy,
    random: &Random,
) -> Result<Member, ClusterError> {
    let node = peers.node();
    let member = |identity, is_founder| Member {
        node,
        identity,
        is_founder,
    };
    let mut retry = Retry::new();
    loop {
        let identities = run_on(thread, identify_others(peers.clone())).await?;
        let running = identities
            .iter()
            .find_map(|(id, answer)| Some((*id, (*answer.as_ref().ok()?)?)));
        let unreachable = identities
            .iter()
            .find_map(|(id, answer)| Some((id, answer.as_ref().err()?)));
        let waiting_for = match (running, unreachable) {
            (Some((peer, identity)), _) => {
                let check = |stored: Option<CopyStatus>| {
                    let same = stored.filter(|stored| stored.identity == identity);
                    same.ok_or(ClusterError::PeerOnOtherDatabase(peer))
                };
                wait_for_database(copy, async |copy| judge_status(copy, check).await).await??;
                if run_on(thread, ask_for_eviction(peers.clone())).await? {
                    return Ok(member(identity, false));
                }
                "this node has no Raft state, and is waiting for the leader to add it to the cluster. \
                 If a majority of the nodes have lost their data_dir, stop all nodes and empty the \
                 others' data_dir too: the cluster will start again from the database"
                    .to_owned()
            }
            (None, Some((peer, error))) => {
                format!("waiting for every founding node; node {peer}: {error}")
            }
            (None, None) if peers.others().all(|other| other > node) => {
                let identity =
                    wait_for_database(copy, async |copy| copy.found(random.draw()).await).await?;
                return Ok(member(identity, true));
            }
            (None, None) => {
                "waiting for the node with the lowest id to found the cluster".to_owned()
            }
        };
        retry.pause(&waiting_for).await;
    }
}

async fn identify_others(peers: Arc<Peers>) -> Vec<(NodeId, Result<Option<Identity>, PeerError>)> {
    let identify =
        async |node| match timeout(PROBE_TIMEOUT, peers.call(node, Request::Identify)).await?? {
            Response::Identity(identity, members) => {
                peers.learn(members);
                Ok(identity)
            }
            _ => Err(PeerError::Declined),
        };
    let answer_of = async |node| (node, identify(node).await);
    join_all(peers.others().map(answer_of)).await
}

/// Asks everyone, since only the leader will answer and a new node does not know which that is.
async fn ask_for_eviction(peers: Arc<Peers>) -> bool {
    let calls = peers.others().map(|node| peers.ask(node, Request::Evict));
    matches!(first_answer(calls).await, Response::Done)
}
