//! Clears what a killed broker or a killed PostgreSQL left behind.

use std::fs::{self, File};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep};

use super::error::{PrivateDatabaseError, cannot};
use super::folder::{Folder, ignore_missing};
use super::pid_file::{self, PidFile};
use super::socket::{SOCKET_NAME, Socket};
use crate::server::lock_file;

const TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Waits until no earlier process remains, removes their files, and returns the process lock.
pub(super) async fn clear(folder: &Folder, socket: &Socket) -> Result<File, PrivateDatabaseError> {
    let path = &folder.process_lock;
    let deadline = Instant::now() + TIMEOUT;
    let mut announced = false;
    let mut signalled = false;
    loop {
        if let Some(lock) = lock_file::try_lock(path).map_err(cannot("lock", path))? {
            remove_stale_files(folder)?;
            return Ok(lock);
        }
        if Instant::now() >= deadline {
            return Err(PrivateDatabaseError::LeftoverProcesses(path.clone()));
        }
        if !announced {
            announced = true;
            tracing::info!("waiting for PostgreSQL processes from an earlier run to end");
        }
        if !signalled && let Some(pid) = orphaned_server(folder, socket).await {
            tracing::info!(%pid, "stopping the PostgreSQL that an earlier run left behind");
            signalled = kill_process(pid, Signal::INT).is_ok();
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// The pid file alone may name another process, so the kernel must agree that this pid listens on our socket.
async fn orphaned_server(folder: &Folder, socket: &Socket) -> Option<Pid> {
    let recorded = PidFile::read(&folder.data())?.pid()?;
    let connection = UnixStream::connect(socket.path()).await.ok()?;
    (connection.peer_cred().ok()?.pid()? == recorded.as_raw_pid()).then_some(recorded)
}

/// PostgreSQL would refuse to start if another process had since been given the pid in these files.
fn remove_stale_files(folder: &Folder) -> Result<(), PrivateDatabaseError> {
    // A server that someone started by hand holds no process lock, so PostgreSQL must judge its files.
    if PidFile::read(&folder.data()).is_some_and(|file| file.was_started_by_hand()) {
        return Ok(());
    }
    let socket_lock = folder.server.join(format!("{SOCKET_NAME}.lock"));
    for path in [folder.data().join(pid_file::NAME), socket_lock] {
        ignore_missing(fs::remove_file(&path)).map_err(cannot("remove", &path))?;
    }
    Ok(())
}
