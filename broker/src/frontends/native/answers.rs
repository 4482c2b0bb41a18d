//! Turns what a session reports into responses and events.

use std::sync::Arc;

use postern_catalog::Queue;
use postern_protocol::encoding::Encoding;
use postern_protocol::native::{
    Answer, Code, Delivered, Failure, Rejection, Tag, Verb, write_consumer_cancelled,
    write_response,
};
use postern_protocol::{Excess, Message, MessageId};
use postern_queue::{Fate, Objection};

use crate::frontends::connection::Outlet;
use crate::session::{Consumer, Copies, DeliveryInfo, Done, Notice, Outcome, SessionError};

/// What the response to a pipelined command will need.
pub struct Awaited {
    pub request_id: String,
    pub verb: Verb,
    pub subject: Subject,
}

pub enum Subject {
    /// With the id of a delayed message.
    Exchange(String, Option<MessageId>),
    Delivery {
        tag: Tag,
        queue: Arc<Queue>,
    },
    Subscription {
        consumer: Consumer,
        prefetch: u32,
    },
    Cancellation(Consumer),
}

pub struct Responder<'a> {
    pub output: &'a mut Vec<u8>,
    pub encoding: Encoding,
    pub connection: u64,
}

impl Responder<'_> {
    pub fn respond(&mut self, request_id: &str, answer: Result<Answer<'_>, Failure>) {
        write_response(self.output, self.encoding, request_id, answer);
    }

    pub fn answer(&mut self, awaited: Awaited, outcome: Outcome) {
        let verb = awaited.verb;
        let answer = outcome.map(|done| match &awaited.subject {
            Subject::Exchange(exchange, delayed_id) => {
                let Copies { queues, duplicates } = if let Done::Published(copies) = done {
                    copies
                } else {
                    Copies::default()
                };
                Answer::Published {
                    exchange,
                    routed_queues: queues,
                    is_duplicate: queues > 0 && duplicates == queues,
                    delayed_id: delayed_id.filter(|_| queues > 0),
                }
            }
            &Subject::Delivery { tag, .. } if verb == Verb::Ack => Answer::Acked { tag },
            Subject::Delivery { tag, queue } => Answer::Nacked {
                tag: *tag,
                queue: &queue.name,
                rejection: rejection(queue, done),
            },
            Subject::Subscription { consumer, prefetch } => self.consuming(consumer, *prefetch),
            Subject::Cancellation(consumer) => Answer::Cancelled {
                tag: self.tag(consumer.number),
                queue: &consumer.queue.name,
            },
        });
        let answer = answer.map_err(|error| failure(verb, error));
        self.respond(&awaited.request_id, answer);
    }

    pub fn consuming<'a>(&self, consumer: &'a Consumer, prefetch: u32) -> Answer<'a> {
        Answer::Consuming {
            tag: self.tag(consumer.number),
            queue: &consumer.queue.name,
            prefetch,
        }
    }

    pub fn notify(&mut self, notice: Notice, outlet: &mut Outlet) {
        match notice {
            Notice::Overdue(_) | Notice::Fetched { .. } => {}
            Notice::Delivery(handed) => {
                let Some(large_send) = handed.large_send else {
                    return self.deliver(&handed.info, &handed.message);
                };
                let encoding = self.encoding;
                let connection = self.connection;
                let encode = move |message: &Message, output: &mut Vec<u8>| {
                    let mut responder = Responder {
                        output,
                        encoding,
                        connection,
                    };
                    responder.deliver(&handed.info, message)
                };
                outlet.send_large(self.output, &handed.message, large_send, encode);
            }
            Notice::Cancelled { consumer, reason } => {
                let tag = self.tag(consumer);
                write_consumer_cancelled(self.output, self.encoding, tag, reason);
            }
        }
    }

    fn deliver(&mut self, info: &DeliveryInfo, message: &Message) {
        let delivery = &info.delivery;
        Delivered {
            consumer_tag: self.tag(delivery.consumer),
            delivery_tag: self.tag(info.tag),
            queue: &info.queue.name,
            delivery_count: delivery.count,
            redelivered: delivery.redelivered,
            offset: delivery.offset(),
            message,
        }
        .write_with(info.receipt.as_deref(), self.output, self.encoding)
    }

    fn tag(&self, number: u64) -> Tag {
        Tag {
            connection: self.connection,
            number,
        }
    }
}

pub fn encoded_response(
    encoding: Encoding,
    request_id: &str,
    answer: Result<Answer<'_>, Failure>,
) -> Vec<u8> {
    let mut response = Vec::new();
    write_response(&mut response, encoding, request_id, answer);
    response
}

fn rejection(queue: &Queue, done: Done) -> Rejection<'_> {
    match (done, &queue.options.dead_letter_queue) {
        (Done::Settled(Fate::DeadLettered), Some(target)) => Rejection::MovedTo(target),
        (Done::Settled(Fate::DeadLettered | Fate::KeptAsDead), _) => Rejection::DeadLettered,
        (Done::Settled(Fate::Requeued), _) => Rejection::Requeued,
        _ => Rejection::Discarded,
    }
}

pub fn failure(verb: Verb, error: SessionError) -> Failure {
    let code = match error {
        SessionError::NoVhostAccess { .. }
        | SessionError::Internal(_)
        | SessionError::Predeclared(_)
        | SessionError::NoTopicPermission { .. }
        | SessionError::NoPermission { .. } => Code::AccessRefused,
        SessionError::NoQueue(_) if verb != Verb::Bind => Code::QueueNotFound,
        SessionError::Exclusive(_)
        | SessionError::Queue {
            objection: Objection::ExclusiveUse,
            ..
        } => Code::ExclusiveQueueAccess,
        SessionError::Argument(_) if verb == Verb::Consume => Code::InvalidOffset,
        SessionError::Excess(Excess::Body { .. }) => Code::MessageTooLarge,
        SessionError::Excess(_) => Code::InvalidHeaders,
        SessionError::Unreadable(_) | SessionError::NoExchange(_) if verb == Verb::SchedulePut => {
            Code::InvalidSchedule
        }
        SessionError::NoConsumer => Code::ConsumerNotFound,
        SessionError::NoDelivery(_) => Code::InvalidDeliveryTag,
        SessionError::Queue {
            objection: Objection::Full,
            ..
        } => Code::QueueFull,
        _ => Code::Failed(verb),
    };
    code.because(error)
}
