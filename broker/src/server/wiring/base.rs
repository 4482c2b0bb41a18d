//! Opens the store and joins the cluster.

use std::net::Ipv6Addr;
use std::sync::Arc;

use postern_cluster::{Cluster, Config, IncomingLink, PeerTls, TcpTransport};
use postern_memory::Memory;
use postern_seams::{Clock, Random};
use postern_store::{CommitMetrics, Store, StoreOptions};
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use crate::engine::Metrics;
use crate::server::ServeError;
use crate::server::settings::Settings;

/// What the engine stands on.
pub struct Base {
    pub cluster: Cluster,
    pub store: Arc<Store>,
    pub memory: Arc<Memory>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub random: Random,
    pub stopping: CancellationToken,
}

impl Base {
    pub async fn start(
        settings: &Settings,
        url: &str,
        client_ports: [u16; 2],
        tls: Option<PeerTls>,
        links: Sender<IncomingLink>,
    ) -> Result<Self, ServeError> {
        let clock = Clock::system();
        let random = Random::system();
        let run_id = random.draw::<u64>() >> 1;
        let metrics = Arc::new(Metrics::new()?);
        let commits = CommitMetrics {
            seconds: metrics.commit_duration.clone(),
            new_messages: metrics.commit_batch.clone(),
        };
        let options = StoreOptions {
            url,
            deadline: settings.database_timeout,
            max_sessions: settings.max_database_sessions,
            allows_publication: settings.allow_all_tables_publication,
            clock: clock.clone(),
            random: random.clone(),
        };
        let store = Arc::new(Store::open(options, run_id, commits).await?);
        let host = &settings.advertised_host;
        let [native_address, http_address] =
            client_ports.map(|port| match host.parse::<Ipv6Addr>() {
                Ok(_) => format!("[{host}]:{port}"),
                Err(_) => format!("{host}:{port}"),
            });
        let secret = settings.cluster_secret.as_ref();
        let config = Config {
            node: settings.node_id,
            run_id,
            data_dir: settings.data_dir.clone(),
            peers: settings.peers.clone(),
            peer_addr: settings.peer_addr,
            secret: secret.map_or("", |secret| secret.expose()).to_owned(),
            transport: Arc::new(TcpTransport(tls)),
            runtime: None,
            quota: settings.quota(),
            native_address,
            http_address,
            snapshot_interval: settings.raft_snapshot_interval,
            random: random.clone(),
        };
        let memory = Memory::new(settings.message_memory, settings.incoming_memory);
        Ok(Self {
            cluster: Cluster::start(config, store.catalog.clone(), links).await?,
            store,
            memory: Arc::new(memory),
            metrics,
            clock,
            random,
            stopping: CancellationToken::new(),
        })
    }
}
