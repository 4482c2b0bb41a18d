//! The members of the cluster, their level, and where its queues are.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::sync::Arc;

use postern_catalog::{Catalog, Command, Level, NodeId, Outcome, Quota};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::{created_if, no_content, node_name};
use super::caller::{Administrator, Caller, Monitor};
use crate::admin::Entry;
use crate::frontends::web::{Answer, ApiError, Path, Query, Route, ok};

/// What the node's settings say of how the cluster may grow.
pub struct ClusterLimits {
    pub quota: Quota,
    pub has_peers: bool,
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/cluster/members", list)
            .summary("List the cluster's members")
            .answers::<Vec<Member>>(200, "By id"),
        Route::put("/api/cluster/members/{id}", invite)
            .creates("Allow a new node to join the cluster"),
        Route::delete("/api/cluster/members/{id}", remove)
            .removes("Remove a node from the cluster, which stops the node if it is running"),
        Route::put("/api/cluster/members/{id}/drain", drain)
            .summary("Drain a node: hand over its queues and close its client connections")
            .or(204, "Begun"),
        Route::delete("/api/cluster/members/{id}/drain", revive)
            .summary("Put a drained node back in service")
            .or(204, "Done"),
        Route::get("/api/cluster/level", show_level)
            .summary("Show the cluster level, and whether it can be raised")
            .answers::<ClusterLevel>(200, "The level"),
        Route::post("/api/cluster/level/raise", raise_level)
            .summary("Finish an upgrade: turn on the new version's formats, which cannot be undone")
            .answers::<ClusterLevel>(200, "The level afterwards")
            .or(409, "A member is not running, or has not been upgraded"),
        Route::post("/api/rebalance/queues", rebalance)
            .summary("Spread the queues evenly over the nodes")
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
    /// The version of Postern that it runs, or last ran.
    version: Option<String>,
    /// The highest cluster level that this version supports.
    highest_level: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct ClusterLevel {
    level: u32,
    /// The highest level that any member supports.
    highest_level: u32,
    /// Why the level cannot be raised to that yet.
    obstacle: Option<String>,
}

impl ClusterLevel {
    fn of(catalog: &Catalog) -> Self {
        let (level, highest) = (catalog.level(), catalog.highest_level());
        let obstacle = catalog.check_members_support(highest).err();
        Self {
            level: level.0,
            highest_level: highest.0,
            obstacle: obstacle
                .filter(|_| highest > level)
                .map(|refusal| refusal.to_string()),
        }
    }
}

async fn list(caller: Monitor) -> Answer {
    let cluster = &caller.cluster;
    let in_raft = cluster.raft_members();
    let leader = cluster.raft_status().leader;
    let catalog = cluster.catalog();
    let member = |&id: &NodeId| {
        let node = catalog.nodes().get(&id);
        let raft = in_raft.get(&id);
        let release = node.and_then(|node| node.release.as_ref());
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
            version: release.map(|release| release.version.clone()),
            highest_level: release.map(|release| release.highest_level.0),
        }
    };
    let ids = BTreeSet::from_iter(catalog.nodes().keys().chain(in_raft.keys()));
    ok(Vec::from_iter(ids.into_iter().map(member)))
}

async fn invite(
    caller: Administrator,
    limits: Arc<ClusterLimits>,
    Path(id): Path<NonZeroU16>,
) -> Answer {
    if !limits.has_peers {
        return Err(ApiError::bad(
            "this node has no peers; restart it with `peers` and `cluster_secret` first",
        ));
    }
    let id = id.get().into();
    let name = node_name(id);
    let entry = Entry::new("node.join", "", &name);
    created_if(caller.change(entry, Command::InviteNode(id)).await? == Outcome::Changed)
}

async fn remove(caller: Administrator, Path(id): Path<NodeId>) -> Answer {
    if id == caller.cluster.node() {
        return Err(ApiError::bad("a node cannot remove itself; ask another"));
    }
    let name = node_name(id);
    let entry = Entry::new("node.remove", "", &name);
    caller.remove("node", entry, Command::RemoveNode(id)).await
}

async fn drain(caller: Administrator, Path(id): Path<NodeId>) -> Answer {
    let command = Command::SetDrained(id, true);
    act(&caller, "node.drain", &node_name(id), command).await
}

async fn revive(caller: Administrator, Path(id): Path<NodeId>) -> Answer {
    let command = Command::SetDrained(id, false);
    act(&caller, "node.revive", &node_name(id), command).await
}

async fn show_level(caller: Monitor) -> Answer {
    ok(ClusterLevel::of(&caller.cluster.catalog()))
}

#[derive(Deserialize, JsonSchema)]
struct WantedLevel {
    /// By default, the highest that any member supports.
    level: Option<u32>,
}

async fn raise_level(caller: Administrator, Query(wanted): Query<WantedLevel>) -> Answer {
    let level = wanted
        .level
        .map_or_else(|| caller.cluster.catalog().highest_level(), Level);
    let name = level.to_string();
    let entry = Entry::new("cluster.raise_level", "", &name);
    caller.change(entry, Command::RaiseLevel(level)).await?;
    ok(ClusterLevel::of(&caller.cluster.catalog()))
}

async fn rebalance(caller: Administrator) -> Answer {
    act(&caller, "queues.rebalance", "", Command::Rebalance).await
}

async fn act(caller: &Caller, action: &str, object: &str, command: Command) -> Answer {
    let entry = Entry::new(action, "", object);
    caller.change(entry, command).await.and(no_content())
}
