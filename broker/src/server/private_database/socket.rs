//! How clients reach the server's Unix socket, however long its path is.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sha2::{Digest, Sha256};

use super::error::{PrivateDatabaseError, cannot};
use super::folder::ignore_missing;

pub(super) const ROLE: &str = "postern";
pub(super) const PORT: u16 = 5432;
pub(super) const SOCKET_NAME: &str = ".s.PGSQL.5432";
/// Relative to the data folder, so that the server needs neither quoting nor a short path.
pub(super) const SOCKET_FOLDER_SETTING: &str = "..";
/// The limit on macOS; Linux allows four more.
const MAX_SOCKET_PATH_BYTES: usize = 103;

pub(super) struct Socket {
    folder: PathBuf,
    /// A short symbolic link to `folder`, when clients cannot use its own path.
    link: Option<PathBuf>,
}

impl Socket {
    pub fn in_folder(folder: &Path) -> Result<Self, PrivateDatabaseError> {
        let socket = Self {
            folder: folder.to_owned(),
            link: link_for(folder),
        };
        socket.renew_link()?;
        Ok(socket)
    }

    pub fn path(&self) -> PathBuf {
        self.client_folder().join(SOCKET_NAME)
    }

    /// States the port and every demand, which `PG*` variables meant for another server would otherwise decide.
    pub fn url(&self) -> String {
        let folder = self.client_folder().as_os_str();
        let host = percent_encode(folder.as_bytes(), NON_ALPHANUMERIC);
        let demands =
            "sslmode=disable&gssencmode=&channel_binding=&require_auth=&requirepeer=&service=";
        format!("postgres://{ROLE}@localhost:{PORT}/postgres?host={host}&{demands}")
    }

    /// Makes the link afresh, which also keeps cleaners of old temporary files away from it.
    pub fn renew_link(&self) -> Result<(), PrivateDatabaseError> {
        let Some(link) = &self.link else {
            return Ok(());
        };
        let parent = link_folder();
        create_private_folder(&parent).map_err(cannot("use", &parent))?;
        let draft = link.with_extension("new");
        ignore_missing(fs::remove_file(&draft))
            .and_then(|()| symlink(&self.folder, &draft))
            .and_then(|()| fs::rename(&draft, link))
            .map_err(cannot("create", link))
    }

    fn client_folder(&self) -> &Path {
        self.link.as_deref().unwrap_or(&self.folder)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Some(link) = &self.link
            && let Err(error) = fs::remove_file(link)
        {
            tracing::debug!(%error, "could not remove the link to the socket");
        }
    }
}

fn link_for(folder: &Path) -> Option<PathBuf> {
    // A URL holds only UTF-8, and a comma would make it a list of hosts.
    let path = folder.join(SOCKET_NAME);
    let is_usable = |path: &str| path.len() <= MAX_SOCKET_PATH_BYTES && !path.contains(',');
    if path.to_str().is_some_and(is_usable) {
        return None;
    }
    let digest = Sha256::digest(folder.as_os_str().as_bytes());
    Some(link_folder().join(hex::encode(&digest[..12])))
}

/// Not `TMPDIR`, which may itself be too long.
fn link_folder() -> PathBuf {
    format!("/tmp/postern-{}", rustix::process::geteuid().as_raw()).into()
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let found = fs::symlink_metadata(path)?;
    let is_own = found.uid() == rustix::process::geteuid().as_raw();
    if !found.is_dir() || !is_own || found.mode() & 0o077 != 0 {
        let problem =
            "the folder is not private to this user; remove it, or use a shorter data_dir";
        return Err(io::Error::other(problem));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use sqlx::postgres::PgConnectOptions;

    use super::*;

    #[test]
    fn sqlx_reads_back_an_awkward_folder() {
        let folder = Path::new("/my data/a&b=c+d#e?/100%/é");
        let options: PgConnectOptions = Socket::in_folder(folder).unwrap().url().parse().unwrap();
        assert_eq!(options.get_socket().map(PathBuf::as_path), Some(folder));
        assert_eq!(options.get_username(), ROLE);
        assert_eq!(options.get_database(), Some("postgres"));
        assert_eq!(format!(".s.PGSQL.{}", options.get_port()), SOCKET_NAME);
    }

    #[test]
    fn each_long_path_gets_its_own_short_link() {
        let long = Path::new("/").join("x".repeat(100));
        let link = link_for(&long).unwrap();
        assert!(link.join(SOCKET_NAME).as_os_str().len() <= MAX_SOCKET_PATH_BYTES);
        assert_ne!(link_for(&long.join("y")).unwrap(), link);
        assert_eq!(link_for(Path::new("/short")), None);
    }
}
