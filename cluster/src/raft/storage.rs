//! What keeps a node's Raft log, as bytes. A node has a file, and a test can supply its own.

use std::ops::Bound;

use futures_util::future::BoxFuture;

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error(transparent)]
    Database(#[from] redb::Error),
    #[error(transparent)]
    Encode(#[from] rmp_serde::encode::Error),
    #[error(
        "it is in format {0}, and this version of Postern reads only format {FORMAT}; run the newer version that wrote it"
    )]
    Format(u8),
    #[error("it is damaged: {0}")]
    Decode(#[from] rmp_serde::decode::Error),
    #[error(transparent)]
    Interrupted(#[from] tokio::task::JoinError),
}

impl DiskError {
    pub fn is_already_open(&self) -> bool {
        matches!(self, Self::Database(redb::Error::DatabaseAlreadyOpen))
    }
}

/// The first byte of every entry and value.
pub const FORMAT: u8 = 1;

pub type Indexes = (Bound<u64>, Bound<u64>);

/// Changes that reach the disk together. Entries are removed before the new ones are added.
#[derive(Default)]
pub struct Batch {
    pub values: Vec<(&'static str, Vec<u8>)>,
    pub entries: Vec<(u64, Vec<u8>)>,
    pub removed: Option<Indexes>,
}

pub trait Storage: Send + Sync {
    /// Returns once the batch is synced.
    fn write(&self, batch: Batch) -> BoxFuture<'_, Result<(), DiskError>>;

    fn value(&self, key: &str) -> Result<Option<Vec<u8>>, DiskError>;

    fn entries(&self, indexes: Indexes) -> Result<Vec<Vec<u8>>, DiskError>;

    fn last_entry(&self) -> Result<Option<Vec<u8>>, DiskError>;
}
