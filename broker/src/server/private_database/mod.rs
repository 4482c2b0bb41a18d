//! The PostgreSQL that Postern runs for itself when it has no `database_url`.

mod account;
mod error;
mod folder;
mod instance;
mod leftovers;
mod pid_file;
mod programs;
mod server;
mod socket;
mod supervisor;

use std::path::{Path, PathBuf};

use account::Account;
pub use error::PrivateDatabaseError;
use instance::Instance;
use server::Server;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// A running, supervised PostgreSQL. Dropping it begins a shutdown but does not wait for it.
pub struct PrivateDatabase {
    url: String,
    stop: oneshot::Sender<()>,
    supervisor: JoinHandle<()>,
}

impl PrivateDatabase {
    /// Creates the database if need be, and returns once it accepts connections.
    pub async fn start(data_dir: &Path) -> Result<Self, PrivateDatabaseError> {
        let instance = Instance::open(data_dir)?;
        instance.initialise_if_new().await?;
        let mut server = Server::spawn(&instance).await?;
        server.wait_until_ready(&instance).await?;
        tracing::info!(
            version = instance.programs.major_version,
            folder = &*instance.folder.data().to_string_lossy(),
            "the private PostgreSQL is ready"
        );
        let url = instance.socket.url();
        let (stop, stop_requested) = oneshot::channel();
        let supervisor = tokio::spawn(supervisor::supervise(instance, server, stop_requested));
        Ok(Self {
            url,
            stop,
            supervisor,
        })
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Ends every database connection, and waits until PostgreSQL has written its checkpoint and exited.
    pub async fn stop(self) {
        drop(self.stop);
        if let Err(error) = self.supervisor.await {
            tracing::error!(%error, "the private PostgreSQL's supervisor failed");
        }
    }
}

/// The folder of the PostgreSQL programs that a new private database would use.
pub fn find_programs() -> Result<PathBuf, PrivateDatabaseError> {
    Ok(programs::find(Account::for_new_database()?, None)?.folder)
}
