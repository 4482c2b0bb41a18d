//! The leader's record of the nodes' requests for leases. It starts empty in each term.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use postern_catalog::NodeId;
use tokio::time::Instant;

use crate::lease::LEASE;
use crate::raft::Group;

/// How often the leader looks at the other nodes.
pub const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// Longer than the nodes differ in noticing an outage that strikes them all.
const DATABASE_GRACE: Duration = Duration::from_secs(3);
/// Longer than a node takes to ask a new leader for a lease.
const NEW_LEADER_GRACE: Duration = Duration::from_millis(400);

pub struct Leases {
    group: Group,
    /// The last other leader, and when this node last heard from it.
    last_leader: Mutex<Option<(NodeId, Instant)>>,
    table: Mutex<Option<LeaseTable>>,
}

impl Leases {
    pub fn new(group: Group) -> Arc<Self> {
        Arc::new(Self {
            group,
            last_leader: Mutex::default(),
            table: Mutex::default(),
        })
    }

    pub fn note_leader(&self, node: NodeId) {
        *self.last_leader.lock() = Some((node, Instant::now()));
    }

    /// `None` unless this node leads.
    pub fn table(&self) -> Option<MappedMutexGuard<'_, LeaseTable>> {
        let term = self.group.leading_term()?;
        let mut table = self.table.lock();
        table.take_if(|table| table.term != term);
        let empty = || LeaseTable {
            term,
            since: Instant::now(),
            predecessor: self.last_leader.lock().take(),
            asked: HashMap::new(),
            serving: HashMap::new(),
            database: HashMap::new(),
        };
        Some(MutexGuard::map(table, |table| {
            table.get_or_insert_with(empty)
        }))
    }

    pub fn start_afresh(&self) {
        *self.table.lock() = None;
    }
}

pub struct LeaseTable {
    term: u64,
    /// Any lease from an earlier leader was asked for before this.
    since: Instant,
    /// The last leader, and when this node last heard from it, until it asks for a lease.
    predecessor: Option<(NodeId, Instant)>,
    asked: HashMap<NodeId, Instant>,
    /// When each node last asked while it held a lease. One that hears no answers asks in vain.
    serving: HashMap<NodeId, Instant>,
    /// Whether each node can reach the database, and since when it has said so.
    database: HashMap<NodeId, (bool, Instant)>,
}

impl LeaseTable {
    /// Notes a request for a lease.
    pub fn note(&mut self, node: NodeId, holds_one: bool, has_database: bool) {
        let now = Instant::now();
        self.predecessor.take_if(|(last, _)| *last == node);
        self.asked.insert(node, now);
        if holds_one {
            self.serving.insert(node, now);
        }
        if self.has_database(node) != Some(has_database) {
            self.database.insert(node, (has_database, now));
        }
    }

    pub fn note_serving(&mut self, node: NodeId) {
        self.serving.insert(node, Instant::now());
    }

    pub fn reset_silence(&mut self, nodes: impl Iterator<Item = NodeId>) {
        self.serving = nodes.map(|node| (node, Instant::now())).collect();
    }

    pub fn expiry(&self, node: NodeId) -> Instant {
        *self.asked.get(&node).unwrap_or(&self.since) + LEASE
    }

    pub fn has_expired(&self, node: NodeId) -> bool {
        self.expiry(node) < Instant::now()
    }

    /// How long ago the node last showed that it holds a lease.
    pub fn silence(&self, node: NodeId) -> Duration {
        self.serving.get(&node).unwrap_or(&self.since).elapsed()
    }

    /// The silence of the last leader began before this one was elected.
    pub fn is_silent(&self, node: NodeId) -> bool {
        let led_and_fell_silent = |(last, heard): (NodeId, Instant)| {
            last == node && heard.elapsed() > LEASE && self.since.elapsed() > NEW_LEADER_GRACE
        };
        self.silence(node) > LEASE || self.predecessor.is_some_and(led_and_fell_silent)
    }

    pub fn has_database(&self, node: NodeId) -> Option<bool> {
        self.database.get(&node).map(|(has, _)| *has)
    }

    /// Whether it has long lacked the database, while another node has long had it.
    pub fn is_cut_off(&self, node: NodeId) -> bool {
        let mut all = self.database.keys();
        self.has_long_said(node, false) && all.any(|other| self.has_long_said(*other, true))
    }

    fn has_long_said(&self, node: NodeId, has_database: bool) -> bool {
        self.database.get(&node).is_some_and(|(has, since)| {
            self.silence(node) < LEASE && *has == has_database && since.elapsed() > DATABASE_GRACE
        })
    }
}
