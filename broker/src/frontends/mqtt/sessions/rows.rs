//! Reads and writes the sessions' rows.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use postern_catalog::{Catalog, NodeState, Queue};
use postern_protocol::Message;
use postern_protocol::mqtt::message::Published;
use postern_protocol::mqtt::topic::session_queue;
use postern_store::{MqttStore, SessionChange, SessionKey, SessionWrite, StoreError};
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::record::{Handshakes, Holder, Record, run_of};
use crate::admin::ClusterStats;
use crate::session::{SessionError, Sessions};

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// A claim outlasts a client that gives up, so a database that hangs would otherwise gather them without end.
const MAX_CLAIMS: usize = 1024;

/// What all of a node's MQTT connections share.
pub struct MqttSessions {
    pub sessions: Arc<Sessions>,
    pub store: Arc<dyn MqttStore>,
    pub(super) nodes: Arc<ClusterStats>,
    pub(super) claims: Arc<Semaphore>,
}

/// A session as it was last read or written.
pub struct Stored {
    pub key: SessionKey,
    /// `None` if it has no row yet.
    pub(super) version: Option<u64>,
    pub record: Record,
    pub handshakes: Handshakes,
}

impl Stored {
    /// False too if its vhost has been deleted, and another has the name now.
    pub(super) fn has_vhost_in(&self, catalog: &Catalog) -> bool {
        let found = catalog.vhosts().get(&self.record.vhost);
        found.is_some_and(|found| found.id == self.key.vhost)
    }
}

/// What is committed with a write of a session's row.
#[derive(Default)]
pub struct Effects {
    pub retained: Vec<Message>,
    /// Published by way of the inbox.
    pub posted: Vec<Message>,
}

#[derive(Debug, thiserror::Error)]
pub enum RowError {
    #[error("another connection has taken the session over")]
    Superseded,
    #[error("the session's row is damaged, or was written by a newer version of Postern")]
    Damaged,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Session(#[from] SessionError),
}

impl MqttSessions {
    pub fn new(
        sessions: Arc<Sessions>,
        store: Arc<dyn MqttStore>,
        nodes: Arc<ClusterStats>,
    ) -> Self {
        Self {
            sessions,
            store,
            nodes,
            claims: Arc::new(Semaphore::new(MAX_CLAIMS)),
        }
    }

    pub(super) async fn load(&self, key: &SessionKey) -> Result<Option<Stored>, RowError> {
        let Some(row) = self.store.session(key.clone()).await? else {
            return Ok(None);
        };
        Ok(Some(Stored {
            key: key.clone(),
            version: Some(row.version),
            record: rmp_serde::from_slice(&row.record).or(Err(RowError::Damaged))?,
            handshakes: rmp_serde::from_slice(&row.handshakes).or(Err(RowError::Damaged))?,
        }))
    }

    pub fn save(
        &self,
        stored: &mut Stored,
        effects: Effects,
    ) -> impl Future<Output = Result<(), RowError>> + use<> {
        let change = self.change(stored, Some(encoded(&stored.record)));
        self.write(stored, Some(change), effects)
    }

    pub fn save_handshakes(
        &self,
        stored: &mut Stored,
        effects: Effects,
    ) -> impl Future<Output = Result<(), RowError>> + use<> {
        let change = self.change(stored, None);
        self.write(stored, Some(change), effects)
    }

    pub(super) async fn delete(&self, mut stored: Stored) -> Result<(), RowError> {
        self.write(&mut stored, None, Effects::default()).await
    }

    fn change(&self, stored: &Stored, record: Option<Bytes>) -> SessionChange {
        SessionChange {
            holder_run: stored.record.holder.map(|holder| holder.run),
            due_at: stored.record.due_at(self.sessions.clock.now()),
            record,
            handshakes: encoded(&stored.handshakes),
        }
    }

    /// It tries until it knows the outcome.
    fn write(
        &self,
        stored: &mut Stored,
        change: Option<SessionChange>,
        effects: Effects,
    ) -> impl Future<Output = Result<(), RowError>> + use<> {
        let version = self.sessions.random.draw();
        let with_topic = |message: Message| (Published::of(&message).topic, message);
        let write = SessionWrite {
            key: stored.key.clone(),
            expected: stored.version.replace(version),
            version,
            change,
            retained: effects.retained.into_iter().map(with_topic).collect(),
            posted: (stored.record.vhost.clone(), effects.posted),
        };
        let store = self.store.clone();
        async move {
            loop {
                match store.save(write.clone()).await {
                    Err(error) if error.may_pass() => {
                        tracing::debug!(%error, "cannot save an MQTT session yet")
                    }
                    saved => return saved?.then_some(()).ok_or(RowError::Superseded),
                }
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    pub fn queue_named(&self, stored: &Stored, name: &str) -> Option<Arc<Queue>> {
        let catalog = self.sessions.cluster.catalog();
        let found = catalog.queue_named(&stored.record.vhost, name)?;
        stored.has_vhost_in(&catalog).then(|| found.queue.clone())
    }

    pub fn queue_of(&self, stored: &Stored) -> Option<Arc<Queue>> {
        self.queue_named(stored, &session_queue(&stored.key.client_id))
    }

    /// The state of its node. `None` if the connection counts as closed.
    pub(super) fn state_of(&self, holder: Holder) -> Option<NodeState> {
        let catalog = self.sessions.cluster.catalog();
        let node = catalog.nodes().get(&holder.node)?;
        (run_of(node) == Some(holder.run)).then_some(node.state)
    }
}

fn encoded(value: &impl Serialize) -> Bytes {
    // Nothing in a session can fail to encode.
    rmp_serde::to_vec_named(value).unwrap_or_default().into()
}
