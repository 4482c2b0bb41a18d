//! The private database's place on disk.
//!
//! ```text
//! <data_dir>/postgresql/   the broker's: lock files
//!     server/              PostgreSQL's: its socket
//!         data/            present only once it is complete
//! ```

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::account::Account;
use super::error::{PrivateDatabaseError, cannot};
use crate::server::lock_file;

pub(super) const DATA: &str = "data";
pub(super) const UNFINISHED_DATA: &str = "data.new";

pub(super) struct Folder {
    pub account: Account,
    pub server: PathBuf,
    /// Locked for as long as any PostgreSQL process of this database lives.
    pub process_lock: PathBuf,
    /// `server`, left open across exec for an account that may be unable to walk down to it.
    inherited: Option<OwnedFd>,
    _broker_lock: File,
}

impl Folder {
    pub fn open(data_dir: &Path) -> Result<Self, PrivateDatabaseError> {
        let outer = data_dir.join("postgresql");
        fs::create_dir_all(&outer).map_err(cannot("create", &outer))?;
        let outer = outer.canonicalize().map_err(cannot("resolve", &outer))?;
        let lock_path = outer.join("broker.lock");
        let broker_lock = lock_file::try_lock(&lock_path)
            .map_err(cannot("lock", &lock_path))?
            .ok_or_else(|| PrivateDatabaseError::InUse(data_dir.to_owned()))?;

        let server = outer.join("server");
        fs::create_dir_all(&server).map_err(cannot("create", &server))?;
        let handle = File::open(&server).map_err(cannot("open", &server))?;
        let account = Account::for_folder(&handle.metadata().map_err(cannot("inspect", &server))?)?;
        let inherits = account != Account::Own && Path::new("/proc/self/fd").is_dir();
        // A closed outer folder also keeps the account from climbing out of the inherited one by "..".
        let is_closed = inherits || account == Account::Own;
        let outer_mode = if is_closed { 0o700 } else { 0o711 };
        for (path, mode) in [(&outer, outer_mode), (&server, 0o700)] {
            fs::set_permissions(path, Permissions::from_mode(mode))
                .map_err(cannot("protect", path))?;
        }
        account
            .take_over(&server)
            .map_err(cannot("change the owner of", &server))?;
        // Unlike the handle, its duplicate is not closed on exec.
        let inherited = inherits.then(|| rustix::io::dup(&handle).map_err(io::Error::from));
        let inherited = inherited.transpose().map_err(cannot("open", &server))?;

        let process_lock = outer.join("processes.lock");
        Ok(Self {
            account,
            server,
            process_lock,
            inherited,
            _broker_lock: broker_lock,
        })
    }

    pub fn data(&self) -> PathBuf {
        self.server.join(DATA)
    }

    /// The path by which PostgreSQL reaches an entry of `server`.
    pub fn path_for_postgresql(&self, entry: &str) -> PathBuf {
        match &self.inherited {
            Some(handle) => format!("/proc/self/fd/{}/{entry}", handle.as_raw_fd()).into(),
            None => self.server.join(entry),
        }
    }

    /// The major version that made the data, or `None` if there is no data yet.
    pub fn data_version(&self) -> Result<Option<u32>, PrivateDatabaseError> {
        let data = self.data();
        if !data.try_exists().map_err(cannot("inspect", &data))? {
            return Ok(None);
        }
        let path = data.join("PG_VERSION");
        let text = read_short_file(&path).map_err(cannot("read", &path))?;
        let version = text.trim().parse().map(Some);
        version.map_err(|_| PrivateDatabaseError::Damaged(path))
    }

    /// Gives the finished data its name, durably: messages are about to be confirmed from it.
    pub fn publish_data(&self) -> Result<(), PrivateDatabaseError> {
        let data = self.data();
        fs::rename(self.server.join(UNFINISHED_DATA), &data).map_err(cannot("create", &data))?;
        // The server folder, the outer folder and data_dir may all be new.
        for parent in self.server.ancestors().take(3) {
            let synced = File::open(parent).and_then(|folder| folder.sync_all());
            synced.map_err(cannot("sync", parent))?;
        }
        Ok(())
    }
}

pub(super) fn read_short_file(path: &Path) -> io::Result<String> {
    const MAX_BYTES: u64 = 8192;
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// For the result of a removal: what was never there counts as removed.
pub(super) fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
