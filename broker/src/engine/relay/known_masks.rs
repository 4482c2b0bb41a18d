//! Keeps each vhost's masks until the catalog changes, since finding them looks at all of its queues.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use postern_catalog::Masks;
use postern_cluster::Cluster;
use tokio::sync::watch;

pub struct KnownMasks(Mutex<Known>);

struct Known {
    changes: watch::Receiver<u64>,
    by_vhost: BTreeMap<String, Arc<Masks>>,
}

impl KnownMasks {
    pub fn new(cluster: &Cluster) -> Self {
        Self(Mutex::new(Known {
            changes: cluster.changes(),
            by_vhost: BTreeMap::new(),
        }))
    }

    pub fn of_vhost(&self, cluster: &Cluster, vhost: &str) -> Arc<Masks> {
        let mut known = self.0.lock();
        if known.changes.has_changed().unwrap_or(true) {
            known.changes.mark_unchanged();
            known.by_vhost.clear();
        }
        let masks = known.by_vhost.entry(vhost.to_owned());
        masks
            .or_insert_with(|| Masks::of(&cluster.catalog(), vhost).into())
            .clone()
    }
}
