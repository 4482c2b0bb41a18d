use std::ops::{Index, IndexMut};

use crate::{Metrics, Node, Postgres, wait_for, wait_until};

/// Indexed by node id, from 1.
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub postgres: Postgres,
}

impl Cluster {
    pub fn start(size: usize) -> Self {
        Self::start_with(size, &[])
    }

    pub fn start_with(size: usize, settings: &[(&str, &str)]) -> Self {
        let mut cluster = Self::new(size);
        settings
            .iter()
            .for_each(|(key, value)| cluster.set(key, value));
        cluster.start_all();
        cluster
    }

    /// Only the database is started.
    pub fn new(size: usize) -> Self {
        let mut cluster = Self {
            nodes: (1..=size).map(Node::new).collect(),
            postgres: Postgres::start(),
        };
        cluster.set("database_url", &cluster.postgres.url());
        if size > 1 {
            let peers: Vec<_> = cluster
                .nodes
                .iter()
                .map(|node| format!("{}={}", node.id, node.settings["peer_addr"]))
                .collect();
            cluster.set("peers", &peers.join(","));
            cluster.set(
                "cluster_secret",
                "what the nodes of a test prove to each other",
            );
        }
        cluster
    }

    /// Returns the id of a further node, which is not started. Only its own `peers` lists it.
    pub fn add_node(&mut self) -> usize {
        let mut node = Node::new(self.nodes.len() + 1);
        let first = &self.nodes[0].settings;
        ["database_url", "cluster_secret"]
            .into_iter()
            .for_each(|key| node.set(key, &first[key]));
        node.set(
            "peers",
            &format!(
                "{},{}={}",
                first["peers"], node.id, node.settings["peer_addr"]
            ),
        );
        self.nodes.push(node);
        self.nodes.len()
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.nodes.iter_mut().for_each(|node| node.set(key, value));
    }

    pub fn start_all(&mut self) {
        self.nodes.iter_mut().for_each(Node::spawn);
        self.nodes.iter_mut().for_each(Node::wait_until_ready);
    }

    pub fn kill_all(&mut self) {
        self.nodes.iter_mut().for_each(Node::kill);
    }

    /// Of all nodes together, which must all be running.
    pub fn metrics(&self) -> Metrics {
        Metrics(self.nodes.iter().map(|node| node.metrics().0).collect())
    }

    /// Waits for a series such as `messages_ready`, summed over the nodes.
    #[track_caller]
    pub fn wait_for_queue(&self, queue: &str, series: &str, expected: u64) {
        wait_until(&format!("{series} of {queue} is {expected}"), || {
            self.metrics().of_queue(queue, series) == Some(expected)
        });
    }

    pub fn leader(&self) -> usize {
        self.find("there is a leader", |metrics| {
            metrics.sum("postern_raft_role", "\"leader\"") == Some(1.0)
        })
    }

    pub fn owner_of(&self, queue: &str) -> usize {
        self.find("the queue has an owner", |metrics| {
            metrics.of_queue(queue, "consumers").is_some()
        })
    }

    /// The ids of the nodes other than `id`.
    pub fn others<const N: usize>(&self, id: usize) -> [usize; N] {
        (1..=self.nodes.len())
            .filter(|other| *other != id)
            .collect::<Vec<_>>()
            .try_into()
            .unwrap()
    }

    fn find(&self, what: &str, shows: impl Fn(Metrics) -> bool) -> usize {
        wait_for(what, || {
            self.nodes
                .iter()
                .find(|node| node.probe("readyz") == Some(200) && shows(node.metrics()))
        })
        .id
    }
}

impl Index<usize> for Cluster {
    type Output = Node;

    fn index(&self, id: usize) -> &Node {
        &self.nodes[id - 1]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, id: usize) -> &mut Node {
        &mut self.nodes[id - 1]
    }
}
