//! A channel's consumers, their prefetch, and `basic.get`.

use std::collections::BTreeMap;
use std::time::Duration;

use postern_protocol::amqp::frame::Sender;
use postern_protocol::amqp::{Code, Failure, FieldTable, Method};
use postern_protocol::{ConsumerArguments, Table};
use postern_queue::{ConsumerNumber, Terms};
use postern_seams::Random;
use tokio::time::Instant;

use super::awaited::Awaited;
use crate::frontends::amqp::errors::Error;
use crate::frontends::amqp::topology::{queue_name, random_name, table};
use crate::session::{Acks, Consumer, Mailbox, REPLY_QUEUE, Session, UNLIMITED_PREFETCH};

/// To RabbitMQ, a per-consumer prefetch is for later consumers only. Celery, unless the broker calls itself
/// RabbitMQ, uses it to resize those that it has. A consumer that follows within this time shows which is meant.
const RESIZE_DELAY: Duration = Duration::from_millis(250);

pub struct Consuming {
    pub hears_of_cancellations: bool,
    pub tags: BTreeMap<ConsumerNumber, String>,
    /// Of the consumers that have any, as they were encoded.
    arguments: BTreeMap<ConsumerNumber, Box<[u8]>>,
    /// For direct replies, with its consumer's tag.
    pub mailbox: Option<(String, Mailbox)>,
    prefetch: u32,
    shared_prefetch: Option<u32>,
    pub resize_at: Option<Instant>,
}

impl Consuming {
    pub fn new(hears_of_cancellations: bool) -> Self {
        Self {
            hears_of_cancellations,
            tags: BTreeMap::new(),
            arguments: BTreeMap::new(),
            mailbox: None,
            prefetch: UNLIMITED_PREFETCH,
            shared_prefetch: None,
            resize_at: None,
        }
    }

    /// A consumer's tag and arguments.
    pub fn describe(&self, consumer: ConsumerNumber) -> (String, Table) {
        let arguments = self
            .arguments
            .get(&consumer)
            .and_then(|encoded| FieldTable(encoded).to_table().ok());
        (
            self.tags.get(&consumer).cloned().unwrap_or_default(),
            arguments.unwrap_or_default(),
        )
    }

    /// For each consumer, and for all together. 0 is no limit.
    pub fn reported_prefetches(&self) -> (u32, u32) {
        let each = Some(self.prefetch).filter(|count| *count != UNLIMITED_PREFETCH);
        (each.unwrap_or(0), self.shared_prefetch.unwrap_or(0))
    }

    fn number_of(&self, tag: &str) -> Option<ConsumerNumber> {
        self.tags
            .iter()
            .find_map(|(number, other)| (other == tag).then_some(*number))
    }

    fn unused_tag(&self, asked: &str, random: &Random) -> Result<String, Failure> {
        if self.number_of(asked).is_some()
            || self.mailbox.as_ref().is_some_and(|(tag, _)| tag == asked)
        {
            return Err(
                Code::NotAllowed.because(format_args!("attempt to reuse consumer tag {asked:?}"))
            );
        }
        Ok(if asked.is_empty() {
            random_name("amq.ctag", random)
        } else {
            asked.to_owned()
        })
    }

    pub fn take_method(
        &mut self,
        method: Method<'_>,
        session: &mut Session<Awaited>,
        last_declared: &str,
        sender: &mut Sender<'_>,
    ) -> Result<(), Error> {
        let acks = |no_ack| {
            if no_ack {
                Acks::Automatic
            } else {
                Acks::ByClient
            }
        };
        match method {
            Method::BasicQos {
                prefetch_size: 1.., ..
            } => {
                return Err(Code::NotImplemented.because("prefetch_size!=0").into());
            }
            Method::BasicQos {
                prefetch_count,
                global,
                ..
            } => {
                let limit = Some(prefetch_count.into()).filter(|count| *count > 0);
                self.set_prefetch(limit, global, session);
                sender.method(Method::BasicQosOk);
            }
            Method::BasicConsume {
                queue: REPLY_QUEUE,
                consumer_tag,
                no_ack,
                no_wait,
                ..
            } => {
                let tag = self.unused_tag(consumer_tag, session.client().random())?;
                if !no_ack || self.mailbox.is_some() {
                    return Err(Code::PreconditionFailed
                        .because("a channel can have only one direct reply-to consumer, and it must use no-ack mode")
                        .into());
                }
                if !no_wait {
                    sender.method(Method::BasicConsumeOk { consumer_tag: &tag });
                }
                self.mailbox = Some((tag, session.open_mailbox()));
            }
            Method::BasicConsume {
                queue,
                consumer_tag,
                no_ack,
                exclusive,
                no_wait,
                arguments,
                ..
            } => {
                let queue = queue_name(queue, last_declared)?;
                let tag = self.unused_tag(consumer_tag, session.client().random())?;
                let ConsumerArguments {
                    priority,
                    start,
                    wants_receipts,
                } = ConsumerArguments::parse(&table(arguments)?, session.client().now())
                    .map_err(|error| Code::PreconditionFailed.because(error))?;
                let terms = Terms {
                    prefetch: self.prefetch,
                    priority,
                    exclusive,
                    frames: None,
                    start,
                };
                let mut added = None;
                let awaited = |Consumer { number, .. }| {
                    added = Some((number, tag.clone()));
                    Awaited::Consume { tag, no_wait }
                };
                session.consume(&queue, terms, acks(no_ack), wants_receipts, awaited)?;
                if let Some((number, _)) = added.as_ref().filter(|_| !arguments.0.is_empty()) {
                    self.arguments
                        .retain(|number, _| self.tags.contains_key(number));
                    self.arguments.insert(*number, arguments.0.into());
                }
                self.tags.extend(added);
                self.resize_at = None;
            }
            Method::BasicCancel {
                consumer_tag,
                no_wait,
            } => self.cancel(consumer_tag, no_wait, session, sender),
            // Some clients answer a cancellation by the broker.
            Method::BasicCancelOk { .. } => {}
            Method::BasicGet { queue, no_ack } => {
                let queue = queue_name(queue, last_declared)?;
                session.fetch(&queue, acks(no_ack), Awaited::Get)?;
            }
            Method::BasicRecover { requeue: false }
            | Method::BasicRecoverAsync { requeue: false } => {
                return Err(Code::NotImplemented.because("requeue=false").into());
            }
            Method::BasicRecoverAsync { .. } => session.requeue_all(),
            Method::BasicRecover { .. } => {
                session.requeue_all();
                sender.method(Method::BasicRecoverOk);
            }
            _ => {
                let cause = "a client cannot send this method on a channel";
                return Err(Code::CommandInvalid.because(cause).into());
            }
        }
        Ok(())
    }

    /// As in RabbitMQ, a per-consumer limit lifts the shared one.
    fn set_prefetch(
        &mut self,
        limit: Option<u32>,
        is_shared: bool,
        session: &mut Session<Awaited>,
    ) {
        self.shared_prefetch = limit.filter(|_| is_shared);
        if !is_shared {
            self.prefetch = limit.unwrap_or(UNLIMITED_PREFETCH);
            self.resize_at.get_or_insert(Instant::now() + RESIZE_DELAY);
        }
        session.set_prefetch(None, self.shared_prefetch);
    }

    pub fn resize_if_due(&mut self, session: &mut Session<Awaited>) {
        if self.resize_at.take_if(|at| *at <= Instant::now()).is_some() {
            session.set_prefetch(Some(self.prefetch), self.shared_prefetch);
        }
    }

    /// A tag that is not in use is no error.
    fn cancel(
        &mut self,
        tag: &str,
        no_wait: bool,
        session: &mut Session<Awaited>,
        sender: &mut Sender<'_>,
    ) {
        self.mailbox.take_if(|(own, _)| own == tag);
        let awaited = if no_wait {
            Awaited::Nothing
        } else {
            Awaited::Cancel(tag.to_owned())
        };
        let is_awaited = self.number_of(tag).is_some_and(|number| {
            self.tags.remove(&number);
            session.cancel(number, |_| awaited).is_ok()
        });
        if !is_awaited && !no_wait {
            sender.method(Method::BasicCancelOk { consumer_tag: tag });
        }
    }
}
