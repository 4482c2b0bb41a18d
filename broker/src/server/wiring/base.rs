//! Joins the cluster.

use std::net::Ipv6Addr;
use std::sync::Arc;

use postern_cluster::{CatalogCopy, Cluster, Config, IncomingLink};
use postern_memory::Memory;
use postern_seams::{Clock, Random};
use postern_store::Store;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::surroundings::Surroundings;
use crate::engine::{Arbiters, Metrics};
use crate::server::ServeError;
use crate::server::settings::Settings;

/// What the engine stands on.
pub struct Base {
    pub cluster: Cluster,
    pub store: Store,
    pub arbiters: Arc<Arbiters>,
    pub memory: Arc<Memory>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub random: Random,
    pub stopping: CancellationToken,
}

impl Base {
    pub async fn start(
        settings: &Settings,
        outside: Surroundings<impl CatalogCopy>,
        metrics: Metrics,
        client_ports: [u16; 2],
        links: Sender<IncomingLink>,
    ) -> Result<Self, ServeError> {
        let host = &settings.advertised_host;
        let [native_address, http_address] =
            client_ports.map(|port| match host.parse::<Ipv6Addr>() {
                Ok(_) => format!("[{host}]:{port}"),
                Err(_) => format!("{host}:{port}"),
            });
        let secret = settings.cluster_secret.as_ref();
        let config = Config {
            node: settings.node_id,
            run_id: outside.run_id,
            release: outside.release,
            data_dir: settings.data_dir.clone(),
            peers: settings.peers.clone(),
            peer_addr: settings.peer_addr,
            secret: secret.map_or("", |secret| secret.expose()).to_owned(),
            transport: outside.transport,
            thread: outside.thread.clone(),
            storage: outside.storage,
            quota: settings.quota(),
            native_address,
            http_address,
            snapshot_interval: settings.raft_snapshot_interval,
            random: outside.random.clone(),
        };
        let memory = Memory::new(settings.message_memory, settings.incoming_memory);
        Ok(Self {
            cluster: Cluster::start(config, outside.catalog_copy, links).await?,
            store: outside.store,
            arbiters: Arc::new(
                outside
                    .thread
                    .map_or_else(Arbiters::one_per_core, Arbiters::only),
            ),
            memory: Arc::new(memory),
            metrics: Arc::new(metrics),
            clock: outside.clock,
            random: outside.random,
            stopping: CancellationToken::new(),
        })
    }
}
