//! A connection that has its session: it gives each packet to the part that it concerns, and moves all parts on.

use std::mem::take;
use std::sync::Arc;
use std::task::Context;

use postern_protocol::mqtt::topic::Filter;
use postern_protocol::mqtt::{Failure, Incoming, PacketId, Qos, Reason, SubscriptionOptions};
use postern_queue::{Parting, Verdict};
use tokio::time::Instant;

use super::consumers::Consumers;
use super::deliveries::{Deliveries, Target};
use super::errors::failure;
use super::greeting::Welcome;
use super::publishing::{self, Publishing};
use super::resources::MqttResources;
use super::sessions::{Farewell, Stored, Tenure};
use super::steps::{Awaited, Steps};
use super::subscriptions::{MAX_SUBSCRIPTIONS, Subscribing};
use super::terms::Terms;
use crate::frontends::connection::{Outlet, SessionDriver};
use crate::session::{Loader, Notice, Outcome, Session, Tags};

/// The session comes back with the packet that answers the change.
type Changed = (Box<Stored>, Result<Vec<u8>, Failure>);

pub struct Connected {
    resources: Arc<MqttResources>,
    terms: Terms,
    pub client_id: String,
    pub driver: SessionDriver<Awaited, Changed>,
    /// `None` while a SUBSCRIBE or an UNSUBSCRIBE has it. Nothing is delivered meanwhile.
    stored: Option<Box<Stored>>,
    tenure: Tenure,
    steps: Steps,
    publishing: Publishing,
    consumers: Consumers,
    deliveries: Deliveries,
    /// Set once the connection is ending, until the session has been told.
    parting: Option<Parting>,
    is_closing: bool,
    /// The first thing that has gone wrong, which ends the connection.
    pub failure: Option<Failure>,
}

impl Connected {
    pub fn new(
        resources: Arc<MqttResources>,
        terms: Terms,
        welcome: Welcome,
        output: &mut Vec<u8>,
    ) -> Self {
        let Welcome {
            client,
            claimed,
            tenure,
            connack,
        } = welcome;
        output.extend(connack);
        let mut consumers = Consumers::default();
        consumers.due_at = Some(Instant::now());
        Self {
            terms,
            client_id: claimed.stored.key.client_id.clone(),
            driver: SessionDriver::new(Session::new(client, resources.ack_timeout)),
            deliveries: Deliveries::resume(&claimed.stored.handshakes, &terms, output),
            stored: Some(claimed.stored),
            tenure,
            steps: Steps::new(resources.all.sessions.memory.requests.share()),
            publishing: Publishing::default(),
            consumers,
            parting: None,
            is_closing: false,
            failure: None,
            resources,
        }
    }

    pub fn has_disconnected(&self) -> bool {
        self.tenure.farewell.is_some()
    }

    pub fn takes_packets(&self) -> bool {
        self.driver.takes_requests() && self.steps.takes_more() && self.failure.is_none()
    }

    /// Returns false, having done nothing, if the packet must wait for earlier ones.
    pub fn take(&mut self, packet: Incoming<'_>, output: &mut Vec<u8>) -> Result<bool, Failure> {
        let Self {
            terms,
            steps,
            deliveries,
            ..
        } = self;
        let Some(stored) = &mut self.stored else {
            return Ok(false);
        };
        match packet {
            Incoming::Publish(publish) => self.publishing.take(
                *publish,
                terms,
                self.driver.session.client_mut(),
                stored,
                steps,
            )?,
            Incoming::PubRel(id) => publishing::release(id, terms, &mut stored.handshakes, steps),
            Incoming::PubAck(id) => deliveries.take_puback(id, steps),
            Incoming::PubRec { id, is_refused } => {
                deliveries.take_pubrec(id, is_refused, terms, &mut stored.handshakes, steps)
            }
            Incoming::PubComp(id) => deliveries.take_pubcomp(id, &mut stored.handshakes, steps),
            Incoming::PingReq => terms.sender(output).pingresp(),
            Incoming::Subscribe(..) | Incoming::Unsubscribe(..)
                if !steps.is_idle() || self.driver.session.is_publishing() =>
            {
                return Ok(false);
            }
            Incoming::Subscribe(id, filters) => self.subscribe(id, filters)?,
            Incoming::Unsubscribe(id, filters) => self.unsubscribe(id, filters)?,
            Incoming::Disconnect {
                session_expiry: Some(1..),
                ..
            } if !terms.is_lasting => {
                return Err(Reason::ProtocolError
                    .because("DISCONNECT cannot set a session expiry interval if the interval was 0 in CONNECT"));
            }
            Incoming::Disconnect {
                discards_will,
                session_expiry,
            } => {
                let expiry = session_expiry.map(|seconds| self.resources.granted_expiry(seconds));
                self.tenure.farewell = Some(Farewell {
                    discards_will,
                    expiry,
                });
            }
        }
        Ok(true)
    }

    fn subscribe(
        &mut self,
        id: PacketId,
        filters: Vec<(&str, SubscriptionOptions)>,
    ) -> Result<(), Failure> {
        check_count(filters.len())?;
        if filters
            .iter()
            .any(|(text, options)| options.is_no_local && Filter::of(text).group.is_some())
        {
            return Err(Reason::ProtocolError.because("a shared subscription cannot have No Local"));
        }
        let filters = filters
            .into_iter()
            .map(|(text, options)| (text.to_owned(), options))
            .collect();
        let terms = self.terms;
        self.begin_change(async move |subscribing, answer| {
            subscribing
                .subscribe(filters)
                .await
                .map(|reasons| terms.sender(answer).suback(id, &reasons))
        });
        Ok(())
    }

    fn unsubscribe(&mut self, id: PacketId, filters: Vec<&str>) -> Result<(), Failure> {
        check_count(filters.len())?;
        let (filters, terms) = (
            Vec::from_iter(filters.into_iter().map(str::to_owned)),
            self.terms,
        );
        self.begin_change(async move |subscribing, answer| {
            subscribing
                .unsubscribe(&filters)
                .await
                .map(|reasons| terms.sender(answer).unsuback(id, &reasons))
        });
        Ok(())
    }

    fn begin_change(
        &mut self,
        change: impl AsyncFnOnce(&mut Subscribing, &mut Vec<u8>) -> Result<(), Failure> + 'static,
    ) {
        let Some(stored) = self.stored.take() else {
            return;
        };
        let mut subscribing = Subscribing {
            all: self.resources.all.clone(),
            client: self.driver.session.client().clone(),
            stored,
        };
        self.driver.begin_change(async move {
            let mut answer = Vec::new();
            let changed = change(&mut subscribing, &mut answer).await;
            (subscribing.stored, changed.map(|()| answer))
        });
    }

    pub fn advance(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        let outcomes = [
            self.take_steps(context),
            self.take_outcomes(context, output),
            self.deliver(context, output, outlet, loader),
        ];
        self.failure = self
            .failure
            .take()
            .or(outcomes.into_iter().find_map(Result::err));
        // The will follows what the client has published, and its next connection what this one gives back.
        if self.is_closing && self.parting.is_none() && self.driver.is_drained() {
            self.tenure.end(context);
        }
    }

    fn take_steps(&mut self, context: &mut Context<'_>) -> Result<(), Failure> {
        let (all, session) = (&self.resources.all, &mut self.driver.session);
        let mut taken = Ok(());
        if let Some(stored) = &mut self.stored {
            taken = self.steps.advance(context, all, stored, session);
            if !self.is_closing {
                taken = taken.and(self.consumers.follow_subscriptions(
                    all,
                    stored,
                    self.terms.window,
                    session,
                ));
            }
        }
        // Closing requeues what is unsettled, so the acks among the steps go first.
        if let Some(parting) = self.parting.take_if(|_| self.steps.is_idle()) {
            self.driver.close(parting);
        }
        taken
    }

    fn take_outcomes(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let Self {
            terms,
            stored,
            consumers,
            ..
        } = self;
        let mut refusal = None;
        let mut answer = |awaited, outcome: Outcome| {
            let (qos, id, outcome) = match (awaited, outcome) {
                (Awaited::Publish(qos, id), outcome) => (qos, id, outcome.map_err(failure)),
                (Awaited::Refusal(qos, id, refusal), _) => (qos, id, Err(*refusal)),
                (Awaited::Consuming(consumer), Err(error)) => {
                    return consumers.note_refusal(consumer, error);
                }
                (Awaited::Reply(kind, id, reason), outcome) => {
                    return outcome
                        .map(|_| terms.sender(output).acknowledge(kind, id, reason))
                        .map_err(failure);
                }
                (Awaited::Nothing | Awaited::Consuming(_), _) => return Ok(()),
            };
            if let (Qos::ExactlyOnce, Err(_), Some(stored)) = (qos, &outcome, &mut *stored) {
                stored.handshakes.received.remove(&id);
            }
            publishing::answer(qos, id, outcome, terms, output)
        };
        let changed = self.driver.advance(context, |awaited, outcome| {
            refusal = refusal.take().or(answer(awaited, outcome).err());
        });
        if let Some((stored, answer)) = changed {
            self.stored = Some(stored);
            self.consumers.due_at = Some(Instant::now());
            output.extend(answer?);
        }
        refusal.map_or(Ok(()), Err)
    }

    fn deliver(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) -> Result<(), Failure> {
        let Self {
            terms,
            deliveries,
            consumers,
            ..
        } = self;
        let mut ended = Ok(());
        // The consumers first follow a change of the subscriptions.
        let is_in_step = consumers.due_at.is_none_or(|due| due > Instant::now());
        if let Some(stored) = self
            .stored
            .as_deref()
            .filter(|_| is_in_step && !self.is_closing)
        {
            let target = Target {
                terms,
                stored,
                now: self.driver.session.client().now(),
            };
            if outlet.takes_more(output)
                && let Some((handed, source)) = deliveries.take_unblocked()
            {
                deliveries.write(handed, &source, &target, output, outlet);
            }
            if deliveries.takes_more(terms) {
                let write = |notice, output: &mut Vec<u8>, outlet: &mut Outlet| {
                    match notice {
                        Notice::Delivery(handed) => {
                            let source = consumers
                                .source_of(handed.info.delivery.consumer)
                                .unwrap_or(&None);
                            deliveries.write(handed, source, &target, output, outlet);
                        }
                        news => ended = heed(&news, consumers),
                    }
                    (ended.is_ok() && deliveries.takes_more(terms))
                        .then_some(())
                        .ok_or(())
                };
                _ = self.driver.deliver(context, output, outlet, loader, write);
            }
            // A client that has stopped acknowledging has a full window.
            while ended.is_ok()
                && let Some(news) = self.driver.session.take_news()
            {
                ended = heed(&news, consumers);
            }
        }
        if !(deliveries.finished.is_empty() && deliveries.undeliverable.is_empty()) {
            let session = &mut self.driver.session;
            take(&mut deliveries.finished)
                .into_iter()
                .for_each(|(tag, sent)| session.ack_when_sent(tag, sent));
            deliveries.undeliverable.drain(..).for_each(|tag| {
                _ = session.settle(Tags::One(tag), Verdict::Reject, Awaited::Nothing)
            });
            context.waker().wake_by_ref();
        }
        ended
    }

    pub fn unanswered_bytes(&self) -> usize {
        self.steps.bytes() + self.driver.session.unanswered_bytes()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let consumers = self
            .consumers
            .due_at
            .filter(|_| self.stored.is_some() && !self.is_closing);
        consumers
            .into_iter()
            .chain(self.driver.session.next_deadline())
            .min()
    }

    pub fn close(&mut self, parting: Parting) {
        (self.parting, self.is_closing) = (Some(parting), true);
    }

    pub fn is_drained(&self) -> bool {
        self.tenure.is_over()
    }
}

fn check_count(filters: usize) -> Result<(), Failure> {
    match filters <= MAX_SUBSCRIPTIONS {
        true => Ok(()),
        false => Err(Reason::QuotaExceeded.because(format_args!(
            "a packet may have at most {MAX_SUBSCRIPTIONS} topic filters"
        ))),
    }
}

/// An error ends the connection.
fn heed(news: &Notice, consumers: &Consumers) -> Result<(), Failure> {
    match news {
        Notice::Cancelled { consumer, reason } if consumers.source_of(*consumer).is_some() => {
            Err(Reason::AdministrativeAction.because(reason))
        }
        Notice::Overdue(timeout) => Err(Reason::UnspecifiedError.because(format_args!(
            "a delivery was not acknowledged within {timeout:?}"
        ))),
        _ => Ok(()),
    }
}
