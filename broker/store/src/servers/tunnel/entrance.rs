//! A Unix socket that lasts for one login, and lets only this process in.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixStream};

use crate::servers::address::{socket_folder, socket_in};

/// It needs no folder to write to, which a container may lack.
const HAS_ABSTRACT_NAMESPACE: bool = cfg!(target_os = "linux");

pub struct Entrance {
    listener: UnixListener,
    folder: Folder,
}

struct Folder(PathBuf);

impl Entrance {
    /// sqlx makes the socket's name from a folder and a port.
    pub fn open(port: u16) -> io::Result<Self> {
        let folder = Folder::create()?;
        Ok(Self {
            listener: UnixListener::bind(socket_in(&folder.0, port))?,
            folder,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder.0
    }

    /// Whoever comes in gets a session, and the abstract namespace has no permissions.
    pub async fn accept(&self) -> io::Result<UnixStream> {
        let own_id = rustix::process::getpid().as_raw_nonzero().get();
        loop {
            let (stream, _) = self.listener.accept().await?;
            if stream
                .peer_cred()
                .is_ok_and(|peer| peer.pid() == Some(own_id))
            {
                return Ok(stream);
            }
        }
    }
}

impl Folder {
    fn create() -> io::Result<Self> {
        let name = format!("postern-{:016x}", postern_seams::secret::<u64>());
        if HAS_ABSTRACT_NAMESPACE {
            return Ok(Self(socket_folder(&format!("@{name}"))));
        }
        let path = std::env::temp_dir().join(name);
        DirBuilder::new().mode(0o700).create(&path)?;
        Ok(Self(path))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !HAS_ABSTRACT_NAMESPACE {
            _ = fs::remove_dir_all(&self.0);
        }
    }
}
