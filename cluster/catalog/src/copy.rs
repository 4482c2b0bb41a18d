//! What the cluster asks of the database, which keeps a copy of the catalog.

use crate::{Change, Id, Identity, Level, Record};

#[derive(Clone, Copy, Debug)]
pub struct CopyStatus {
    pub identity: Identity,
    /// The copy holds every change up to this log index.
    pub position: u64,
    pub level: Level,
}

pub struct CopyWrite {
    /// The write happens only if this is still what is stored.
    pub expected: CopyStatus,
    pub position: u64,
    pub next_id: Id,
    pub level: Level,
    pub changes: Vec<Change>,
    /// `changes` is the whole catalog, and any other record must go.
    pub is_complete: bool,
}

/// The store implements it and the cluster calls it, so that neither needs to know the other.
pub trait CatalogCopy: Send + Sync + 'static {
    type Error: std::error::Error + Send;

    /// Whether the last attempt to reach it failed.
    fn is_away(&self) -> bool;

    /// Whether waiting may mend it.
    fn may_pass(error: &Self::Error) -> bool;

    /// Afterwards, calls go to a server that took writes after this began.
    fn find_primary(&self) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// `None` if no cluster has been founded on this database.
    fn status(&self) -> impl Future<Output = Result<Option<CopyStatus>, Self::Error>> + Send;

    /// Raises the generation, and sets the position back to zero.
    fn found(&self, cluster: u64) -> impl Future<Output = Result<Identity, Self::Error>> + Send;

    /// In id order.
    fn records(&self) -> impl Future<Output = Result<Vec<(Id, Record)>, Self::Error>> + Send;

    /// Returns whether the write happened.
    fn write(&self, write: CopyWrite) -> impl Future<Output = Result<bool, Self::Error>> + Send;
}
