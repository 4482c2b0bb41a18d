//! Lets whoever can read a node's data directory manage it without a password, and so reset a lost one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::session::auth::Secret;

const FILE_NAME: &str = "operator.json";

/// Written anew at each start.
#[derive(Serialize, Deserialize)]
pub struct OperatorFile {
    pub address: SocketAddr,
    pub token: String,
}

impl OperatorFile {
    pub fn create(data_dir: &Path, address: SocketAddr) -> io::Result<Self> {
        let contents = Self {
            address,
            token: Secret::random().expose().to_owned(),
        };
        let path = data_dir.join(FILE_NAME);
        // A new file, so that it cannot inherit a wider mode.
        _ = fs::remove_file(&path);
        let mut options = File::options();
        let mut file = options
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?;
        file.write_all(&serde_json::to_vec(&contents)?)?;
        Ok(contents)
    }

    pub fn read(data_dir: &Path) -> io::Result<Self> {
        let contents = fs::read(data_dir.join(FILE_NAME))?;
        Ok(serde_json::from_slice(&contents)?)
    }

    /// Compares digests, so that the time taken says nothing of the token.
    pub(super) fn matches(&self, token: &str) -> bool {
        Sha256::digest(token) == Sha256::digest(&self.token)
    }
}
