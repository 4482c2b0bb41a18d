//! A whole node within another program, with no socket, file or thread of its own. The simulation runs these.

use std::net::SocketAddr;
use std::sync::Arc;

use actix_web::web::ServiceConfig;
use postern_cluster::{CatalogCopy, Cluster};

pub use super::error::ServeError;
use super::settings::{Secret, Settings, SettingsArgs, SettingsError, Sources, variable_name};
use super::stopping::{stop, until_ended};
use super::wiring::Parts;
pub use super::wiring::Surroundings;
use crate::engine::Metrics;
use crate::frontends::amqp::Amqp;
pub use crate::frontends::connection::ByteStream;
use crate::frontends::connection::{Acceptor, Addresses, Listened};
use crate::frontends::management::{LoginSecrets, OperatorFile};
use crate::frontends::mqtt::Mqtt;
use crate::frontends::native::Native;

/// The defaults, and these keys. The process's environment is not read.
pub fn settings(keys: &[(&str, String)]) -> Result<Settings, SettingsError> {
    let variable = |(key, text): &(&str, String)| (variable_name(key).into(), text.into());
    Settings::from_sources(&Sources::gather(
        &SettingsArgs::default(),
        keys.iter().map(variable),
    )?)
}

pub struct Node(Parts);

impl Node {
    /// Returns once the node has joined its cluster. Call it within a `LocalSet`.
    pub async fn start(
        settings: &Settings,
        outside: Surroundings<impl CatalogCopy>,
    ) -> Result<Self, ServeError> {
        let ports = [settings.native_addr.port(), settings.http_addr.port()];
        Ok(Self(
            Parts::start_in(outside, settings, Metrics::new()?, ports).await?,
        ))
    }

    pub fn cluster(&self) -> &Cluster {
        &self.0.base.cluster
    }

    pub fn serve_native(&self, settings: &Settings, stream: impl ByteStream + Send) {
        let frontends = &self.0.frontends;
        serve::<Native>(
            &frontends.acceptor,
            &frontends.native,
            settings.native_addr,
            stream,
        );
    }

    pub fn serve_amqp(&self, settings: &Settings, stream: impl ByteStream + Send) {
        let frontends = &self.0.frontends;
        serve::<Amqp>(
            &frontends.acceptor,
            &frontends.amqp,
            settings.amqp_addr,
            stream,
        );
    }

    pub fn serve_mqtt(&self, local: SocketAddr, stream: impl ByteStream + Send) {
        let frontends = &self.0.frontends;
        serve::<Mqtt>(&frontends.acceptor, &frontends.mqtt, local, stream);
    }

    pub fn mount_http(&self, config: &mut ServiceConfig) {
        self.0.frontends.http.mount(config);
    }

    pub fn mount_management(&self, settings: &Settings, config: &mut ServiceConfig) {
        let operator = OperatorFile {
            address: settings.management_addr,
            token: Secret::random().expose().to_owned(),
        };
        let secrets = LoginSecrets {
            operator,
            cluster_secret: settings.cluster_secret.clone(),
        };
        self.0
            .frontends
            .management
            .mount(&Arc::new(secrets), &Arc::default(), config);
    }

    /// Returns when the node cannot go on, or has been removed from its cluster.
    pub async fn ended(&mut self) -> Result<(), ServeError> {
        until_ended(&self.0.base.cluster, &mut self.0.duties).await
    }

    /// As at a SIGTERM.
    pub async fn stop(&self) {
        stop(&self.0, async {}).await;
    }
}

fn serve<P: Listened>(
    acceptor: &Acceptor,
    resources: &Arc<P::Resources>,
    local: SocketAddr,
    stream: impl ByteStream + Send,
) {
    let addresses = Addresses { peer: local, local };
    acceptor.serve::<P, _>(resources.clone(), addresses, async { Ok(stream) });
}
