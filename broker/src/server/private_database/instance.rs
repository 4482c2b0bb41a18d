//! One private database: its folder, its programs, and how it is first created.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use super::error::{PrivateDatabaseError, cannot};
use super::folder::{Folder, UNFINISHED_DATA, ignore_missing};
use super::leftovers;
use super::programs::{self, Programs};
use super::socket::{ROLE, Socket};

pub(super) struct Instance {
    // First, so that its link is removed before the folder's lock is released.
    pub socket: Socket,
    pub folder: Folder,
    pub programs: Programs,
}

impl Instance {
    pub fn open(data_dir: &Path) -> Result<Self, PrivateDatabaseError> {
        let folder = Folder::open(data_dir)?;
        let programs = programs::find(folder.account, folder.data_version()?)?;
        Ok(Self {
            socket: Socket::in_folder(&folder.server)?,
            folder,
            programs,
        })
    }

    /// Runs initdb in a side folder and renames it, so that an interruption leaves no half-made database.
    pub async fn initialise_if_new(&self) -> Result<(), PrivateDatabaseError> {
        if self.folder.data_version()?.is_some() {
            return Ok(());
        }
        tracing::info!(
            programs = &*self.programs.folder.to_string_lossy(),
            "creating the private database"
        );
        let mut initdb = self.exclusive_command("initdb").await?;
        let unfinished = self.folder.server.join(UNFINISHED_DATA);
        ignore_missing(fs::remove_dir_all(&unfinished)).map_err(cannot("remove", &unfinished))?;
        let data = self.folder.path_for_postgresql(UNFINISHED_DATA);
        initdb.arg("--pgdata").arg(data).args(["--username", ROLE]);
        // Trust is safe because only the folder's owner can reach the socket.
        initdb.args(["--auth-local=trust", "--auth-host=reject"]);
        initdb.args(["--encoding=UTF8", "--locale=C"]);
        let output = initdb.output().await;
        let output = output.map_err(cannot("run initdb in", &self.programs.folder))?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            let report = format!("{}: {}", output.status, log.trim());
            return Err(PrivateDatabaseError::Initialise(report));
        }
        self.folder.publish_data()
    }

    /// A command for a PostgreSQL program, once nothing is left of earlier ones.
    ///
    /// Its standard input is the process lock, which every process that it forks inherits and so holds.
    pub async fn exclusive_command(&self, program: &str) -> Result<Command, PrivateDatabaseError> {
        let process_lock = leftovers::clear(&self.folder, &self.socket).await?;
        let program = self.programs.folder.join(program);
        let mut command = Command::from(self.folder.account.command(&program));
        command.stdin(process_lock);
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        Ok(command)
    }
}
