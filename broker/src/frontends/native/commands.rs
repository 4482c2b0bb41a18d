//! Starts each command of a client that has logged in.

use postern_protocol::native::{Answer, Code, Command, Failure, FrameLimit, Request, Tag, Verb};
use postern_protocol::{Message, SizeLimit};
use postern_queue::{Terms, Verdict};

use super::answers::{Awaited, Responder, Subject, failure};
use super::{catalog, scheduling};
use crate::frontends::connection::SessionDriver;
use crate::session::{Acks, Session, SessionError, Tags};

/// A change to the catalog yields its response.
pub type Driver = SessionDriver<Awaited, Vec<u8>>;

pub fn start(
    driver: &mut Driver,
    verb: Verb,
    request: &Request<'_>,
    frames: FrameLimit,
    responder: &mut Responder<'_>,
) -> Result<(), Failure> {
    let session = &mut driver.session;
    let id = &*request.id;
    let awaited = |subject| Awaited {
        request_id: id.to_owned(),
        verb,
        subject,
    };
    let connection = responder.connection;
    let own = |tag: Tag| (tag.connection == connection).then_some(tag.number);
    let settle = |session: &mut Session<Awaited>, tag, verdict| {
        let queue = own(tag).and_then(|number| session.queue_of(number));
        let queue = queue.ok_or(SessionError::NoDelivery(tag.number))?;
        let subject = Subject::Delivery { tag, queue };
        session.settle(Tags::One(tag.number), verdict, awaited(subject))
    };
    let started = match request.command_at(|| session.client().now())? {
        Command::Publish(publish) => {
            let client = session.client();
            let message = Message::new(client.new_message_id(), client.now(), publish.draft());
            check_deliverable(&message, frames)?;
            let subject = Subject::Exchange(message.exchange().to_owned(), message.id_if_delayed());
            session.publish(awaited(subject), message)
        }
        Command::Ack { tag } => settle(session, tag, Verdict::Ack),
        Command::DeadLetter { tag } => settle(session, tag, Verdict::DeadLetter),
        Command::Nack { tag, requeue, .. } if !requeue => settle(session, tag, Verdict::Discard),
        Command::Nack { tag, delay, .. } => {
            let verdict = delay.map_or(Verdict::Requeue, Verdict::RequeueAfter);
            settle(session, tag, verdict)
        }
        Command::Consume {
            queue,
            prefetch,
            start,
            wants_receipts,
        } => match session.consumer_on(&queue) {
            Some(_) if start.is_some() => {
                let cause = "offset cannot be changed on an existing consumer; CANCEL it first";
                return Err(Code::InvalidOffset.because(cause));
            }
            Some((consumer, _)) if consumer.has_receipts != wants_receipts => {
                return Err(Code::InvalidReceipts
                    .because("receipts cannot be changed on a consumer; CANCEL it first"));
            }
            Some((consumer, prefetch)) => {
                responder.respond(id, Ok(responder.consuming(&consumer, prefetch)));
                Ok(())
            }
            None => {
                let terms = Terms {
                    prefetch,
                    frames: Some(SizeLimit(frames)),
                    start,
                    ..Terms::default()
                };
                session.consume(&queue, terms, Acks::ByClient, wants_receipts, |consumer| {
                    awaited(Subject::Subscription { consumer, prefetch })
                })
            }
        },
        Command::Cancel { tag } => match tag.and_then(own) {
            Some(number) => {
                session.cancel(number, |consumer| awaited(Subject::Cancellation(consumer)))
            }
            None => Err(SessionError::NoConsumer),
        },
        Command::Heartbeat => {
            responder.respond(id, Ok(Answer::Heartbeat));
            Ok(())
        }
        Command::Change(change) => {
            let client = session.client().clone();
            let changing = catalog::change(client, verb, change, id.to_owned(), frames.encoding);
            driver.begin_change(changing);
            Ok(())
        }
        Command::Scheduling(command) => {
            let client = session.client().clone();
            driver.begin_change(scheduling::respond(
                client,
                verb,
                command,
                id.to_owned(),
                frames,
            ));
            Ok(())
        }
        Command::Connect(_) | Command::Auth { .. } => Ok(()),
    };
    started.map_err(|error| failure(verb, error))
}

fn check_deliverable(message: &Message, frames: FrameLimit) -> Result<(), Failure> {
    if frames.admits_new(message) {
        return Ok(());
    }
    let limit = frames.max_size;
    Err(Code::MessageTooLarge.because(format_args!(
        "a delivery of this message would not fit in a frame of {limit} bytes"
    )))
}
