//! Builds a node's parts, a layer at a time from the bottom, and hands each what it uses.
//!
//! Only `server` sees these groups, so no part can reach another that it was not given.

mod admin;
mod base;
mod engine;
mod frontends;
mod session;

use std::sync::Arc;

use admin::AdminParts;
use base::Base;
use engine::EngineParts;
pub use frontends::Frontends;
use postern_catalog::Command;
use postern_cluster::{IncomingLink, PeerTls};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::ServeError;
use super::settings::Settings;
use crate::session::{Sessions, Watchdog};

const MAX_WAITING_LINKS: usize = 16;

pub struct Parts {
    pub base: Base,
    pub engine: EngineParts,
    pub sessions: Arc<Sessions>,
    pub frontends: Frontends,
    /// The work in the background. It ends when this is dropped, and before that only by a panic.
    pub duties: JoinSet<()>,
}

impl Parts {
    /// Returns once the node has joined its cluster. The ports are native and HTTP.
    pub async fn start(
        settings: &Settings,
        url: &str,
        client_ports: [u16; 2],
        tls: Option<PeerTls>,
    ) -> Result<Self, ServeError> {
        let (link_sender, links) = mpsc::channel::<IncomingLink>(MAX_WAITING_LINKS);
        let base = Base::start(settings, url, client_ports, tls, link_sender).await?;
        let engine = EngineParts::new(&base);
        let sessions = session::sessions(settings, &base, &engine);
        let admin = AdminParts::new(settings, &base, &engine, &sessions);
        let frontends = Frontends::new(settings, &base, &engine, &sessions, &admin);

        let mut duties = JoinSet::new();
        let watchdog = Watchdog {
            cluster: base.cluster.clone(),
            connections: sessions.connections.clone(),
        };
        duties.spawn_local(watchdog.run());
        duties.spawn_local(engine.run(settings, &base, links, admin.stats.clone()));
        duties.spawn_local(admin.run(&base));
        create_first_administrator(settings, &sessions).await?;
        Ok(Self {
            base,
            engine,
            sessions,
            frontends,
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
