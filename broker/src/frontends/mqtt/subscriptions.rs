//! SUBSCRIBE and UNSUBSCRIBE. A subscription is in its session's record for as long as it may have a binding.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use postern_catalog::{Binding, Command, Refusal};
use postern_cluster::ProposeError;
use postern_protocol::mqtt::topic::{EXCHANGE, Filter, session_queue};
use postern_protocol::mqtt::{Failure, Qos, Reason, SubscriptionOptions};
use postern_protocol::{Dialect, QueueOptions, Table};

use super::errors::{failure, row_failure};
use super::retained::RetainedCopier;
use super::sessions::{Effects, MqttSessions, Stored};
use crate::session::auth::Access;
use crate::session::{Bound, Client, NamedBinding, SessionError};

/// Each delivery is tried against all of a session's.
pub const MAX_SUBSCRIPTIONS: usize = 1000;

/// It has the session to itself meanwhile. An error ends the connection.
pub struct Subscribing {
    pub all: Arc<MqttSessions>,
    pub client: Client,
    pub stored: Box<Stored>,
}

struct Accepted {
    text: String,
    options: SubscriptionOptions,
    is_new: bool,
    binding: Binding,
}

impl Subscribing {
    pub async fn subscribe(
        &mut self,
        asked: Vec<(String, SubscriptionOptions)>,
    ) -> Result<Vec<Reason>, Failure> {
        let before = self.stored.record.subscriptions.clone();
        let mut outcomes = Vec::new();
        for (text, options) in asked {
            outcomes.push(self.accept(text, options).await);
        }
        if self.stored.record.subscriptions != before {
            self.save().await?;
        }
        let (all, client, stored) = (&self.all, &self.client, &self.stored);
        let binding = outcomes.into_iter().map(async |outcome| {
            let accepted = outcome?;
            let bound = bind(all, client.clone(), stored, &accepted).await;
            Ok((accepted, bound))
        });
        let mut reasons = Vec::new();
        for outcome in join_all(binding).await {
            let outcome = match outcome {
                Ok((accepted, Ok(()))) => Ok(self.complete(accepted).await?),
                Ok((accepted, Err(error @ SessionError::Catalog(ProposeError::Refused(_))))) => {
                    self.unsubscribe(&[accepted.text]).await?;
                    Err(failure(error))
                }
                Ok((_, Err(error))) => return Err(failure(error)),
                Err(refusal) => Err(refusal),
            };
            reasons.push(outcome.unwrap_or_else(|refusal: Failure| {
                tracing::warn!(client_id = ?self.stored.key.client_id, cause = %refusal, "refused a subscription");
                refusal.reason
            }));
        }
        Ok(reasons)
    }

    async fn accept(
        &mut self,
        text: String,
        mut options: SubscriptionOptions,
    ) -> Result<Accepted, Failure> {
        let filter = Filter::parse(&text)?;
        let known = &self.stored.record.subscriptions;
        if known.len() >= MAX_SUBSCRIPTIONS && !known.contains_key(&text) {
            return Err(Reason::QuotaExceeded.because(format_args!(
                "a session may have at most {MAX_SUBSCRIPTIONS} subscriptions"
            )));
        }
        if filter.group.is_some() {
            // What one member leaves unacknowledged goes to another, so it cannot be exactly once.
            options.qos = options.qos.min(Qos::AtLeastOnce);
        }
        let binding = prepare(&mut self.client, &self.stored, filter)
            .await
            .map_err(failure)?;
        let is_new = self
            .stored
            .record
            .subscriptions
            .insert(text.clone(), options)
            .is_none();
        Ok(Accepted {
            text,
            options,
            is_new,
            binding,
        })
    }

    async fn complete(
        &mut self,
        Accepted {
            text,
            options,
            is_new,
            ..
        }: Accepted,
    ) -> Result<Reason, Failure> {
        let wants_retained = Filter::of(&text).group.is_none() && options.wants_retained(is_new);
        if let Some(queue) = self.all.queue_of(&self.stored).filter(|_| wants_retained) {
            let copier = RetainedCopier {
                all: &self.all,
                client: &mut self.client,
                vhost: self.stored.key.vhost,
                queue: &queue,
                filter: &text,
            };
            copier.run().await.map_err(failure)?;
        }
        Ok([Reason::Success, Reason::GrantedQos1, Reason::GrantedQos2][options.qos as usize])
    }

    pub async fn unsubscribe(&mut self, texts: &[String]) -> Result<Vec<Reason>, Failure> {
        let existed = Vec::from_iter(
            texts
                .iter()
                .map(|text| self.stored.record.subscriptions.remove(text).is_some()),
        );
        // `a/b` and `a.b` have one binding.
        let own = self
            .stored
            .record
            .filters()
            .filter(|filter| filter.group.is_none());
        let needed = BTreeSet::from_iter(own.map(|filter| filter.binding_key()));
        let removed = texts
            .iter()
            .zip(&existed)
            .filter(|(_, existed)| **existed)
            .map(|(text, _)| Filter::of(text));
        let unneeded = removed
            .filter(|filter| filter.group.is_some() || !needed.contains(&filter.binding_key()));
        let commands = unneeded
            .filter_map(|filter| self.all.unbinding(&self.stored, filter))
            .collect();
        self.all.propose_all(commands).await.map_err(failure)?;
        if existed.contains(&true) {
            self.save().await?;
        }
        let reason = |existed| {
            if existed {
                Reason::Success
            } else {
                Reason::NoSubscriptionExisted
            }
        };
        Ok(existed.into_iter().map(reason).collect())
    }

    /// For a session that is taken up again. It keeps only the subscriptions that its present user could make now.
    pub async fn resume(&mut self) -> Result<(), Failure> {
        let mut forbidden = Vec::new();
        for text in self.stored.record.subscriptions.keys() {
            match restore(&self.all, &mut self.client, &self.stored, Filter::of(text)).await {
                Err(
                    cause @ (SessionError::NoPermission { .. }
                    | SessionError::NoTopicPermission { .. }),
                ) => {
                    tracing::warn!(client_id = ?self.stored.key.client_id, %cause, "removed a subscription that is no longer permitted");
                    forbidden.push(text.clone());
                }
                restored => restored.map_err(failure)?,
            }
        }
        self.unsubscribe(&forbidden).await.map(drop)
    }

    async fn save(&mut self) -> Result<(), Failure> {
        self.all
            .save(&mut self.stored, Effects::default())
            .await
            .map_err(row_failure)
    }
}

/// Checks that the client may read the filter's topics, and returns the name of its queue.
fn check_topics(
    client: &mut Client,
    stored: &Stored,
    filter: Filter<'_>,
) -> Result<String, SessionError> {
    let name = filter
        .shared_queue()
        .unwrap_or_else(|| session_queue(&stored.key.client_id));
    client.check_source(&NamedBinding {
        exchange: EXCHANGE,
        destination: Bound::Queue(&name),
        routing_key: &filter.routing_key(),
        arguments: &Table::new(),
        dialect: Dialect::Amqp,
    })?;
    Ok(name)
}

/// An operator may have deleted a shared queue, or a SUBSCRIBE been cut short.
async fn restore(
    all: &MqttSessions,
    client: &mut Client,
    stored: &Stored,
    filter: Filter<'_>,
) -> Result<(), SessionError> {
    if filter.group.is_none() {
        return check_topics(client, stored, filter).map(drop);
    }
    let binding = prepare(client, stored, filter).await?;
    all.sessions.cluster.propose(Command::Bind(binding)).await?;
    Ok(())
}

/// Checks the permissions, and declares the queue if need be.
async fn prepare(
    client: &mut Client,
    stored: &Stored,
    filter: Filter<'_>,
) -> Result<Binding, SessionError> {
    let name = check_topics(client, stored, filter)?;
    client.check(Access::Write, &name)?;
    client.check(Access::Read, &name)?;
    let is_exclusive = filter.group.is_none() && stored.record.expiry.is_zero();
    // Not as over AMQP: the vhost's default type could bring a delivery limit, which would drop a device's messages.
    let options = QueueOptions {
        durable: !is_exclusive,
        exclusive: is_exclusive,
        ..QueueOptions::default()
    };
    client.ensure_queue(&name, &options).await?;
    Ok(stored
        .record
        .binding(filter, client.queue(Access::Read, &name)?.id))
}

/// A shared queue goes with its last member, who may have left since it was declared.
async fn bind(
    all: &MqttSessions,
    mut client: Client,
    stored: &Stored,
    accepted: &Accepted,
) -> Result<(), SessionError> {
    let (filter, mut binding) = (Filter::of(&accepted.text), accepted.binding.clone());
    loop {
        match all.sessions.cluster.propose(Command::Bind(binding)).await {
            Err(ProposeError::Refused(Refusal::NoQueue)) if filter.group.is_some() => {
                binding = prepare(&mut client, stored, filter).await?
            }
            bound => return Ok(bound.map(drop)?),
        }
    }
}
