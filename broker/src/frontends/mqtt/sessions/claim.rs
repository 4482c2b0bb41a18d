//! A connection takes a session, from another if need be, and gives it back when it ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use futures_util::FutureExt;
use postern_catalog::{ConnectionId, Destination, NodeState};
use postern_protocol::mqtt::topic::{EXCHANGE, Filter, filter_of_binding};
use postern_protocol::mqtt::{Qos, SubscriptionOptions};
use postern_store::SessionKey;
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use super::record::{Farewell, Handshakes, Holder, Record, Will, run_of};
use super::rows::{Effects, MqttSessions, RETRY_PAUSE, RowError, Stored};
use crate::engine::Question;
use crate::session::SessionError;

pub const TAKEN_OVER: &str = "another client has connected with this client id";
/// How long the earlier connection has to carry out what it has received, which may include a DISCONNECT.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const REMINDER_INTERVAL: Duration = Duration::from_secs(1);

pub struct Claim {
    pub key: SessionKey,
    pub vhost: String,
    pub user: String,
    /// Why this user may not take the session from another, if it may not.
    pub refusal_of_others: Option<Box<SessionError>>,
    pub connection: ConnectionId,
    pub is_clean_start: bool,
    pub expiry: Duration,
    pub will: Option<Will>,
}

pub struct Claimed {
    pub stored: Box<Stored>,
    pub is_resumed: bool,
}

/// A connection's hold on its session. A task gives the session back once this is ended or dropped.
pub struct Tenure {
    /// Set by DISCONNECT.
    pub farewell: Option<Farewell>,
    ending: Option<oneshot::Sender<Farewell>>,
    given_back: Option<oneshot::Receiver<()>>,
}

impl Drop for Tenure {
    fn drop(&mut self) {
        self.begin_ending();
    }
}

impl Tenure {
    /// Call it until it [is over](Self::is_over).
    pub fn end(&mut self, context: &mut Context<'_>) {
        self.begin_ending();
        self.given_back
            .take_if(|done| done.poll_unpin(context).is_ready());
    }

    fn begin_ending(&mut self) {
        if let Some(ending) = self.ending.take() {
            _ = ending.send(self.farewell.unwrap_or_default());
        }
    }

    pub fn is_over(&self) -> bool {
        self.given_back.is_none()
    }
}

pub async fn claim(all: Arc<MqttSessions>, claim: Claim) -> Result<(Claimed, Tenure), RowError> {
    let permit = all.claims.clone().acquire_owned().await;
    let (answer, answered) = oneshot::channel();
    let (ending, ended) = oneshot::channel();
    let (done, given_back) = oneshot::channel();
    // The steps are boxed, since this task lasts as long as the connection.
    spawn_local(async move {
        let taken = Box::pin(all.take(&claim, || answer.is_closed())).await;
        let key = claim.key;
        drop((
            permit,
            claim.will,
            claim.user,
            claim.vhost,
            claim.refusal_of_others,
        ));
        let (claimed, displaced) = match taken {
            Ok(taken) => taken,
            Err(error) => return drop(answer.send(Err(error))),
        };
        let holder = claimed.stored.record.holder;
        _ = answer.send(Ok(claimed));
        if let Some(displaced) = displaced {
            spawn_local(all.clone().close_when_reachable(displaced));
        }
        let farewell = ended.await.unwrap_or_default();
        Box::pin(all.give_back(&key, holder, farewell)).await;
        _ = done.send(());
    });
    let claimed = answered.await.or(Err(RowError::Superseded))??;
    Ok((
        claimed,
        Tenure {
            farewell: None,
            ending: Some(ending),
            given_back: Some(given_back),
        },
    ))
}

impl MqttSessions {
    /// Also returns a connection that has lost the session, and may not know it.
    async fn take(
        &self,
        claim: &Claim,
        has_given_up: impl Fn() -> bool,
    ) -> Result<(Claimed, Option<Holder>), RowError> {
        let patience_ends = Instant::now() + HANDOVER_PATIENCE;
        let (mut asked, mut displaced, mut pause) = (None, None, FIRST_PAUSE);
        while !has_given_up() {
            let mut earlier = self.load(&claim.key).await?;
            let is_of_other =
                |stored: &Stored| stored.record.user != claim.user && !stored.record.has_ended;
            if let Some(refusal) = &claim.refusal_of_others
                && earlier.as_ref().is_some_and(is_of_other)
            {
                return Err(RowError::Session((**refusal).clone()));
            }
            let holder = earlier.as_ref().and_then(|stored| stored.record.holder);
            if let Some(holder) = holder.filter(|holder| {
                self.state_of(*holder) == Some(NodeState::Up) && Instant::now() < patience_ends
            }) {
                if asked.replace(holder) != Some(holder) {
                    self.close(holder).await;
                }
                sleep(pause).await;
                pause = RETRY_PAUSE.min(2 * pause);
                continue;
            }
            displaced = holder.or(displaced);
            let attempt = match earlier.take_if(|stored| self.must_wind_up(stored, claim)) {
                Some(stored) => self.wind_up(stored).await.map(|()| None),
                None => self.hold(earlier, claim).await.map(Some),
            };
            match attempt {
                Ok(Some(claimed)) => return Ok((claimed, displaced)),
                Ok(None) | Err(RowError::Superseded) => {}
                Err(error) => return Err(error),
            }
        }
        Err(RowError::Superseded)
    }

    /// Takes the session from its holder, and ends it unless it is to be resumed.
    fn must_wind_up(&self, stored: &mut Stored, claim: &Claim) -> bool {
        let now = self.sessions.clock.now();
        let needs_queue = stored.record.filters().any(|filter| filter.group.is_none());
        let has_lost_queue = needs_queue && self.queue_of(stored).is_none();
        let record = &mut stored.record;
        if record.holder.is_some() {
            record.let_go(now, Farewell::default());
        }
        record.has_ended |= claim.is_clean_start || has_lost_queue || record.expiry.is_zero();
        record.is_due(now)
    }

    /// A will that still waits for its delay is dropped.
    async fn hold(&self, earlier: Option<Stored>, claim: &Claim) -> Result<Claimed, RowError> {
        let ConnectionId { node, number } = claim.connection;
        let run = self
            .sessions
            .cluster
            .catalog()
            .nodes()
            .get(&node)
            .and_then(run_of);
        let run = run.ok_or(SessionError::Ended(
            "this node is out of touch with its cluster",
        ))?;
        let has_row = earlier.is_some();
        let mut stored = earlier.unwrap_or_else(|| self.begin(claim));
        stored.record = Record {
            holder: Some(Holder {
                node,
                run,
                connection: number,
            }),
            expiry: claim.expiry,
            user: claim.user.clone(),
            ends_at: None,
            will: claim.will.clone(),
            ..stored.record
        };
        self.save(&mut stored, Effects::default()).await?;
        Ok(Claimed {
            is_resumed: has_row || !stored.record.subscriptions.is_empty(),
            stored: stored.into(),
        })
    }

    fn begin(&self, claim: &Claim) -> Stored {
        let mut stored = Stored {
            key: claim.key.clone(),
            version: None,
            record: Record {
                id: self.sessions.random.draw(),
                vhost: claim.vhost.clone(),
                ..Record::default()
            },
            handshakes: Handshakes::default(),
        };
        if !claim.is_clean_start {
            stored.record.subscriptions = self.imported_subscriptions(&stored).unwrap_or_default();
        }
        stored
    }

    /// A session that was brought over from RabbitMQ has only its queue and bindings.
    fn imported_subscriptions(
        &self,
        stored: &Stored,
    ) -> Option<BTreeMap<String, SubscriptionOptions>> {
        let queue = self.queue_of(stored).filter(|queue| queue.is_durable())?;
        let catalog = self.sessions.cluster.catalog();
        let bindings = catalog
            .exchange(&queue.vhost, EXCHANGE)?
            .bindings
            .get(&Destination::Queue(queue.id))?;
        let filters = bindings
            .values()
            .map(|binding| filter_of_binding(&binding.routing_key));
        let options = SubscriptionOptions {
            qos: Qos::AtLeastOnce,
            ..SubscriptionOptions::default()
        };
        let is_sound =
            |text: &String| Filter::parse(text).is_ok_and(|filter| filter.group.is_none());
        Some(
            filters
                .filter(is_sound)
                .map(|text| (text, options))
                .collect(),
        )
    }

    /// Returns whether its node has answered.
    async fn close(&self, holder: Holder) -> bool {
        let question = Question::CloseConnection {
            number: holder.connection,
            reason: TAKEN_OVER.into(),
        };
        self.nodes.ask(holder.node, question).await.is_some()
    }

    /// A node that was only paused would otherwise keep the session's queue to itself.
    async fn close_when_reachable(self: Arc<Self>, holder: Holder) {
        while let Some(state) = self.state_of(holder)
            && !(state == NodeState::Up && Box::pin(self.close(holder)).await)
        {
            sleep(REMINDER_INTERVAL).await;
        }
    }

    async fn give_back(&self, key: &SessionKey, holder: Option<Holder>, farewell: Farewell) {
        let attempt = async || {
            let Some(mut stored) = self
                .load(key)
                .await?
                .filter(|stored| stored.record.holder == holder)
            else {
                return Ok(());
            };
            stored.record.let_go(self.sessions.clock.now(), farewell);
            self.wind_up(stored).await
        };
        loop {
            match attempt().await {
                Err(RowError::Superseded) => {}
                Err(RowError::Store(error)) if error.may_pass() => sleep(RETRY_PAUSE).await,
                Err(error) => {
                    return tracing::warn!(%error, client_id = ?key.client_id, "cannot end an MQTT session yet");
                }
                Ok(()) => return,
            }
        }
    }
}
