//! A channel's consumers, their prefetch, and `basic.get`.

use std::collections::BTreeMap;
use std::time::Duration;

use postern_protocol::amqp::frame::Sender;
use postern_protocol::amqp::{Code, Failure, Method};
use postern_protocol::{ConsumerArguments, Timestamp};
use tokio::time::Instant;

use super::Channel;
use super::answers::Awaited;
use crate::frontends::amqp::topology::{queue_name, random_name, table};
use crate::session::{Acks, Consumer, Mailbox, REPLY_QUEUE, UNLIMITED_PREFETCH};
use postern_queue::{ConsumerNumber, Terms};

/// To RabbitMQ, a per-consumer prefetch is for later consumers only. Celery, unless the broker calls itself
/// RabbitMQ, uses it to resize those that it has. A consumer that follows within this time shows which is meant.
const RESIZE_DELAY: Duration = Duration::from_millis(250);

pub struct Consuming {
    pub hears_of_cancellations: bool,
    pub tags: BTreeMap<ConsumerNumber, String>,
    /// For direct replies, with its consumer's tag.
    pub mailbox: Option<(String, Mailbox)>,
    prefetch: u32,
    shared_prefetch: Option<u32>,
    pub resize_at: Option<Instant>,
}

impl Consuming {
    pub fn new(hears_of_cancellations: bool) -> Self {
        let (tags, mailbox, shared_prefetch, resize_at) = Default::default();
        Self {
            hears_of_cancellations,
            tags,
            mailbox,
            prefetch: UNLIMITED_PREFETCH,
            shared_prefetch,
            resize_at,
        }
    }

    fn number_of(&self, tag: &str) -> Option<ConsumerNumber> {
        self.tags
            .iter()
            .find_map(|(number, other)| (other == tag).then_some(*number))
    }

    fn unused_tag(&self, asked: &str) -> Result<String, Failure> {
        if self.number_of(asked).is_some()
            || self.mailbox.as_ref().is_some_and(|(tag, _)| tag == asked)
        {
            return Err(
                Code::NotAllowed.because(format_args!("attempt to reuse consumer tag {asked:?}"))
            );
        }
        Ok(if asked.is_empty() {
            random_name("amq.ctag")
        } else {
            asked.to_owned()
        })
    }
}

impl Channel {
    pub(super) fn take_consumer_method(
        &mut self,
        method: Method<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<(), Failure> {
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
                return Err(Code::NotImplemented.because("prefetch_size!=0"));
            }
            Method::BasicQos {
                prefetch_count,
                global,
                ..
            } => {
                self.set_prefetch(
                    Some(prefetch_count.into()).filter(|count| *count > 0),
                    global,
                );
                sender.method(Method::BasicQosOk);
            }
            Method::BasicConsume {
                queue: REPLY_QUEUE,
                consumer_tag,
                no_ack,
                no_wait,
                ..
            } => {
                let tag = self.consuming.unused_tag(consumer_tag)?;
                if !no_ack || self.consuming.mailbox.is_some() {
                    return Err(Code::PreconditionFailed
                        .because("a channel can have one reply consumer, which must be no-ack"));
                }
                if !no_wait {
                    sender.method(Method::BasicConsumeOk { consumer_tag: &tag });
                }
                self.consuming.mailbox = Some((tag, self.session.open_mailbox()));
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
                let (queue, tag) = (
                    queue_name(queue, &self.last_declared)?,
                    self.consuming.unused_tag(consumer_tag)?,
                );
                let ConsumerArguments { priority, start } =
                    ConsumerArguments::parse(&table(arguments)?, Timestamp::now())
                        .map_err(|error| Code::PreconditionFailed.because(error))?;
                let terms = Terms {
                    prefetch: self.consuming.prefetch,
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
                self.on_session(|session| session.consume(&queue, terms, acks(no_ack), awaited))?;
                self.consuming.tags.extend(added);
                self.consuming.resize_at = None;
            }
            Method::BasicCancel {
                consumer_tag,
                no_wait,
            } => self.cancel(consumer_tag, no_wait, sender),
            // Some clients answer a cancellation by the broker.
            Method::BasicCancelOk { .. } => {}
            Method::BasicGet { queue, no_ack } => {
                let queue = queue_name(queue, &self.last_declared)?;
                self.on_session(|session| session.fetch(&queue, acks(no_ack), Awaited::Get))?;
            }
            Method::BasicRecover { requeue: false }
            | Method::BasicRecoverAsync { requeue: false } => {
                return Err(Code::NotImplemented.because("requeue=false"));
            }
            Method::BasicRecoverAsync { .. } => self.session.requeue_all(),
            Method::BasicRecover { .. } => {
                self.session.requeue_all();
                sender.method(Method::BasicRecoverOk);
            }
            _ => {
                return Err(
                    Code::CommandInvalid.because("a client cannot send this method on a channel")
                );
            }
        }
        Ok(())
    }

    /// As in RabbitMQ, a per-consumer limit lifts the shared one.
    fn set_prefetch(&mut self, limit: Option<u32>, is_shared: bool) {
        let consuming = &mut self.consuming;
        consuming.shared_prefetch = limit.filter(|_| is_shared);
        if !is_shared {
            consuming.prefetch = limit.unwrap_or(UNLIMITED_PREFETCH);
            consuming
                .resize_at
                .get_or_insert(Instant::now() + RESIZE_DELAY);
        }
        self.session.set_prefetch(None, consuming.shared_prefetch);
    }

    pub(super) fn resize_if_due(&mut self) {
        if self
            .consuming
            .resize_at
            .take_if(|at| *at <= Instant::now())
            .is_some()
        {
            self.session.set_prefetch(
                Some(self.consuming.prefetch),
                self.consuming.shared_prefetch,
            );
        }
    }

    /// A tag that is not in use is no error.
    fn cancel(&mut self, tag: &str, no_wait: bool, sender: &mut Sender<'_>) {
        self.consuming.mailbox.take_if(|(own, _)| own == tag);
        let is_awaited = self.consuming.number_of(tag).is_some_and(|number| {
            self.consuming.tags.remove(&number);
            self.session
                .cancel(number, |_| {
                    if no_wait {
                        Awaited::Nothing
                    } else {
                        Awaited::Cancel(tag.to_owned())
                    }
                })
                .is_ok()
        });
        if !is_awaited && !no_wait {
            sender.method(Method::BasicCancelOk { consumer_tag: tag });
        }
    }
}
