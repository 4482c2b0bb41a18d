//! Encodes and decodes what a node keeps in its storage.

use std::ops::RangeBounds;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::file::LogFile;
use super::storage::{Batch, DiskError, FORMAT, Indexes, Storage};

impl Batch {
    pub(crate) fn set(
        mut self,
        key: &'static str,
        value: &impl Serialize,
    ) -> Result<Self, DiskError> {
        self.values.push((key, encode(value)?));
        Ok(self)
    }

    pub(crate) fn append(mut self, index: u64, entry: &impl Serialize) -> Result<Self, DiskError> {
        self.entries.push((index, encode(entry)?));
        Ok(self)
    }

    pub(crate) fn remove(mut self, indexes: impl RangeBounds<u64>) -> Self {
        self.removed = Some(bounds(indexes));
        self
    }
}

#[derive(Clone)]
pub struct Disk(pub Arc<dyn Storage>);

impl Disk {
    pub fn open(path: &Path) -> Result<Self, DiskError> {
        Ok(Self(Arc::new(LogFile::open(path)?)))
    }

    /// Returns once the batch is synced.
    pub async fn write(&self, batch: Batch) -> Result<(), DiskError> {
        self.0.write(batch).await
    }

    pub async fn set(
        &self,
        key: &'static str,
        value: &(impl Serialize + Sync),
    ) -> Result<(), DiskError> {
        self.write(Batch::default().set(key, value)?).await
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, DiskError> {
        self.0.value(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    pub fn entries<T: DeserializeOwned>(
        &self,
        indexes: impl RangeBounds<u64>,
    ) -> Result<Vec<T>, DiskError> {
        let entries = self.0.entries(bounds(indexes))?;
        entries.iter().map(|bytes| decode(bytes)).collect()
    }

    pub fn last_entry<T: DeserializeOwned>(&self) -> Result<Option<T>, DiskError> {
        self.0.last_entry()?.map(|bytes| decode(&bytes)).transpose()
    }
}

fn bounds(range: impl RangeBounds<u64>) -> Indexes {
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
