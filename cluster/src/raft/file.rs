//! The one file that holds a node's Raft log, vote, snapshot and identity.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use tokio::task::spawn_blocking;

use super::storage::{Batch, DiskError, Indexes, Storage};

const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");
const CACHE_BYTES: usize = 4 << 20;

pub struct LogFile(Arc<Database>);

impl LogFile {
    pub fn open(path: &Path) -> Result<Self, redb::Error> {
        let mut builder = Database::builder();
        let database = builder.set_cache_size(CACHE_BYTES).create(path)?;
        commit(&database, Batch::default())?;
        Ok(Self(Arc::new(database)))
    }
}

impl Storage for LogFile {
    /// The sync runs off the caller's thread.
    fn write(&self, batch: Batch) -> BoxFuture<'_, Result<(), DiskError>> {
        let database = self.0.clone();
        Box::pin(async { Ok(spawn_blocking(move || commit(&database, batch)).await??) })
    }

    fn value(&self, key: &str) -> Result<Option<Vec<u8>>, DiskError> {
        let read = || -> Result<_, redb::Error> {
            let values = self.0.begin_read()?.open_table(VALUES)?;
            Ok(values.get(key)?.map(|value| value.value().to_vec()))
        };
        Ok(read()?)
    }

    fn entries(&self, indexes: Indexes) -> Result<Vec<Vec<u8>>, DiskError> {
        let read = || -> Result<Vec<_>, redb::Error> {
            let log = self.0.begin_read()?.open_table(LOG)?;
            let rows = log.range(indexes)?;
            rows.map(|row| Ok(row?.1.value().to_vec())).collect()
        };
        Ok(read()?)
    }

    fn last_entry(&self) -> Result<Option<Vec<u8>>, DiskError> {
        let read = || -> Result<_, redb::Error> {
            let log = self.0.begin_read()?.open_table(LOG)?;
            Ok(log.last()?.map(|(_, entry)| entry.value().to_vec()))
        };
        Ok(read()?)
    }
}

fn commit(database: &Database, batch: Batch) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    {
        let mut values = transaction.open_table(VALUES)?;
        let mut log = transaction.open_table(LOG)?;
        for (key, value) in &batch.values {
            values.insert(key, value.as_slice())?;
        }
        if let Some(indexes) = batch.removed {
            log.retain_in(indexes, |_, _| false)?;
        }
        for (index, entry) in &batch.entries {
            log.insert(index, entry.as_slice())?;
        }
    }
    Ok(transaction.commit()?)
}
