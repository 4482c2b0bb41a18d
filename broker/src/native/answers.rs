//! Turns what a session reports into responses and events.

use std::sync::Arc;

use postern_cluster::catalog::Queue;
use postern_protocol::encoding::Encoding;
use postern_protocol::native::{
    Answer, Code, Delivered, Failure, Rejection, Tag, Verb, write_consumer_cancelled, write_response,
};

use crate::queue::Fate;
use crate::session::{Consumer, Done, Notice, Outcome, SessionError};

/// What the response to a pipelined command will need.
pub struct Awaited {
    pub request_id: String,
    pub verb: Verb,
    pub subject: Subject,
}

pub enum Subject {
    Exchange(String),
    Delivery { tag: Tag, queue: Arc<Queue> },
    Consumer(Consumer),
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

    pub fn answer(&mut self, Awaited { request_id, verb, subject }: Awaited, outcome: Outcome) {
        let answer = outcome.map(|done| match &subject {
            Subject::Exchange(exchange) => Answer::Published {
                exchange,
                routed_queues: if let Done::Published(count) = done { count } else { 0 },
            },
            &Subject::Delivery { tag, .. } if verb == Verb::Ack => Answer::Acked { tag },
            Subject::Delivery { tag, queue } => {
                Answer::Nacked { tag: *tag, queue: &queue.name, rejection: rejection(queue, done) }
            }
            Subject::Consumer(consumer) if verb == Verb::Consume => self.consuming(consumer),
            Subject::Consumer(consumer) => {
                Answer::Cancelled { tag: self.tag(consumer.number), queue: &consumer.queue.name }
            }
        });
        self.respond(&request_id, answer.map_err(|error| failure(verb, error)));
    }

    pub fn consuming<'a>(&self, consumer: &'a Consumer) -> Answer<'a> {
        Answer::Consuming {
            tag: self.tag(consumer.number),
            queue: &consumer.queue.name,
            prefetch: consumer.prefetch,
        }
    }

    pub fn notify(&mut self, notice: Notice) {
        match notice {
            Notice::Delivery { tag, queue, delivery } => Delivered {
                consumer_tag: self.tag(delivery.consumer),
                delivery_tag: self.tag(tag),
                queue: &queue.name,
                delivery_count: delivery.count,
                redelivered: delivery.redelivered,
                message: &delivery.message,
            }
            .write(self.output, self.encoding),
            Notice::Cancelled { consumer, reason } => {
                let tag = self.tag(consumer);
                write_consumer_cancelled(self.output, self.encoding, tag, reason);
            }
        }
    }

    fn tag(&self, number: u64) -> Tag {
        Tag { connection: self.connection, number }
    }
}

fn rejection(queue: &Queue, done: Done) -> Rejection<'_> {
    match (done, &queue.options.dead_letter_queue) {
        (Done::Settled(Fate::DeadLettered), Some(target)) => Rejection::MovedTo(target),
        (Done::Settled(Fate::KeptAsDead), _) => Rejection::KeptAsDead,
        (Done::Settled(Fate::Requeued), _) => Rejection::Requeued,
        _ => Rejection::Discarded,
    }
}

pub fn failure(verb: Verb, error: SessionError) -> Failure {
    let code = match error {
        SessionError::NoVhostAccess { .. } | SessionError::NoPermission { .. } => Code::AccessRefused,
        SessionError::NoQueue(_) if verb != Verb::Bind => Code::QueueNotFound,
        SessionError::Exclusive(_) => Code::ExclusiveQueueAccess,
        SessionError::NoConsumer => Code::ConsumerNotFound,
        SessionError::NoDelivery => Code::InvalidDeliveryTag,
        _ => Code::Failed(verb),
    };
    code.because(error)
}
