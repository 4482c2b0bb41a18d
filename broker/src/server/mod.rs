//! A node's life, from its settings to a clean stop.

mod definitions;
pub mod embedded;
mod error;
mod listeners;
pub mod lock_file;
pub mod logging;

pub mod private_database;
pub mod settings;
pub mod signals;
mod stopping;
#[cfg(test)]
mod tests;
pub mod tls;
mod wiring;

use std::fs::DirBuilder;
use std::net::Ipv4Addr;
use std::os::unix::fs::DirBuilderExt;
use std::pin::pin;
use std::sync::Arc;

use actix_web::web;
use definitions::DefinitionFiles;
pub use error::ServeError;
use listeners::{Listeners, serve_http};
use postern_store::ReleaseManifest;
use private_database::PrivateDatabase;
use settings::{Listener, Settings, reachable};
use stopping::{stop, until_ended};
use tls::Tls;
use tokio::net::TcpListener;
use wiring::Parts;

use crate::frontends::amqp::Amqp;
use crate::frontends::connection::Entrance;
use crate::frontends::management::{LoginSecrets, ManagementResources, OperatorFile};
use crate::frontends::monitoring::{self, Probed};
use crate::frontends::mqtt::Mqtt;
use crate::frontends::native::Native;
use crate::frontends::stomp::Stomp;

/// Serves until `stop_requested`, or until the node cannot go on.
pub async fn run(
    settings: Settings,
    manifest: ReleaseManifest,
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
    let definitions = DefinitionFiles::read(settings.load_definitions.as_deref())?;
    let peer_tls = tls.between_peers(settings.tls_ca_file.as_deref())?;
    let Listeners {
        native,
        amqp,
        mqtt,
        stomp,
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
            let parts = Parts::start(&settings, manifest, &url, client_ports, peer_tls).await?;
            definitions
                .import(&parts.frontends.management)
                .await
                .map(|()| parts)
        };
        let mut parts = tokio::select! {
            () = &mut stop_requested => return Ok(()),
            started = starting => started?,
        };
        let frontends = &parts.frontends;
        serve_management(&settings, frontends.management.clone(), management, &tls)?;
        let http =
            crate::frontends::http::serve(frontends.http.clone(), http, tls.on(Listener::Http))?;
        probed.get_or_init(|| frontends.monitored.clone());
        let address = native.local_addr()?;
        let local_mode = settings.is_local_mode();
        tracing::info!(node = settings.node_id, native = %address, amqp = %amqp.local_addr()?, local_mode, "serving");
        let entrance = |listener| {
            let tls = tls.clone();
            Entrance {
                expects_proxy_header: settings.proxy_protocol.contains(&listener),
                tls: Box::new(move || tls.acceptor(listener)),
            }
        };
        tokio::select! {
            () = frontends.acceptor.listen::<Native>(&frontends.native, TcpListener::from_std(native)?, entrance(Listener::Native)) => {}
            () = frontends.acceptor.listen::<Amqp>(&frontends.amqp, TcpListener::from_std(amqp)?, entrance(Listener::Amqp)) => {}
            () = frontends.acceptor.listen_if_on::<Mqtt>(&frontends.mqtt, mqtt.map(TcpListener::from_std).transpose()?, entrance(Listener::Mqtt)) => {}
            () = frontends.acceptor.listen_if_on::<Stomp>(&frontends.stomp, stomp.map(TcpListener::from_std).transpose()?, entrance(Listener::Stomp)) => {}
            () = tls.keep_current() => {}
            () = &mut stop_requested => {}
            ended = until_ended(&parts.base.cluster, &mut parts.duties) => ended?,
        }
        stop(&parts, async { http.stop(true).await }).await;
        Ok(())
    };
    let outcome = serving.await;
    if let Some(database) = private_database {
        database.stop().await;
    }
    outcome
}

fn serve_management(
    settings: &Settings,
    resources: ManagementResources,
    listener: std::net::TcpListener,
    tls: &Tls,
) -> Result<(), ServeError> {
    let expiry = tls.expiry.clone();
    let tls = tls.on(Listener::Management);
    let path = &settings.data_dir;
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
    let secrets = Arc::new(LoginSecrets {
        operator,
        cluster_secret: settings.cluster_secret.clone(),
    });
    let listeners = local
        .map(|local| (local, None))
        .into_iter()
        .chain([(listener, tls)]);
    Ok(serve_http(listeners, move |config| {
        resources.mount(&secrets, &expiry, config)
    })?)
}
