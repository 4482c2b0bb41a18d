//! The members of the cluster, and where its queues are.

use std::collections::BTreeSet;
use std::num::NonZeroU16;

use postern_catalog::NodeId;
use postern_catalog::{Command, Outcome};
use schemars::JsonSchema;
use serde::Serialize;

use super::ClusterLimits;
use super::caller::{Administrator, Caller, Entry, Monitor};
use super::{created_if, no_content, node_name, ok};
use crate::frontends::web::{Answer, ApiError, Path, Route};
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/cluster/members", "List the members", list)
            .answers::<Vec<Member>>(200, "By id"),
        Route::put("/api/cluster/members/{id}", "Let a new node join", invite).creates(),
        Route::delete(
            "/api/cluster/members/{id}",
            "Remove a member, which stops if it runs",
            remove,
        )
        .removes(),
        Route::put(
            "/api/cluster/members/{id}/drain",
            "Move a node's queues and clients away",
            drain,
        )
        .or(204, "Begun"),
        Route::delete(
            "/api/cluster/members/{id}/drain",
            "Put a drained node back in service",
            revive,
        )
        .or(204, "Done"),
        Route::post(
            "/api/rebalance/queues",
            "Spread the queues evenly over the nodes",
            rebalance,
        )
        .or(204, "Begun"),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Member {
    id: NodeId,
    /// invited, up, left, silent, gone, or removed while Raft still lists it.
    state: &'static str,
    /// leader, voter or learner.
    role: Option<&'static str>,
    peer_address: Option<String>,
    drained: bool,
    /// Others can reach the database, and it cannot.
    lacks_database: bool,
    queues: usize,
    /// Those of its queues that are on their way to another node.
    queues_leaving: usize,
}

async fn list(Monitor(caller): Monitor) -> Answer {
    let cluster = &caller.cluster;
    let (in_raft, leader, catalog) = (
        cluster.raft_members(),
        cluster.raft_status().leader,
        cluster.catalog(),
    );
    let member = |&id: &NodeId| {
        let (node, raft) = (catalog.nodes().get(&id), in_raft.get(&id));
        let owned = || catalog.queues().filter(|placed| placed.owner == id);
        let following = raft.map(|raft| if raft.is_voter { "voter" } else { "learner" });
        Member {
            id,
            state: node.map_or("removed", |node| node.state.name()),
            role: if leader == Some(id) {
                Some("leader")
            } else {
                following
            },
            peer_address: raft.map(|raft| raft.address.clone()),
            drained: node.is_some_and(|node| node.is_drained),
            lacks_database: node.is_some_and(|node| node.lacks_database),
            queues: owned().count(),
            queues_leaving: owned().filter(|placed| placed.next_owner.is_some()).count(),
        }
    };
    ok(Vec::from_iter(
        BTreeSet::from_iter(catalog.nodes().keys().chain(in_raft.keys()))
            .into_iter()
            .map(member),
    ))
}

fn entry<'a>(action: &'a str, object: &'a str) -> Entry<'a> {
    (action, "", object, String::new())
}

async fn invite(
    Administrator(caller): Administrator,
    limits: Arc<ClusterLimits>,
    Path(id): Path<NonZeroU16>,
) -> Answer {
    if !limits.has_peers {
        return Err(ApiError::bad(
            "this node has no peers; restart it with `peers` and `cluster_secret` first",
        ));
    }
    let id = id.get().into();
    created_if(
        caller
            .change(entry("node.join", &node_name(id)), Command::InviteNode(id))
            .await?
            == Outcome::Changed,
    )
}

async fn remove(Administrator(caller): Administrator, Path(id): Path<NodeId>) -> Answer {
    if id == caller.cluster.node() {
        return Err(ApiError::bad("a node cannot remove itself; ask another"));
    }
    caller
        .remove(
            "node",
            entry("node.remove", &node_name(id)),
            Command::RemoveNode(id),
        )
        .await
}

async fn drain(Administrator(caller): Administrator, Path(id): Path<NodeId>) -> Answer {
    act(
        &caller,
        entry("node.drain", &node_name(id)),
        Command::SetDrained(id, true),
    )
    .await
}

async fn revive(Administrator(caller): Administrator, Path(id): Path<NodeId>) -> Answer {
    act(
        &caller,
        entry("node.revive", &node_name(id)),
        Command::SetDrained(id, false),
    )
    .await
}

async fn rebalance(Administrator(caller): Administrator) -> Answer {
    act(&caller, entry("queues.rebalance", ""), Command::Rebalance).await
}

async fn act(caller: &Caller, entry: Entry<'_>, command: Command) -> Answer {
    caller.change(entry, command).await.and(no_content())
}
