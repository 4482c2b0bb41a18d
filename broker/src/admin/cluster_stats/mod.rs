//! Lets any node answer for the whole cluster, by asking the others what only they know.

mod history;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use postern_catalog::{NodeId, QueueId};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

pub use history::{Figures, History, Sample};

use crate::engine::links;
use crate::frontends::connection::ConnectionReport;
use crate::server::node::Node;

/// A node that takes longer is left out.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    Summary,
    Queues,
    /// With its history.
    Queue(QueueId),
    /// All, or those with a consumer on this queue of this vhost.
    Connections(Option<(String, String)>),
    CloseConnection {
        number: u64,
        reason: String,
    },
}

/// Has its summary, and the parts that were asked for.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub summary: Summary,
    pub queues: Vec<(QueueId, Figures)>,
    pub history: Vec<Sample>,
    pub connections: Vec<ConnectionReport>,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub node: NodeId,
    pub role: String,
    pub version: String,
    pub uptime: Duration,
    pub resident_bytes: Option<u64>,
    pub has_lease: bool,
    pub is_database_up: bool,
    pub connections: usize,
    /// Those that it serves now, and their sum.
    pub queues: usize,
    pub figures: Figures,
    pub listeners: Vec<(String, std::net::SocketAddr)>,
}

/// The reports of the nodes that are up and answer, in the order of their ids.
pub async fn ask_all(node: &Arc<Node>, question: Question) -> Vec<Report> {
    let members: Vec<_> = node.cluster.catalog().nodes().keys().copied().collect();
    join_all(
        members
            .into_iter()
            .map(|member| ask(node, member, question.clone())),
    )
    .await
    .into_iter()
    .flatten()
    .collect()
}

pub async fn ask(node: &Arc<Node>, member: NodeId, question: Question) -> Option<Report> {
    if member == node.cluster.node() {
        return Some(answer(node, question).await);
    }
    let encoded = timeout(PATIENCE, links::inquire(node, member, question))
        .await
        .ok()??;
    rmp_serde::from_slice(&encoded).ok()
}

pub async fn answer_peer(node: &Node, question: Question) -> Bytes {
    rmp_serde::to_vec(&answer(node, question).await)
        .unwrap_or_default()
        .into()
}

async fn answer(node: &Node, question: Question) -> Report {
    let (mut queues, total) = node.history.figures(node);
    let summary = Summary {
        node: node.cluster.node(),
        role: node.cluster.raft_status().role.name().to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        uptime: node.started.elapsed(),
        resident_bytes: resident_bytes(),
        has_lease: node.cluster.holds_lease(),
        is_database_up: node.store.health().is_up(),
        connections: node.connections.count(),
        queues: queues.len(),
        figures: total,
        listeners: node
            .settings
            .addresses()
            .map(|(key, address)| (key.to_owned(), address))
            .into(),
    };
    let mut report = Report {
        summary,
        queues: Vec::new(),
        history: Vec::new(),
        connections: Vec::new(),
    };
    match question {
        Question::Summary => {}
        Question::Queues => report.queues = queues,
        Question::Queue(id) => {
            queues.retain(|(other, _)| *other == id);
            (report.queues, report.history) = (queues, node.history.of_queue(id));
        }
        Question::Connections(queue) => {
            report.connections = node.connections.reports().await;
            report.connections.retain(|each| {
                queue
                    .as_ref()
                    .is_none_or(|(vhost, name)| each.consumes(vhost, name))
            });
        }
        Question::CloseConnection { number, reason } => node.connections.close(number, reason),
    }
    report
}

/// Known only on Linux.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?
        .split_whitespace()
        .next()?;
    kibibytes
        .parse::<u64>()
        .ok()
        .map(|kibibytes| kibibytes << 10)
}
