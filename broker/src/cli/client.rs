//! A pipelining client of the native protocol, for `publish`, `consume` and `bench`.

use bytes::{Buf, BytesMut};
use postern_cluster::Stream;
use postern_protocol::encoding::{Encode, Encoding, ObjectWriter, Raw, Text};
use postern_protocol::native::client::{Incoming, Refusal, write_command};
use postern_protocol::native::{Code, Verb, frame};

use super::CliError;
use super::login::LoginArgs;
use super::socket::{self, Outgoing};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection")]
pub struct ConnectArgs {
    /// Any node's native address, after tls:// if it takes TLS
    #[arg(
        long,
        env = "POSTERN_ADDRESS",
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:5678"
    )]
    pub address: String,
    /// The virtual host
    #[arg(long, default_value = "/")]
    pub vhost: String,
    #[command(flatten)]
    pub login: LoginArgs,
}

pub struct Client {
    stream: Stream,
    pub inbox: Inbox,
    pub outbox: Outbox,
}

pub struct Inbox {
    encoding: Encoding,
    bytes: BytesMut,
    /// The length of the frame that was last handed out.
    taken: usize,
}

pub struct Outbox {
    encoding: Encoding,
    outgoing: Outgoing,
}

pub enum Heard<'a> {
    Response {
        id: u64,
        result: Result<Raw<'a>, Refusal>,
    },
    Delivery {
        tag: Raw<'a>,
        body: &'a [u8],
    },
}

impl Client {
    pub async fn open(
        args: &ConnectArgs,
        encoding: Encoding,
        max_frame_size: usize,
    ) -> Result<Self, CliError> {
        let greet = async |stream| {
            let mut client = Self {
                stream,
                inbox: Inbox {
                    encoding: Encoding::Json,
                    bytes: BytesMut::new(),
                    taken: 0,
                },
                outbox: Outbox {
                    encoding: Encoding::Json,
                    outgoing: Outgoing::default(),
                },
            };

            let connect = |payload: &mut ObjectWriter<'_>| {
                payload
                    .field("clientName", "postern-cli")
                    .field("vhost", &args.vhost);
                payload
                    .field("encoding", encoding.name())
                    .field("maxFrameSize", max_frame_size as u64);
            };
            client.call(Verb::Connect, connect).await?;
            (client.inbox.encoding, client.outbox.encoding) = (encoding, encoding);
            let LoginArgs { user, password, .. } = &args.login;
            client
                .call(Verb::Auth, |payload| {
                    _ = payload.field("username", user).field("password", password)
                })
                .await?;
            Ok(client)
        };
        socket::connect(&args.address, "--address", &args.login, greet).await
    }

    pub async fn call(
        &mut self,
        verb: Verb,
        fill: impl FnOnce(&mut ObjectWriter<'_>),
    ) -> Result<(), CliError> {
        self.ask(verb, fill, |_| ()).await
    }

    /// For use while nothing else is expected.
    async fn ask<T>(
        &mut self,
        verb: Verb,
        fill: impl FnOnce(&mut ObjectWriter<'_>),
        read: impl FnOnce(Raw<'_>) -> T,
    ) -> Result<T, CliError> {
        self.outbox.send(verb, 0, fill);
        loop {
            match self.inbox.next()? {
                Some(Heard::Response { result, .. }) => return Ok(read(result?)),
                Some(Heard::Delivery { .. }) => return Err(CliError::NotPostern),
                None => self.transfer().await?,
            }
        }
    }

    /// Leaves alone a queue that exists with other settings, or that this user may not declare.
    pub async fn declare_if_missing(&mut self, queue: &str) -> Result<(), CliError> {
        let harmless =
            [Code::Failed(Verb::QueueDeclare), Code::AccessRefused].map(|code| code.to_string());
        match self
            .call(Verb::QueueDeclare, |payload| {
                _ = payload.field("name", queue)
            })
            .await
        {
            Err(CliError::Refused(refusal)) if harmless.contains(&refusal.code) => Ok(()),
            declared => declared,
        }
    }

    /// Returns the consumer's tag.
    pub async fn consume(&mut self, queue: &str, prefetch: u16) -> Result<String, CliError> {
        let consume = |payload: &mut ObjectWriter<'_>| {
            _ = payload
                .field("queueName", queue)
                .field("prefetch", u32::from(prefetch))
        };
        let tag = |answer: Raw<'_>| Some(answer.pick(["consumerTag"])?[0]?.as_text()?.into_owned());
        self.ask(Verb::Consume, consume, tag)
            .await?
            .ok_or(CliError::NotPostern)
    }

    pub async fn flush(&mut self) -> Result<(), CliError> {
        self.outbox.outgoing.flush(&mut self.stream).await
    }

    pub async fn transfer(&mut self) -> Result<(), CliError> {
        self.outbox
            .outgoing
            .transfer(&mut self.stream, &mut self.inbox.bytes)
            .await
    }
}

impl Outbox {
    pub fn send(&mut self, verb: Verb, id: u64, fill: impl FnOnce(&mut ObjectWriter<'_>)) {
        write_command(
            &mut self.outgoing.bytes,
            self.encoding,
            verb,
            Text(id),
            fill,
        );
    }

    pub fn ack(&mut self, tag: impl Encode) {
        self.send(Verb::Ack, 0, |payload| {
            _ = payload.field("deliveryTag", tag)
        });
    }
}

impl Inbox {
    /// The next of the frames that have been read.
    pub fn next(&mut self) -> Result<Option<Heard<'_>>, CliError> {
        self.bytes.advance(std::mem::take(&mut self.taken));
        loop {
            let found = frame::peek(&self.bytes[self.taken..], frame::LARGEST_MAX_SIZE);
            let Some(frame) = found.map_err(|_| CliError::NotPostern)? else {
                return Ok(None);
            };
            self.taken += frame::PREFIX_LEN + frame.len();
            return match Incoming::parse(self.encoding, frame).ok_or(CliError::NotPostern)? {
                Incoming::Response { request_id, result } => Ok(Some(Heard::Response {
                    id: request_id.parse().map_err(|_| CliError::NotPostern)?,
                    result,
                })),
                Incoming::Delivery { tag, body } => Ok(Some(Heard::Delivery { tag, body })),
                Incoming::ConsumerCancelled { reason } => {
                    Err(CliError::Cancelled(reason.into_owned()))
                }
                Incoming::Error(refusal) => Err(refusal.into()),
                Incoming::UnknownEvent => continue,
            };
        }
    }
}

/// From the answer to a PUBLISH.
pub fn was_routed(answer: Raw<'_>) -> bool {
    answer
        .pick(["routedQueues"])
        .and_then(|[count]| count?.as_u64())
        .is_some_and(|count| count > 0)
}
