//! One run of the PostgreSQL server, from spawn to exit.

use std::collections::VecDeque;
use std::io;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::error::{PrivateDatabaseError, cannot};
use super::folder::DATA;
use super::instance::Instance;
use super::pid_file::PidFile;
use super::socket::{PORT, SOCKET_FOLDER_SETTING};

/// Given as arguments, which no configuration file can override.
const SETTINGS: [&str; 15] = [
    "listen_addresses=",
    "unix_socket_permissions=0700",
    "fsync=on",
    "synchronous_commit=on",
    "shared_buffers=256MB",
    "max_wal_size=2GB",
    "max_connections=100",
    // Every message soon becomes a dead row.
    "autovacuum_naptime=10s",
    // Any crash then reaches the supervisor, which reports it.
    "restart_after_crash=off",
    "logging_collector=off",
    "log_destination=stderr",
    "log_line_prefix=",
    "log_checkpoints=off",
    // Statements and the details of errors can quote users' data.
    "log_min_error_statement=panic",
    "log_error_verbosity=terse",
];
/// Long enough to replay a full write-ahead log on a slow disk.
const START_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// PostgreSQL's fast shutdown, its immediate shutdown, and the last resort.
const STOP_STEPS: [(Signal, Duration); 3] = [
    (Signal::INT, Duration::from_secs(60)),
    (Signal::QUIT, Duration::from_secs(10)),
    (Signal::KILL, Duration::from_secs(10)),
];
const LOG_DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_LINE_BYTES: u64 = 2048;
const KEPT_LINES: usize = 6;

type RecentLines = Arc<Mutex<VecDeque<String>>>;

pub(super) struct Server {
    child: Child,
    recent_lines: RecentLines,
    log_reader: Option<JoinHandle<()>>,
}

impl Server {
    pub async fn spawn(instance: &Instance) -> Result<Self, PrivateDatabaseError> {
        let mut command = instance.exclusive_command("postgres").await?;
        let data = instance.folder.path_for_postgresql(DATA);
        command.arg("-D").arg(data);
        command.args(["-k", SOCKET_FOLDER_SETTING, "-p", &PORT.to_string()]);
        command.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        let failed = cannot("run postgres in", &instance.programs.folder);
        let mut child = command.spawn().map_err(failed)?;
        let recent_lines = RecentLines::default();
        let relay = |log| tokio::spawn(relay_log(log, recent_lines.clone()));
        let log_reader = child.stderr.take().map(relay);
        Ok(Self {
            child,
            recent_lines,
            log_reader,
        })
    }

    pub async fn wait_until_ready(
        &mut self,
        instance: &Instance,
    ) -> Result<(), PrivateDatabaseError> {
        let deadline = Instant::now() + START_TIMEOUT;
        while Instant::now() < deadline {
            if let Ok(status) = timeout(POLL_INTERVAL, self.child.wait()).await {
                let exit = self.describe_exit(status).await;
                return Err(PrivateDatabaseError::Start(exit));
            }
            let pid_file = PidFile::read(&instance.folder.data());
            if pid_file.is_some_and(|file| file.is_ready() && file.pid() == self.pid()) {
                return Ok(());
            }
        }
        let lines = self.recent_lines.lock().clone();
        Err(PrivateDatabaseError::Start(format!(
            "not ready after {START_TIMEOUT:?}; its last lines: {lines:?}"
        )))
    }

    /// Waits for the server to end, and says how it did.
    pub async fn exited(&mut self) -> String {
        let status = self.child.wait().await;
        self.describe_exit(status).await
    }

    pub async fn stop(mut self) {
        for (signal, limit) in STOP_STEPS {
            self.signal(signal);
            if timeout(limit, self.child.wait()).await.is_ok() {
                tracing::info!("the private PostgreSQL has stopped");
                return;
            }
            tracing::warn!(?signal, waited = ?limit, "the private PostgreSQL has not stopped");
        }
    }

    async fn describe_exit(&mut self, status: io::Result<ExitStatus>) -> String {
        if let Some(reader) = self.log_reader.take() {
            // Backends that outlive the server keep the pipe open.
            let _ = timeout(LOG_DRAIN_TIMEOUT, reader).await;
        }
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        format!("{status}; its last lines: {:?}", self.recent_lines.lock())
    }

    /// `None` once the child has been reaped, after which its pid may be anyone's.
    fn pid(&self) -> Option<Pid> {
        Pid::from_raw(self.child.id()?.try_into().ok()?)
    }

    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid()
            && let Err(error) = kill_process(pid, signal)
        {
            tracing::warn!(%error, "cannot signal the private PostgreSQL");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.signal(Signal::INT);
    }
}

async fn relay_log(log: ChildStderr, recent_lines: RecentLines) {
    let mut log = BufReader::new(log).take(MAX_LINE_BYTES);
    let mut bytes = Vec::new();
    while let Ok(1..) = log.read_until(b'\n', &mut bytes).await {
        log.set_limit(MAX_LINE_BYTES);
        let line = String::from_utf8_lossy(&bytes).trim().to_owned();
        bytes.clear();
        // A client reports its own ERROR and FATAL.
        if line.starts_with("WARNING") || line.starts_with("PANIC") {
            tracing::warn!(target: "postgresql", line);
        } else {
            tracing::debug!(target: "postgresql", line);
        }
        let mut recent_lines = recent_lines.lock();
        if recent_lines.len() == KEPT_LINES {
            recent_lines.pop_front();
        }
        recent_lines.push_back(line);
    }
}
