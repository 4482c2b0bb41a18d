//! Three nodes, a primary and its synchronous standby, with a proxy on every path between them.

use std::collections::BTreeMap;

use crate::{Cluster, Direction, Postgres, Proxy, wait_until};

pub const NODES: [usize; 3] = [1, 2, 3];
/// No superuser, as in production.
pub const ROLE: &str = "broker";

pub struct World {
    /// Its `postgres` is the primary.
    pub cluster: Cluster,
    pub standby: Postgres,
    /// By the node that dials, and the one that it dials.
    pub peer_paths: BTreeMap<(usize, usize), Proxy>,
    /// A node's paths to both servers.
    pub database_paths: BTreeMap<usize, [Proxy; 2]>,
}

impl World {
    pub fn start() -> Self {
        let (mut cluster, mut standby) = (Cluster::new(NODES.len()), Postgres::empty());
        cluster.postgres.sql(&format!(
            "CREATE ROLE {ROLE} LOGIN; GRANT CREATE ON DATABASE postgres TO {ROLE};
             ALTER SYSTEM SET wal_keep_size = '256MB'; ALTER SYSTEM SET wal_retrieve_retry_interval = '100ms';
             ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()"
        ));
        standby.follow(&cluster.postgres);
        let peer_port =
            |id: usize| cluster[id].settings["peer_addr"].rsplit(':').next().unwrap().parse().unwrap();
        let pairs = NODES.into_iter().flat_map(|from| NODES.map(|to| (from, to)));
        let peer_paths: BTreeMap<_, _> =
            pairs.map(|(from, to)| ((from, to), Proxy::to(peer_port(to)))).collect();
        let database_paths =
            BTreeMap::from(NODES.map(|id| (id, [cluster.postgres.port, standby.port].map(Proxy::to))));
        for id in NODES {
            cluster[id].set(
                "peers",
                &NODES.map(|to| format!("{to}=127.0.0.1:{}", peer_paths[&(id, to)].port)).join(","),
            );
            cluster[id].set("database_url", &url_of(database_paths[&id].each_ref().map(|proxy| proxy.port)));
        }
        cluster.start_all();
        Self { cluster, standby, peer_paths, database_paths }
    }

    /// For applications, with no proxy.
    pub fn database_url(&self) -> String {
        url_of([self.cluster.postgres.port, self.standby.port]) + "?target_session_attrs=read-write"
    }

    /// Whatever `from` sends to `to`, on connections that either has opened.
    pub fn hold_between(&self, from: usize, to: usize) {
        self.peer_paths[&(from, to)].hold(Direction::Requests);
        self.peer_paths[&(to, from)].hold(Direction::Replies);
    }

    /// The connections that others open to it, but not its own.
    pub fn hold_calls_to(&self, node: usize) {
        NODES.into_iter().for_each(|from| hold_both_ways(&self.peer_paths[&(from, node)]));
    }

    pub fn hold_database_of(&self, node: usize) {
        self.database_paths[&node].iter().for_each(hold_both_ways);
    }

    pub fn heal_partitions(&self) {
        self.peer_paths.values().chain(self.database_paths.values().flatten()).for_each(Proxy::release);
    }

    /// The new primary commits nothing until the old one has become its standby.
    pub fn fail_over(&mut self) {
        self.cluster.postgres.crash();
        self.standby.sql("SELECT pg_promote()");
        std::mem::swap(&mut self.cluster.postgres, &mut self.standby);
        self.standby.follow(&self.cluster.postgres);
    }

    pub fn wait_until_whole(&mut self) {
        self.cluster.nodes.iter_mut().for_each(|node| node.wait_until_ready());
        wait_until("the standby keeps up", || self.cluster.postgres.has_synchronous_standby());
    }
}

fn hold_both_ways(proxy: &Proxy) {
    proxy.hold(Direction::Requests);
    proxy.hold(Direction::Replies);
}

fn url_of([first, second]: [u16; 2]) -> String {
    format!("postgres://{ROLE}@127.0.0.1:{first},127.0.0.1:{second}/postgres")
}
