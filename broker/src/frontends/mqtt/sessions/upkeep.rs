//! The leader sees to the sessions that have no connection, and deletes what has outlived its time or its vhost.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use postern_catalog::Id;
use postern_store::{MQTT_PAGE, SessionKey, StoreError};
use tokio::time::{Instant, sleep, timeout};

use super::record::{Farewell, run_of};
use super::rows::{MqttSessions, RowError};

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// For what a write that was long on its way has left. Otherwise a sweep follows a change of the nodes or the vhosts.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// A will whose queue does not answer holds up the others for no longer.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(PartialEq)]
struct Living {
    runs: Vec<u64>,
    vhosts: Vec<Id>,
}

pub async fn keep_up(all: Arc<MqttSessions>) {
    let cluster = &all.sessions.cluster;
    let mut last_sweep = None;
    loop {
        sleep(LOOK_INTERVAL).await;
        if !(cluster.is_leader() && cluster.holds_lease()) {
            last_sweep = None;
        } else if let Err(error) = all.look(&mut last_sweep).await {
            tracing::debug!(%error, "cannot run the upkeep of MQTT sessions; will retry");
        }
    }
}

impl MqttSessions {
    async fn look(&self, last_sweep: &mut Option<(Living, Instant)>) -> Result<(), StoreError> {
        let (living, next_id) = {
            let catalog = self.sessions.cluster.catalog();
            let runs = catalog.nodes().values().filter_map(run_of).collect();
            let vhosts = catalog.vhosts().values().map(|vhost| vhost.id).collect();
            (Living { runs, vhosts }, catalog.next_id())
        };
        let is_fresh =
            |(swept, at): &(Living, Instant)| *swept == living && at.elapsed() < SWEEP_INTERVAL;
        if !last_sweep.as_ref().is_some_and(is_fresh) {
            let is_complete = self.free_abandoned(&living.runs).await?;
            // Were the rows to go first, a backup could bring the vhost back without them.
            if timeout(PATIENCE, self.sessions.cluster.copied())
                .await
                .is_ok()
            {
                while self
                    .store
                    .forget_deleted_vhosts(living.vhosts.clone(), next_id)
                    .await?
                {}
            }
            while self.store.forget_expired(self.sessions.clock.now()).await? {}
            *last_sweep = is_complete.then(|| (living, Instant::now()));
        }
        loop {
            let due = self.store.due_sessions(self.sessions.clock.now()).await?;
            if !self.see_to_all(&due).await || due.len() < MQTT_PAGE {
                return Ok(());
            }
        }
    }

    /// Returns whether none is left.
    async fn free_abandoned(&self, runs: &[u64]) -> Result<bool, StoreError> {
        let (mut after, mut is_complete) = (None, true);
        loop {
            let mut abandoned = self.store.abandoned_sessions(runs.to_vec(), after).await?;
            is_complete &= self.see_to_all(&abandoned).await;
            if abandoned.len() < MQTT_PAGE {
                return Ok(is_complete);
            }
            after = abandoned.pop();
        }
    }

    /// Returns whether it has got through all of them.
    async fn see_to_all(&self, keys: &[SessionKey]) -> bool {
        let see_to = async |key: &SessionKey| match timeout(PATIENCE, self.see_to(key)).await {
            Ok(Ok(())) => true,
            Ok(Err(error)) => {
                tracing::debug!(%error, client_id = ?key.client_id, "cannot run the upkeep of an MQTT session; will retry");
                false
            }
            Err(_) => false,
        };
        !join_all(keys.iter().map(see_to)).await.contains(&false)
    }

    async fn see_to(&self, key: &SessionKey) -> Result<(), RowError> {
        let Some(mut stored) = self.load(key).await? else {
            return Ok(());
        };
        match stored.record.holder {
            // A deposed leader may not know the holder's run.
            Some(holder)
                if self.state_of(holder).is_some() || !self.sessions.cluster.holds_lease() =>
            {
                return Ok(());
            }
            Some(_) => stored
                .record
                .let_go(self.sessions.clock.now(), Farewell::default()),
            None => {}
        }
        self.wind_up(stored).await
    }
}
