//! Founds a cluster: loads the database's copy of the catalog into a Raft group of one.

use std::collections::BTreeMap;

use openraft::BasicNode;
use postern_catalog::{CatalogCopy, Command};

use crate::error::ClusterError;
use crate::peer::Peers;
use crate::raft::Group;
use crate::waiting::wait_for_database;

/// Small enough that an append of many such entries fits in one heartbeat interval.
const RECORDS_PER_ENTRY: usize = 64;

/// No peer is admitted before this returns, so a founder that crashed can resume here.
pub async fn finish_founding(
    group: &Group,
    peers: &Peers,
    copy: &impl CatalogCopy,
    own_address: String,
    generation: u32,
) -> Result<(), ClusterError> {
    let raft = &group.raft;
    if !raft.is_initialized().await.map_err(ClusterError::storage)? {
        let alone = BTreeMap::from([(group.node, BasicNode::new(own_address))]);
        let initialized = raft.initialize(alone).await;
        initialized.map_err(ClusterError::storage)?;
    }
    if group.membership().await.unwrap_or_default().nodes().count() > 1 {
        return Ok(());
    }
    let elected = raft.wait(None).current_leader(group.node, "founding").await;
    elected.map_err(ClusterError::storage)?;
    let write = async |command| {
        let written = raft.client_write(command).await;
        written.map_err(ClusterError::storage)
    };
    // Once an entry of this run is applied, so is all that the log held before.
    write(Command::Restore(Vec::new())).await?;
    if group.replica.catalog().is_open() {
        return Ok(());
    }
    let records = wait_for_database(copy, async |copy| copy.records().await).await?;
    let stored = wait_for_database(copy, async |copy| copy.status().await).await?;
    for some in records.chunks(RECORDS_PER_ENTRY) {
        write(Command::Restore(some.to_vec())).await?;
    }
    write(Command::Open {
        generation,
        founders: peers.others().chain([group.node]).collect(),
        level: stored.map(|stored| stored.level).unwrap_or_default(),
    })
    .await?;
    match records.len() {
        0 => tracing::info!(generation, "created a new cluster"),
        _ => tracing::info!(
            generation,
            "created the cluster from the copy of its catalog in the database"
        ),
    }
    Ok(())
}
