//! Builds a node's parts, a layer at a time from the bottom, and hands each what it uses.
//!
//! Only `server` sees these groups, so no part can reach another that it was not given.

mod admin;
mod base;
mod engine;
mod frontends;
mod oauth;
mod session;
mod surroundings;
mod webhooks;

use std::sync::Arc;

use admin::AdminParts;
use base::Base;
use engine::EngineParts;
pub use frontends::Frontends;
use postern_catalog::Command;
use postern_cluster::{CatalogCopy, IncomingLink, PeerTls, TcpTransport};
use postern_seams::{Clock, Random};
use postern_store::{CommitMetrics, PgStore, ReleaseManifest, StoreOptions};
pub use surroundings::Surroundings;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::ServeError;
use super::settings::Settings;
use crate::engine::Metrics;
use crate::frontends::mqtt;
use crate::frontends::webhooks::Webhooks;
use crate::session::{Sessions, Watchdog};

const MAX_WAITING_LINKS: usize = 16;

pub struct Parts {
    pub base: Base,
    pub engine: EngineParts,
    pub sessions: Arc<Sessions>,
    pub frontends: Frontends,
    pub webhooks: Arc<Webhooks>,
    /// The work in the background. It ends when this is dropped, and before that only by a panic.
    pub duties: JoinSet<()>,
}

impl Parts {
    /// Returns once the node has joined its cluster. The ports are native and HTTP.
    pub async fn start(
        settings: &Settings,
        manifest: ReleaseManifest,
        url: &str,
        client_ports: [u16; 2],
        tls: Option<PeerTls>,
    ) -> Result<Self, ServeError> {
        let clock = Clock::system();
        let random = Random::system();
        let run_id = random.draw::<u64>() >> 1;
        let metrics = Metrics::new()?;
        let commits = CommitMetrics {
            seconds: metrics.commit_duration.clone(),
            new_messages: metrics.commit_batch.clone(),
        };
        let release = manifest.release.clone();
        let options = StoreOptions {
            url,
            manifest,
            deadline: settings.database_timeout,
            max_sessions: settings.max_database_sessions,
            allows_publication: settings.allow_all_tables_publication,
            clock: clock.clone(),
            random: random.clone(),
        };
        let store = PgStore::open(options, run_id, commits).await?;
        let outside = Surroundings {
            run_id,
            release,
            clock,
            random,
            store: store.parts.clone(),
            catalog_copy: store.catalog.clone(),
            transport: Arc::new(TcpTransport(tls)),
            storage: None,
            thread: None,
        };
        let mut parts = Self::start_in(outside, settings, metrics, client_ports).await?;
        let cluster = parts.base.cluster.clone();
        parts
            .duties
            .spawn_local(store.run(move || cluster.is_leader()));
        Ok(parts)
    }

    pub async fn start_in(
        outside: Surroundings<impl CatalogCopy>,
        settings: &Settings,
        metrics: Metrics,
        client_ports: [u16; 2],
    ) -> Result<Self, ServeError> {
        let tokens = oauth::token_verifier(settings, &outside.clock)?;
        let outbound_tls = webhooks::tls_config(settings)?;
        let (link_sender, links) = mpsc::channel::<IncomingLink>(MAX_WAITING_LINKS);
        let base = Base::start(settings, outside, metrics, client_ports, link_sender).await?;
        let engine = EngineParts::new(&base);
        let sessions = session::sessions(settings, &base, &engine, tokens);
        let admin = AdminParts::new(settings, &base, &engine, &sessions);
        let frontends = Frontends::new(settings, &base, &engine, &sessions, &admin);
        let webhooks = webhooks::webhooks(&base, &sessions, &admin, outbound_tls);

        let mut duties = JoinSet::new();
        let watchdog = Watchdog {
            cluster: base.cluster.clone(),
            connections: sessions.connections.clone(),
        };
        duties.spawn_local(watchdog.run());
        duties.spawn_local(engine.run(settings, &base, links, admin.stats.clone()));
        duties.spawn_local(admin.run(settings, &base));
        duties.spawn_local(webhooks.clone().run());
        duties.spawn_local(mqtt::keep_up(frontends.mqtt.all.clone()));
        create_first_administrator(settings, &sessions).await?;
        Ok(Self {
            base,
            engine,
            sessions,
            frontends,
            webhooks,
            duties,
        })
    }
}

async fn create_first_administrator(
    settings: &Settings,
    sessions: &Sessions,
) -> Result<(), ServeError> {
    let is_wanted = !sessions.cluster.catalog().has_created_administrator();
    let Some(password) = settings.admin_password.as_ref().filter(|_| is_wanted) else {
        return Ok(());
    };
    let command = Command::CreateFirstAdministrator {
        name: settings.admin_user.clone(),
        password_hash: sessions.authenticator.hash(password.expose()).await?,
    };
    sessions.cluster.propose(command).await?;
    Ok(())
}
