//! The one file that holds a node's Raft log, vote, snapshot and identity.

use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::Arc;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");
/// The first byte of every entry and value.
const FORMAT: u8 = 1;
const CACHE_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error(transparent)]
    Database(#[from] redb::Error),
    #[error(transparent)]
    Encode(#[from] rmp_serde::encode::Error),
    #[error(
        "it is in format {0}, and this Postern knows only format {FORMAT}; run the newer one that wrote it"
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

/// Changes that reach the disk together.
#[derive(Default)]
pub struct Batch {
    values: Vec<(&'static str, Vec<u8>)>,
    entries: Vec<(u64, Vec<u8>)>,
    removed: Option<(Bound<u64>, Bound<u64>)>,
}

impl Batch {
    pub fn set(mut self, key: &'static str, value: &impl Serialize) -> Result<Self, DiskError> {
        self.values.push((key, encode(value)?));
        Ok(self)
    }

    pub fn append(mut self, index: u64, entry: &impl Serialize) -> Result<Self, DiskError> {
        self.entries.push((index, encode(entry)?));
        Ok(self)
    }

    pub fn remove(mut self, indexes: impl RangeBounds<u64>) -> Self {
        self.removed = Some(bounds(indexes));
        self
    }

    fn commit(self, transaction: WriteTransaction) -> Result<(), redb::Error> {
        {
            let mut values = transaction.open_table(VALUES)?;
            let mut log = transaction.open_table(LOG)?;
            for (key, value) in &self.values {
                values.insert(key, value.as_slice())?;
            }
            if let Some(indexes) = self.removed {
                log.retain_in(indexes, |_, _| false)?;
            }
            for (index, entry) in &self.entries {
                log.insert(index, entry.as_slice())?;
            }
        }
        Ok(transaction.commit()?)
    }
}

#[derive(Clone)]
pub struct Disk(Arc<Database>);

impl Disk {
    pub fn open(path: &Path) -> Result<Self, DiskError> {
        let open = || -> Result<Database, redb::Error> {
            let database = Database::builder()
                .set_cache_size(CACHE_BYTES)
                .create(path)?;
            Batch::default().commit(database.begin_write()?)?;
            Ok(database)
        };
        Ok(Self(Arc::new(open()?)))
    }

    /// Returns once the batch is synced. The sync runs off the caller's thread.
    pub async fn write(&self, batch: Batch) -> Result<(), DiskError> {
        let database = self.0.clone();
        Ok(tokio::task::spawn_blocking(move || batch.commit(database.begin_write()?)).await??)
    }

    pub async fn set(
        &self,
        key: &'static str,
        value: &(impl Serialize + Sync),
    ) -> Result<(), DiskError> {
        self.write(Batch::default().set(key, value)?).await
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, DiskError> {
        let read = || -> Result<_, redb::Error> {
            let values = self.0.begin_read()?.open_table(VALUES)?;
            Ok(values.get(key)?.map(|value| value.value().to_vec()))
        };
        read()?.map(|bytes| decode(&bytes)).transpose()
    }

    pub fn entries<T: DeserializeOwned>(
        &self,
        indexes: impl RangeBounds<u64>,
    ) -> Result<Vec<T>, DiskError> {
        let read = || -> Result<Vec<_>, redb::Error> {
            let log = self.0.begin_read()?.open_table(LOG)?;
            log.range(bounds(indexes))?
                .map(|row| Ok(row?.1.value().to_vec()))
                .collect()
        };
        read()?.iter().map(|bytes| decode(bytes)).collect()
    }

    pub fn last_entry<T: DeserializeOwned>(&self) -> Result<Option<T>, DiskError> {
        let read = || -> Result<_, redb::Error> {
            let log = self.0.begin_read()?.open_table(LOG)?;
            Ok(log.last()?.map(|(_, entry)| entry.value().to_vec()))
        };
        read()?.map(|bytes| decode(&bytes)).transpose()
    }
}

fn bounds(range: impl RangeBounds<u64>) -> (Bound<u64>, Bound<u64>) {
    (range.start_bound().cloned(), range.end_bound().cloned())
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, DiskError> {
    let mut bytes = vec![FORMAT];
    rmp_serde::encode::write_named(&mut bytes, value)?;
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DiskError> {
    match bytes {
        [format, ..] if *format != FORMAT => Err(DiskError::Format(*format)),
        _ => Ok(rmp_serde::from_slice(bytes.get(1..).unwrap_or_default())?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk::open(&folder.path().join("log")).unwrap();
        let batch = Batch::default().append(1, &7).unwrap();
        let mut batch = batch.append(2, &8).unwrap();
        batch.entries[1].1[0] += 1;
        disk.write(batch).await.unwrap();
        assert_eq!(disk.entries::<u8>(..2).unwrap(), [7]);
        assert!(matches!(disk.last_entry::<u8>(), Err(DiskError::Format(2))));
    }
}
