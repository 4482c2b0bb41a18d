//! The user account that PostgreSQL runs as, since it refuses to run as root.

use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io};

use super::PrivateDatabaseError;

/// The rest of the environment holds Postern's secrets, and `PG…` variables meant for other servers.
const INHERITED_VARIABLES: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Account {
    Own,
    Other { uid: u32, gid: u32 },
}

impl Account {
    pub fn for_new_database() -> Result<Self, PrivateDatabaseError> {
        if !is_root() {
            return Ok(Self::Own);
        }
        let account = Self::named("postgres").or_else(|| Self::named("nobody"));
        account.ok_or(PrivateDatabaseError::NoAccount)
    }

    /// Root keeps to a folder's owner, even if a better account has appeared since.
    pub fn for_folder(folder: &Metadata) -> Result<Self, PrivateDatabaseError> {
        if is_root() && folder.uid() != 0 {
            return Ok(Self::Other {
                uid: folder.uid(),
                gid: folder.gid(),
            });
        }
        Self::for_new_database()
    }

    fn named(name: &str) -> Option<Self> {
        let id = |flag| {
            let output = Command::new("id").args([flag, name]).output().ok()?;
            str::from_utf8(&output.stdout).ok()?.trim().parse().ok()
        };
        Some(Self::Other {
            uid: id("-u")?,
            gid: id("-g")?,
        })
    }

    /// A command that runs as this account, out of reach of the terminal's Ctrl-C.
    pub fn command(self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir("/").stdin(Stdio::null());
        command.process_group(0);
        command.env_clear().env("LC_ALL", "C").env("TZ", "UTC");
        for name in INHERITED_VARIABLES {
            if let Some(value) = env::var_os(name) {
                command.env(name, value);
            }
        }
        if let Self::Other { uid, gid } = self {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// Hands over what root made or copied. A folder goes after its contents, so a rerun finishes the job.
    pub fn take_over(self, path: &Path) -> io::Result<()> {
        let Self::Other { uid, gid } = self else {
            return Ok(());
        };
        let metadata = fs::symlink_metadata(path)?;
        if metadata.uid() != 0 {
            return Ok(());
        }
        if metadata.is_dir() {
            for entry in fs::read_dir(path)? {
                self.take_over(&entry?.path())?;
            }
        }
        lchown(path, Some(uid), Some(gid))
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
