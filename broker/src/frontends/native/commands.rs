//! Starts each command.

use futures_util::FutureExt;
use postern_protocol::native::{
    Answer, Code, Command, Connect, Failure, FrameLimit, Request, Tag, Verb,
};
use postern_protocol::{Message, MessageId, Timestamp};

use super::answers::{Awaited, Responder, Subject, failure};
use super::{Finished, Native, catalog};
use crate::server::node::Node;
use crate::session::{Acks, Client, Session, SessionError, Tags};
use postern_queue::{Terms, Verdict};

impl Native {
    /// Returns false, having done nothing, if the command must wait for earlier ones.
    pub(super) fn try_command(&mut self, request: &Request<'_>, output: &mut Vec<u8>) -> bool {
        let verb = match request.verb() {
            verb @ Ok(Verb::Connect | Verb::Auth) => verb,
            _ if self.session.is_none() => {
                Err(Code::AuthRequired.because("log in with CONNECT and AUTH first"))
            }
            verb => verb,
        };
        let is_pipelined = matches!(
            verb,
            Ok(Verb::Publish | Verb::Ack | Verb::Nack | Verb::Heartbeat)
        );
        if !is_pipelined
            && self
                .session
                .as_ref()
                .is_some_and(|session| !session.is_idle())
        {
            return false;
        }
        // Made first, because the answer to CONNECT is in the encoding of its request.
        let mut responder = self.responder(output);
        if let Err(failure) = verb.and_then(|verb| self.start(verb, request, &mut responder)) {
            responder.respond(&request.id, Err(failure));
        }
        true
    }

    fn start(
        &mut self,
        verb: Verb,
        request: &Request<'_>,
        responder: &mut Responder<'_>,
    ) -> Result<(), Failure> {
        let (frames, id) = (self.frames(), &*request.id);
        let Some(session) = self.session.as_mut().filter(|_| verb != Verb::Connect) else {
            return self.greet(verb, request, responder);
        };
        if verb == Verb::Auth {
            return Err(Code::AlreadyAuthenticated.because("this connection has logged in already"));
        }
        let awaited = |subject| Awaited {
            request_id: id.to_owned(),
            verb,
            subject,
        };
        let own = |tag: Tag| (tag.connection == self.id.number).then_some(tag.number);
        let settle = |session: &mut Session<Awaited>, tag, verdict| {
            let queue = own(tag)
                .and_then(|number| session.queue_of(number))
                .ok_or(SessionError::NoDelivery(tag.number))?;
            session.settle(
                Tags::One(tag.number),
                verdict,
                awaited(Subject::Delivery { tag, queue }),
            )
        };
        let started = match request.command()? {
            Command::Publish(publish) => {
                let message = Message::new(
                    MessageId::from_random(rand::random()),
                    Timestamp::now(),
                    publish.draft(),
                );
                check_deliverable(&message, frames)?;
                session.publish(
                    awaited(Subject::Exchange(message.exchange().to_owned())),
                    message,
                )
            }
            Command::Ack { tag } => settle(session, tag, Verdict::Ack),
            Command::Nack {
                tag,
                requeue: false,
                ..
            } => settle(session, tag, Verdict::Discard),
            Command::Nack { tag, delay, .. } => settle(
                session,
                tag,
                delay.map_or(Verdict::Requeue, Verdict::RequeueAfter),
            ),
            Command::Consume {
                queue,
                prefetch,
                start,
            } => match session.consumer_on(&queue) {
                Some(_) if start.is_some() => {
                    return Err(Code::InvalidOffset
                        .because("offset cannot move a consumer; CANCEL it first"));
                }
                Some((consumer, prefetch)) => {
                    responder.respond(id, Ok(responder.consuming(&consumer, prefetch)));
                    Ok(())
                }
                None => {
                    let terms = Terms {
                        prefetch,
                        frames: Some(frames),
                        start,
                        ..Terms::default()
                    };
                    session.consume(&queue, terms, Acks::ByClient, |consumer| {
                        awaited(Subject::Subscription { consumer, prefetch })
                    })
                }
            },
            Command::Cancel { tag } => (tag.and_then(own).ok_or(SessionError::NoConsumer))
                .and_then(|number| {
                    session.cancel(number, |consumer| awaited(Subject::Cancellation(consumer)))
                }),
            Command::Heartbeat => {
                responder.respond(id, Ok(Answer::Heartbeat));
                Ok(())
            }
            Command::Change(change) => {
                self.task = Some(
                    catalog::change(
                        session.client().clone(),
                        verb,
                        change,
                        id.to_owned(),
                        frames.encoding,
                    )
                    .boxed_local(),
                );
                Ok(())
            }
            Command::Connect(_) | Command::Auth { .. } => Ok(()),
        };
        started.map_err(|error| failure(verb, error))
    }

    fn greet(
        &mut self,
        verb: Verb,
        request: &Request<'_>,
        responder: &mut Responder<'_>,
    ) -> Result<(), Failure> {
        if verb == Verb::Auth && self.settings.is_none() {
            return Err(Code::ConnectRequired.because("send CONNECT before AUTH"));
        }
        match (request.command()?, &self.settings) {
            (Command::Connect(asked), Some(settings))
                if asked.client_name != settings.client_name =>
            {
                return Err(Code::AlreadyConnected
                    .because("this connection already has another clientName"));
            }
            (Command::Connect(asked), _) => {
                let settings = self.settings.get_or_insert(asked);
                responder.respond(
                    &request.id,
                    Ok(Answer::Connected {
                        connection: self.id.number,
                        settings,
                    }),
                );
            }
            (Command::Auth { username, password }, Some(settings)) => {
                self.task = Some(
                    self.log_in(settings.clone(), request.id.to_string(), username, password)
                        .boxed_local(),
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn log_in(
        &self,
        settings: Connect,
        request_id: String,
        user: String,
        password: String,
    ) -> impl Future<Output = Finished> + use<> {
        let (node, id, peer) = (self.node.clone(), self.id, self.peer);
        async move {
            let login = Client::log_in(&node, peer, &user, &password).await;
            let client =
                login.and_then(|login| Client::enter(node.clone(), id, login, &settings.vhost));
            let other_nodes = &other_nodes(&node);
            let answer = match &client {
                Ok(client) => {
                    client.close_when_expelled();
                    Ok(Answer::Authenticated {
                        connection: id.number,
                        username: client.user(),
                        other_nodes,
                    })
                }
                Err(error) => {
                    tracing::warn!(%peer, client = ?settings.client_name, vhost = ?settings.vhost, "refused a login");
                    Err(failure(Verb::Auth, error.clone()))
                }
            };
            let response = Finished::responding(settings.frames.encoding, &request_id, answer);
            Finished {
                logged_in: client.ok(),
                ..response
            }
        }
    }
}

fn other_nodes(node: &Node) -> Vec<String> {
    let catalog = node.cluster.catalog();
    let others = catalog
        .nodes()
        .iter()
        .filter(|(id, _)| **id != node.cluster.node());
    others
        .filter_map(|(_, other)| other.native_address.clone())
        .collect()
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
