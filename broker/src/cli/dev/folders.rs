//! The nodes' folders under `data_dir`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::DevError;
use crate::server::lock_file;

pub(super) const MAX_NODES: u16 = 5;
const MEMBERS_FILE: &str = "dev-members";
const MAX_MEMBERS_BYTES: u64 = 4096;

pub fn node_folder(data_dir: &Path, id: u16) -> PathBuf {
    data_dir.join(format!("node-{id}"))
}

/// Keeps a second `postern dev` from removing the folders of running nodes.
pub(super) fn lock(data_dir: &Path) -> Result<File, DevError> {
    fs::create_dir_all(data_dir).map_err(unusable(data_dir))?;
    let path = data_dir.join("dev.lock");
    lock_file::try_lock(&path)
        .map_err(unusable(&path))?
        .ok_or_else(|| DevError::InUse(data_dir.to_owned()))
}

/// A Raft log names its members' addresses, so it is of no use to other members.
pub(super) fn reset_if_members_changed(data_dir: &Path, peers: &str) -> Result<(), DevError> {
    let record = data_dir.join(MEMBERS_FILE);
    let mut previous = String::new();
    match File::open(&record)
        .and_then(|file| file.take(MAX_MEMBERS_BYTES).read_to_string(&mut previous))
    {
        Ok(_) if previous == peers => return Ok(()),
        Ok(_) => {
            tracing::warn!(
                previous,
                now = peers,
                "the number of nodes or peer_addr has changed since the last run, so the node folders \
                 are being removed; the nodes will recover all durable data from the database"
            );
            // Emptied first, so that an interrupted removal is finished whichever members come next.
            fs::write(&record, "").map_err(unusable(&record))?;
            for id in 1..=MAX_NODES {
                let folder = node_folder(data_dir, id);
                if folder.exists() {
                    fs::remove_dir_all(&folder).map_err(unusable(&folder))?;
                }
            }
        }
        // With no record, any node folder here is not ours to remove.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(unusable(&record)(error)),
    }
    fs::write(&record, peers).map_err(unusable(&record))
}

fn unusable(path: &Path) -> impl FnOnce(io::Error) -> DevError {
    move |cause| DevError::Folder {
        path: path.to_owned(),
        cause,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_node_folders_go_and_only_when_the_members_change() {
        let data_dir = tempfile::tempdir().unwrap();
        let node = node_folder(data_dir.path(), 2);
        let database = data_dir.path().join("postgresql");
        fs::create_dir(&node).unwrap();
        fs::create_dir(&database).unwrap();
        for (peers, is_kept) in [
            ("1=a:1,2=a:2", true),
            ("1=a:1,2=a:2", true),
            ("1=a:1", false),
        ] {
            reset_if_members_changed(data_dir.path(), peers).unwrap();
            assert_eq!((node.exists(), database.exists()), (is_kept, true));
        }
    }
}
