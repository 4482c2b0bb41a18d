//! Lets any node answer for the whole cluster, by asking the others what only they know.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use postern_catalog::{NodeId, NodeState, QueueId};
use postern_cluster::{Cluster, FrameEncoding};
use postern_store::Health;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::{Figures, History, Sample};
use crate::admin::{CallRecord, CallRecords};
use crate::engine::{Links, Question, Unroutable, UnroutableFigures};
use crate::session::{ConnectionReport, Connections, Seats};

/// By then every node has taken its own samples.
const GATHERING_DELAY: Duration = Duration::from_millis(500);
/// A node that takes longer is left out.
const PATIENCE: Duration = Duration::from_secs(2);

/// Has its summary, and the parts that were asked for.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub summary: Summary,
    pub queues: Vec<(QueueId, Figures)>,
    pub history: Vec<Sample>,
    pub connections: Vec<ConnectionReport>,
    pub webhooks: Vec<(QueueId, CallRecord)>,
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
    /// Those that it serves now among those that the question is about, and their sum.
    pub queues: usize,
    pub figures: Figures,
    pub listeners: Vec<(String, std::net::SocketAddr)>,
    /// By vhost.
    pub unroutable: Vec<(String, UnroutableFigures)>,
}

pub struct ClusterStats {
    pub cluster: Cluster,
    pub links: Arc<Links>,
    pub history: History,
    pub connections: Arc<Connections>,
    pub seats: Arc<Seats>,
    pub unroutable: Arc<Unroutable>,
    pub webhook_calls: Arc<CallRecords>,
    pub database: Arc<dyn Health>,
    pub started: Instant,
    pub listeners: Vec<(String, std::net::SocketAddr)>,
}

impl ClusterStats {
    pub async fn sample_for_ever(&self) {
        let mut sampled = Instant::now();
        loop {
            let time = self.history.sample_queues().await;
            let elapsed = std::mem::replace(&mut sampled, Instant::now()).elapsed();
            self.unroutable
                .sample(&self.cluster.catalog(), elapsed.max(GATHERING_DELAY));
            sleep(GATHERING_DELAY).await;
            let reports = self.ask_all(Question::Summary).await;
            let total = reports.iter().map(|report| report.summary.figures).sum();
            self.history.add_cluster_sample(time, total);
        }
    }

    /// The reports of the nodes that are up and answer, in the order of their ids.
    pub async fn ask_all(&self, question: Question) -> Vec<Report> {
        let members: Vec<_> = self.cluster.catalog().nodes().keys().copied().collect();
        let asked = members.iter().map(|id| self.ask(*id, question.clone()));
        join_all(asked).await.into_iter().flatten().collect()
    }

    /// The nodes that may have clients, and that are missing from these reports.
    pub fn silent_among(&self, reports: &[Report]) -> Vec<NodeId> {
        let catalog = self.cluster.catalog();
        let may_serve = catalog
            .nodes()
            .iter()
            .filter(|(_, node)| !matches!(node.state, NodeState::Invited | NodeState::Left));
        may_serve
            .map(|(id, _)| *id)
            .filter(|id| reports.iter().all(|report| report.summary.node != *id))
            .collect()
    }

    pub async fn ask(&self, member: NodeId, question: Question) -> Option<Report> {
        if member == self.cluster.node() {
            return Some(self.answer(question).await);
        }
        let encoded = timeout(PATIENCE, self.links.inquire(member, question)).await;
        rmp_serde::from_slice(&encoded.ok()??).ok()
    }

    pub async fn answer_peer(&self, question: Question, encoding: FrameEncoding) -> Bytes {
        if let Question::Seats(kinds) = &question {
            return self.seats.answer_peer(kinds);
        }
        let report = self.answer(question).await;
        let mut encoded = Vec::new();
        // Nothing in a report can fail to encode.
        _ = encoding.write(&mut encoded, &report);
        encoded.into()
    }

    async fn answer(&self, question: Question) -> Report {
        let (queues, total) = match question {
            Question::Summary | Question::Queues | Question::Webhooks => self.history.figures(None),
            Question::Queue(id) => self.history.figures(Some(id)),
            _ => Default::default(),
        };
        let summary = Summary {
            node: self.cluster.node(),
            role: self.cluster.raft_status().role.name().to_owned(),
            version: self.cluster.version().to_owned(),
            uptime: self.started.elapsed(),
            resident_bytes: resident_bytes(),
            has_lease: self.cluster.holds_lease(),
            is_database_up: self.database.is_up(),
            connections: self.connections.count(),
            queues: queues.len(),
            figures: total,
            listeners: self.listeners.clone(),
            unroutable: self.unroutable.by_vhost(),
        };
        let mut report = Report {
            summary,
            queues: Vec::new(),
            history: Vec::new(),
            connections: Vec::new(),
            webhooks: Vec::new(),
        };
        match question {
            Question::Summary | Question::Seats(_) => {}
            Question::Queues => report.queues = queues,
            Question::Webhooks => {
                report.queues = queues;
                report.webhooks = self.webhook_calls.lock().clone().into_iter().collect();
            }
            Question::Queue(id) => {
                report.queues = queues;
                report.history = self.history.of_queue(id);
            }
            Question::Connections(queue) => {
                report.connections = self.connections.reports(None).await;
                if let Some((vhost, name)) = &queue {
                    report.connections.retain(|each| each.consumes(vhost, name));
                }
            }
            Question::Holders(sought) => {
                report.connections = self.connections.reports(Some(sought.into())).await;
                report.connections.retain(|each| {
                    each.client
                        .channels
                        .iter()
                        .any(|channel| !channel.held.is_empty())
                });
            }
            Question::CloseConnection { number, reason } => self.connections.close(number, reason),
            Question::CloseConnectionsOf { user, reason } => {
                for each in self.connections.reports(None).await {
                    if each.client.user == user {
                        self.connections.close(each.number, reason.clone());
                    }
                }
            }
        }
        report
    }
}

/// Known only on Linux.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
