//! A client's subscriptions, and the queues and bindings that they need.

use std::collections::BTreeMap;

use postern_protocol::stomp::{
    AckMode, Declaration, Destination, Failure, Frame, Subscribe, SubscriptionKey,
};
use postern_protocol::{ConsumerArguments, Dialect, Table, check_unreserved};
use postern_queue::{ConsumerNumber, Terms};

use super::awaited::{Awaited, Driver, Made, change};
use super::errors::failure;
use crate::session::auth::Access;
use crate::session::{
    Acks, Bound, Client, Consumer, NamedBinding, Session, SessionError, UNLIMITED_PREFETCH,
};

pub struct Subscription {
    pub key: SubscriptionKey,
    pub ack_mode: AckMode,
    /// The queue, if the destination is a topic.
    topic_queue: Option<String>,
}

#[derive(Default)]
pub struct Subscriptions {
    by_number: BTreeMap<ConsumerNumber, Subscription>,
    numbers: BTreeMap<SubscriptionKey, ConsumerNumber>,
}

impl Subscriptions {
    pub fn get(&self, number: ConsumerNumber) -> Option<&Subscription> {
        self.by_number.get(&number)
    }

    pub fn name_of(&self, number: ConsumerNumber) -> String {
        self.get(number)
            .map_or("", |subscription| subscription.key.text())
            .to_owned()
    }

    pub fn prepare(
        &self,
        frame: &Frame<'_>,
        receipt: Option<String>,
        driver: &mut Driver,
    ) -> Result<(), Failure> {
        let mut client = driver.session.client().clone();
        let asked = Subscribe::parse(frame, client.random().draw(), client.now())?;
        if self.numbers.contains_key(&asked.key) {
            return Err(Failure::new(
                "Duplicated subscription identifier",
                format_args!("there is a subscription {:?} already", asked.key.text()),
            ));
        }
        change(driver, receipt, async move {
            make_source(&mut client, &asked).await?;
            Ok(Made::Source(asked.into()))
        });
        Ok(())
    }

    pub fn add(
        &mut self,
        asked: Subscribe,
        receipt: Option<String>,
        session: &mut Session<Awaited>,
    ) -> Result<(), Failure> {
        let ConsumerArguments {
            priority,
            start,
            wants_receipts,
        } = asked.arguments;
        let terms = Terms {
            prefetch: asked.prefetch.unwrap_or(UNLIMITED_PREFETCH),
            priority,
            start,
            ..Terms::default()
        };
        let acks = if asked.ack_mode == AckMode::Auto {
            Acks::Automatic
        } else {
            Acks::ByClient
        };
        let topic_queue =
            matches!(asked.destination, Destination::Topic(_)).then(|| asked.queue.clone());
        let note = |Consumer { number, .. }| {
            self.numbers.insert(asked.key.clone(), number);
            self.by_number.insert(
                number,
                Subscription {
                    key: asked.key,
                    ack_mode: asked.ack_mode,
                    topic_queue,
                },
            );
            receipt.into()
        };
        session
            .consume(&asked.queue, terms, acks, wants_receipts, note)
            .map_err(failure)
    }

    pub fn add_for_replies(
        &mut self,
        id: String,
        queue: &str,
        session: &mut Session<Awaited>,
    ) -> Result<(), Failure> {
        let asked = Subscribe {
            key: SubscriptionKey::Id(id),
            destination: Destination::ExistingQueue(queue.to_owned()),
            queue: queue.to_owned(),
            declaration: None,
            ack_mode: AckMode::Auto,
            prefetch: None,
            arguments: ConsumerArguments::default(),
        };
        self.add(asked, None, session)
    }

    /// With `durable`, a topic's queue is deleted too.
    pub fn cancel(
        &mut self,
        frame: &Frame<'_>,
        receipt: Option<String>,
        driver: &mut Driver,
    ) -> Result<(), Failure> {
        let (key, is_durable) = (SubscriptionKey::of(frame)?, frame.is_durable()?);
        let number = self.numbers.remove(&key).ok_or_else(|| {
            Failure::new(
                "No subscription found",
                "UNSUBSCRIBE must name a subscription of this connection",
            )
        })?;
        let doomed = self
            .by_number
            .remove(&number)
            .and_then(|ended| ended.topic_queue)
            .filter(|_| is_durable);
        // It is gone already if its queue is.
        _ = driver.session.cancel(number, |_| Awaited::default());
        let mut client = driver.session.client().clone();
        change(driver, receipt, async move {
            match doomed {
                Some(queue) => match client.delete_queue(&queue, &client.auditor("STOMP")).await {
                    Ok(_) | Err(SessionError::NoQueue(_)) => Ok(Made::Nothing),
                    Err(error) => Err(failure(error)),
                },
                None => Ok(Made::Nothing),
            }
        });
        Ok(())
    }
}

pub async fn declare(client: &mut Client, queue: &Declaration) -> Result<(), Failure> {
    let Declaration {
        name,
        options,
        is_stated,
    } = queue;
    if !client.has_destination(name) {
        check_unreserved(name).map_err(|error| Failure::new("access_refused", error))?;
    }
    match is_stated {
        true => client.declare_queue(name, options).await.map(drop),
        false => client.ensure_queue(name, options).await.map(drop),
    }
    .map_err(failure)
}

async fn make_source(client: &mut Client, asked: &Subscribe) -> Result<(), Failure> {
    let Some(queue) = &asked.declaration else {
        return Ok(());
    };
    let (exchange, routing_key) = asked.destination.route();
    let binding = NamedBinding {
        exchange,
        destination: Bound::Queue(&queue.name),
        routing_key,
        arguments: &Table::new(),
        dialect: Dialect::Amqp,
    };
    // A refused subscription must leave no queue behind, where messages would pile up.
    client.check(Access::Read, &queue.name).map_err(failure)?;
    if exchange.is_empty() {
        return declare(client, queue).await;
    }
    client
        .check_source(&binding)
        .and_then(|()| client.check(Access::Write, &queue.name))
        .and_then(|()| client.exchange_options(exchange))
        .map_err(failure)?;
    declare(client, queue).await?;
    client.bind(binding).await.map(drop).map_err(failure)
}
