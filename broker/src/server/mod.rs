//! A node's life, from its settings to a clean stop.

mod error;
mod listeners;
pub mod lock_file;
pub mod logging;
pub mod node;
pub mod private_database;
pub mod settings;
pub mod signals;
pub mod tls;

use std::fs::DirBuilder;
use std::net::Ipv4Addr;
use std::os::unix::fs::DirBuilderExt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::web;
use futures_util::future::join;
use postern_catalog::Command;
use postern_cluster::{Cluster, ClusterError, Config, PeerTls};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use error::ServeError;
use listeners::{Listeners, serve_http};

use crate::engine::metrics::Metrics;
use crate::frontends::amqp::Amqp;
use crate::frontends::connection::accept_clients;
use crate::frontends::management::{self, Management, OperatorFile};
use crate::frontends::monitoring::{self, Probed};
use crate::frontends::native::Native;
use crate::server::node::Node;
use crate::server::private_database::PrivateDatabase;
use crate::server::settings::{Listener, Settings, reachable};
use crate::server::tls::Tls;
use postern_store::{CommitMetrics, Store, StoreOptions};

const CONNECTIONS_PATIENCE: Duration = Duration::from_secs(10);
const QUEUES_PATIENCE: Duration = Duration::from_secs(5);
const LEAVING_PATIENCE: Duration = Duration::from_secs(3);
const MAX_WAITING_LINKS: usize = 16;

/// Serves until `stop_requested`, or until the node cannot go on.
pub async fn run(
    settings: Settings,
    stop_requested: impl Future<Output = ()>,
) -> Result<(), ServeError> {
    let mut stop_requested = pin!(stop_requested);
    let path = &settings.data_dir;
    let unusable = |cause| ServeError::DataDir {
        path: path.clone(),
        cause,
    };
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(unusable)?;
    let tls = Tls::load(&settings)?;
    let peer_tls = tls.between_peers(settings.tls_ca_file.as_deref())?;
    let Listeners {
        native,
        amqp,
        http,
        management,
        metrics,
    } = Listeners::bind(&settings)?;
    let probed = web::Data::new(Probed::new());
    let shared = probed.clone();
    serve_http([(metrics, tls.on(Listener::Metrics))], move |config| {
        monitoring::routes(config.app_data(shared.clone()))
    })?;

    let mut private_database = None;
    let serving = async {
        let starting = async {
            let url = match &settings.database_url {
                Some(url) => url.expose().to_owned(),
                None => private_database
                    .insert(PrivateDatabase::start(path).await?)
                    .url(),
            };
            let client_ports = [native.local_addr()?.port(), http.local_addr()?.port()];
            start_node(settings.clone(), &url, client_ports, peer_tls).await
        };
        let (node, mut duties) = tokio::select! {
            () = &mut stop_requested => return Ok(()),
            started = starting => started?,
        };
        serve_management(&node, management, &tls)?;
        let http = crate::frontends::http::serve(&node, http, tls.on(Listener::Http))?;
        probed.get_or_init(|| node.clone());
        let (address, local_mode) = (native.local_addr()?, settings.is_local_mode());
        tracing::info!(node = settings.node_id, native = %address, amqp = %amqp.local_addr()?, local_mode, "serving");
        tokio::select! {
            () = accept_clients::<Native>(&node, TcpListener::from_std(native)?, tls.acceptor(Listener::Native)) => {}
            () = accept_clients::<Amqp>(&node, TcpListener::from_std(amqp)?, tls.acceptor(Listener::Amqp)) => {}
            () = &mut stop_requested => {}
            failure = node.cluster.failure() => match failure {
                ClusterError::NotAMember(_) => tracing::info!("this node has been removed from its cluster"),
                failure => return Err(failure.into()),
            },
            _ = duties.join_next() => return Err(ServeError::Duty),
        }
        stop(&node, http).await;
        Ok(())
    };
    let outcome = serving.await;
    if let Some(database) = private_database {
        database.stop().await;
    }
    outcome
}

fn serve_management(
    node: &Arc<Node>,
    listener: std::net::TcpListener,
    tls: &Tls,
) -> Result<(), ServeError> {
    let (tls, path) = (tls.on(Listener::Management), &node.settings.data_dir);
    // The certificate need not name loopback, so commands with `--data-dir` get a port of their own there.
    let local = tls
        .as_ref()
        .map(|_| std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .transpose()?;
    let address = reachable(local.as_ref().unwrap_or(&listener).local_addr()?);
    let operator = OperatorFile::create(path, address).map_err(|cause| ServeError::DataDir {
        path: path.clone(),
        cause,
    })?;
    let shared = web::Data::new(Management::new(node.clone(), operator));
    let listeners = local
        .map(|local| (local, None))
        .into_iter()
        .chain([(listener, tls)]);
    Ok(serve_http(listeners, move |config| {
        management::mount(&shared, config)
    })?)
}

/// Returns the node once it has joined its cluster, and its duties, which end when they are dropped.
/// The ports are native and HTTP.
pub(crate) async fn start_node(
    settings: Settings,
    url: &str,
    client_ports: [u16; 2],
    tls: Option<PeerTls>,
) -> Result<(Arc<Node>, JoinSet<()>), ServeError> {
    let (run_id, metrics) = (rand::random::<u64>() >> 1, Arc::new(Metrics::new()?));
    let commits = CommitMetrics {
        seconds: metrics.commit_duration.clone(),
        new_messages: metrics.commit_batch.clone(),
    };
    let options = StoreOptions {
        url,
        deadline: settings.database_timeout,
        max_sessions: settings.max_database_sessions,
        allows_publication: settings.allow_all_tables_publication,
    };
    let store = Arc::new(Store::open(options, run_id, commits).await?);
    let host = &settings.advertised_host;
    let [native_address, http_address] =
        client_ports.map(|port| match host.parse::<std::net::Ipv6Addr>() {
            Ok(_) => format!("[{host}]:{port}"),
            Err(_) => format!("{host}:{port}"),
        });
    let config = Config {
        node: settings.node_id,
        run_id,
        data_dir: settings.data_dir.clone(),
        peers: settings.peers.clone(),
        peer_addr: settings.peer_addr,
        secret: settings
            .cluster_secret
            .as_ref()
            .map(|secret| secret.expose().to_owned())
            .unwrap_or_default(),
        transport: Arc::new(postern_cluster::TcpTransport(tls)),
        runtime: None,
        quota: settings.quota(),
        native_address,
        http_address,
        snapshot_interval: settings.raft_snapshot_interval,
        random: postern_seams::Random::system(),
    };
    let (link_sender, links) = mpsc::channel(MAX_WAITING_LINKS);
    let cluster = Cluster::start(config, store.clone(), link_sender).await?;
    let node = Node::new(settings, cluster, store, metrics);
    let mut duties = JoinSet::new();
    duties.spawn_local(node.clone().do_duties(links));
    create_first_administrator(&node).await?;
    Ok((node, duties))
}

async fn create_first_administrator(node: &Node) -> Result<(), ServeError> {
    let is_wanted = !node.cluster.catalog().has_created_administrator();
    let Some(password) = node.settings.admin_password.as_ref().filter(|_| is_wanted) else {
        return Ok(());
    };
    let password_hash = node.authenticator.hash(password.expose()).await?;
    let name = node.settings.admin_user.clone();
    node.cluster
        .propose(Command::CreateFirstAdministrator {
            name,
            password_hash,
        })
        .await?;
    Ok(())
}

/// A step that runs out of time loses nothing: the other nodes then take over as they would after a crash.
async fn stop(node: &Node, http: ServerHandle) {
    tracing::info!("stopping");
    node.begin_stopping();
    node.connections
        .close_all("this node is shutting down; connect to another");
    node.cluster.begin_leaving().await;
    let finished = [
        timeout(
            CONNECTIONS_PATIENCE,
            join(node.connections.all_closed(), http.stop(true)),
        )
        .await
        .is_ok(),
        timeout(QUEUES_PATIENCE, node.queues.close_all())
            .await
            .is_ok(),
        timeout(LEAVING_PATIENCE, node.cluster.leave()).await == Ok(Ok(())),
    ];
    let [connections_closed, commits_finished, queues_handed_over] = finished;
    tracing::info!(
        connections_closed,
        commits_finished,
        queues_handed_over,
        "stopped"
    );
}
