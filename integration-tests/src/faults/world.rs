//! Three nodes, a primary and its synchronous standby, with a proxy on every path between them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::{Cluster, Direction, PgBouncer, Postgres, Proxy, wait_until};

pub const NODES: [usize; 3] = [1, 2, 3];
/// No superuser, as in production.
pub const ROLE: &str = "broker";
/// The role of an application that shares the database.
pub const APPLICATION_ROLE: &str = "application";
/// By default a pooler leaves a server alone for 15 s after a failed login, which would be most of each recovery.
const POOLER_SETTINGS: &str = "server_login_retry = 1";

pub struct World {
    /// Its `postgres` is the primary.
    pub cluster: Cluster,
    pub standby: Postgres,
    /// The synchronous standby during a switchover, while `standby` is still the old primary.
    pub(super) stand_in: Option<Postgres>,
    /// One for each server, if any node is pooled.
    pub poolers: Vec<PgBouncer>,
    /// By the node that dials, and the one that it dials.
    pub peer_paths: BTreeMap<(usize, usize), Proxy>,
    /// A node's paths to both servers, or to their poolers.
    pub database_paths: BTreeMap<usize, [Proxy; 2]>,
    /// The way to a server for its standby, by the server's port.
    pub(super) replication_paths: BTreeMap<u16, Proxy>,
    pub(super) condition: Arc<Condition>,
}

/// What the threads of a run need to know of the present fault.
#[derive(Default)]
pub(super) struct Condition {
    /// In the order of [`NODES`].
    pub is_paused: [AtomicBool; NODES.len()],
    /// Their backends may outlive them.
    pub ended_nodes: AtomicUsize,
}

impl World {
    pub fn start() -> Self {
        Self::start_with_pooled(&[])
    }

    /// The nodes in `pooled` reach each server through its PgBouncer, in session mode.
    pub fn start_with_pooled(pooled: &[usize]) -> Self {
        let (mut cluster, mut standby) = (Cluster::new(NODES.len()), Postgres::empty());
        cluster.postgres.sql(&format!(
            "CREATE ROLE {ROLE} LOGIN; GRANT CREATE ON DATABASE postgres TO {ROLE};
             CREATE ROLE {APPLICATION_ROLE} LOGIN;
             ALTER SYSTEM SET wal_keep_size = '256MB'; ALTER SYSTEM SET wal_retrieve_retry_interval = '100ms';
             ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()"
        ));
        let servers = [cluster.postgres.port, standby.port];
        let replication_paths = BTreeMap::from(servers.map(|port| (port, Proxy::to(port))));
        standby.follow_at(replication_paths[&cluster.postgres.port].port);

        let mut poolers = Vec::new();
        if !pooled.is_empty() {
            poolers.extend(
                servers.map(|port| PgBouncer::start_with(port, "session", POOLER_SETTINGS)),
            );
        }
        let database_paths = BTreeMap::from(NODES.map(|id| {
            let targets = if pooled.contains(&id) {
                [poolers[0].port, poolers[1].port]
            } else {
                servers
            };
            (id, targets.map(Proxy::to))
        }));

        let peer_port = |id: usize| {
            cluster[id].settings["peer_addr"]
                .rsplit(':')
                .next()
                .unwrap()
                .parse()
                .unwrap()
        };
        let pairs = NODES
            .into_iter()
            .flat_map(|from| NODES.map(|to| (from, to)));
        let peer_paths: BTreeMap<_, _> = pairs
            .map(|(from, to)| ((from, to), Proxy::to(peer_port(to))))
            .collect();
        for id in NODES {
            cluster[id].set(
                "peers",
                &NODES
                    .map(|to| format!("{to}=127.0.0.1:{}", peer_paths[&(id, to)].port))
                    .join(","),
            );
            let ports = database_paths[&id].each_ref().map(|proxy| proxy.port);
            cluster[id].set("database_url", &url_of(ROLE, ports));
        }
        cluster.start_all();
        cluster.postgres.sql(&format!(
            "GRANT USAGE ON SCHEMA postern TO {APPLICATION_ROLE};
             GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA postern TO {APPLICATION_ROLE}"
        ));
        let (stand_in, condition) = Default::default();
        Self {
            cluster,
            standby,
            stand_in,
            poolers,
            peer_paths,
            database_paths,
            replication_paths,
            condition,
        }
    }

    pub fn server_ports(&self) -> [u16; 2] {
        [self.cluster.postgres.port, self.standby.port]
    }

    /// For applications, with no proxy.
    pub fn database_url(&self) -> String {
        url_of(APPLICATION_ROLE, self.server_ports()) + "?target_session_attrs=read-write"
    }

    /// Whatever `from` sends to `to`, on connections that either has opened.
    pub fn hold_between(&self, from: usize, to: usize) {
        self.peer_paths[&(from, to)].hold(Direction::Requests);
        self.peer_paths[&(to, from)].hold(Direction::Replies);
    }

    /// The connections that others open to it, but not its own.
    pub fn hold_calls_to(&self, node: usize) {
        NODES
            .into_iter()
            .for_each(|from| hold_both_ways(&self.peer_paths[&(from, node)]));
    }

    pub fn hold_database_of(&self, node: usize) {
        self.database_paths[&node].iter().for_each(hold_both_ways);
    }

    /// Those that cut off nodes.
    pub fn heal_partitions(&self) {
        self.peer_paths
            .values()
            .chain(self.database_paths.values().flatten())
            .for_each(Proxy::release);
    }

    pub fn wait_until_whole(&mut self) {
        self.cluster
            .nodes
            .iter_mut()
            .for_each(|node| node.wait_until_ready());
        wait_until("the standby keeps up", || {
            self.cluster.postgres.has_synchronous_standby()
        });
    }
}

pub(super) fn hold_both_ways(proxy: &Proxy) {
    proxy.hold(Direction::Requests);
    proxy.hold(Direction::Replies);
}

fn url_of(role: &str, [first, second]: [u16; 2]) -> String {
    format!("postgres://{role}@127.0.0.1:{first},127.0.0.1:{second}/postgres")
}
