//! How a node without a log finds its cluster, or learns that it is to found one.

use std::sync::Arc;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::copy::patiently;
use crate::peer::{Peers, Request, Response};
use crate::startup::{PROBE_TIMEOUT, Reminder, leaders_answer, on};
use crate::{CatalogCopy, ClusterError, Identity, NodeId, PeerError};

/// What a data directory says about its node.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Member {
    pub node: NodeId,
    pub identity: Identity,
    pub is_founder: bool,
}

/// Decides what a node without a log does. Until then it answers no Raft call.
pub async fn enrol(
    runtime: &Handle,
    peers: &Arc<Peers>,
    copy: &impl CatalogCopy,
) -> Result<Member, ClusterError> {
    let node = peers.node;
    let mut reminder = Reminder::new();
    loop {
        let identities = on(runtime, identify_others(peers.clone())).await?;
        let running = identities
            .iter()
            .find_map(|(id, answer)| Some((*id, (*answer.as_ref().ok()?)?)));
        let unreachable = identities
            .iter()
            .find_map(|(id, answer)| Some((id, answer.as_ref().err()?)));
        let waiting_for = match (running, unreachable) {
            (Some((peer, identity)), _) => {
                let stored = patiently(copy, async |copy| copy.status().await).await?;
                if stored.is_none_or(|stored| stored.identity != identity) {
                    return Err(ClusterError::PeerOnOtherDatabase(peer));
                }
                if on(runtime, ask_for_eviction(peers.clone())).await? {
                    return Ok(Member {
                        node,
                        identity,
                        is_founder: false,
                    });
                }
                "waiting for the leader to take this empty node in. If a majority of the nodes have lost their \
                 data_dir, stop all and empty the rest too: they will start again from the database"
                    .to_owned()
            }
            (None, Some((peer, error))) => {
                format!("waiting for every founding node; node {peer}: {error}")
            }
            (None, None) if peers.others().all(|other| other > node) => {
                let identity =
                    patiently(copy, async |copy| copy.found(rand::random()).await).await?;
                return Ok(Member {
                    node,
                    identity,
                    is_founder: true,
                });
            }
            (None, None) => {
                "waiting for the node with the lowest id to found the cluster".to_owned()
            }
        };
        reminder.pause(&waiting_for).await;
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
    join_all(
        peers
            .others()
            .map(async |node| (node, identify(node).await)),
    )
    .await
}

async fn ask_for_eviction(peers: Arc<Peers>) -> bool {
    let ask = async |node| {
        peers
            .call(node, Request::Evict)
            .await
            .unwrap_or(Response::Declined)
    };
    matches!(
        leaders_answer(peers.others().map(ask)).await,
        Response::Done
    )
}
