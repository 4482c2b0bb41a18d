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
    /// Native protocol address of any node; write tls://HOST:PORT if the node uses TLS
    #[arg(long, env = "POSTERN_ADDRESS", value_name = "HOST:PORT")]
    #[arg(default_value = "127.0.0.1:5678")]
    pub address: String,
    /// Virtual host to connect to
    #[arg(long, default_value = "/")]
    pub vhost: String,
    #[command(flatten)]
    pub login: LoginArgs,
}

pub struct Client {
    stream: Stream,
    pub reader: FrameReader,
    pub writer: FrameWriter,
}

#[derive(Default)]
pub struct FrameReader {
    encoding: Encoding,
    bytes: BytesMut,
    /// The length of the frame that was last handed out.
    taken: usize,
}

#[derive(Default)]
pub struct FrameWriter {
    encoding: Encoding,
    outgoing: Outgoing,
}

pub enum Received<'a> {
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
            // Frames are JSON until CONNECT has chosen an encoding.
            let mut client = Self {
                stream,
                reader: FrameReader::default(),
                writer: FrameWriter::default(),
            };
            let connect = |payload: &mut ObjectWriter<'_>| {
                payload
                    .field("clientName", "postern-cli")
                    .field("vhost", &args.vhost)
                    .field("encoding", encoding.name())
                    .field("maxFrameSize", max_frame_size as u64);
            };
            client.ask(Verb::Connect, connect, |_| ()).await?;
            client.reader.encoding = encoding;
            client.writer.encoding = encoding;
            let LoginArgs { user, password, .. } = &args.login;
            let credentials = [("username", &**user), ("password", password)];
            client.call(Verb::Auth, &credentials).await?;
            Ok(client)
        };
        socket::connect(&args.address, "--address", &args.login, greet).await
    }

    /// Sends a command whose fields are all text, and waits until it has succeeded.
    pub async fn call(&mut self, verb: Verb, fields: &[(&str, &str)]) -> Result<(), CliError> {
        let fill = |payload: &mut ObjectWriter<'_>| {
            for (key, text) in fields {
                payload.field(key, text);
            }
        };
        self.ask(verb, fill, |_| ()).await
    }

    /// For use while nothing else is expected.
    async fn ask<T>(
        &mut self,
        verb: Verb,
        fill: impl FnOnce(&mut ObjectWriter<'_>),
        read: impl FnOnce(Raw<'_>) -> T,
    ) -> Result<T, CliError> {
        self.writer.send(verb, 0, fill);
        loop {
            match self.reader.next()? {
                Some(Received::Response { result, .. }) => return Ok(read(result?)),
                Some(Received::Delivery { .. }) => return Err(CliError::NotPostern),
                None => self.transfer().await?,
            }
        }
    }

    /// Leaves alone a queue that exists with other settings, or that this user may not declare.
    pub async fn declare_if_missing(&mut self, queue: &str) -> Result<(), CliError> {
        let harmless =
            [Code::Failed(Verb::QueueDeclare), Code::AccessRefused].map(|code| code.to_string());
        match self.call(Verb::QueueDeclare, &[("name", queue)]).await {
            Err(CliError::Refused(refusal)) if harmless.contains(&refusal.code) => Ok(()),
            declared => declared,
        }
    }

    /// Returns the consumer's tag.
    pub async fn consume(&mut self, queue: &str, prefetch: u16) -> Result<String, CliError> {
        let consume = |payload: &mut ObjectWriter<'_>| {
            payload.field("queueName", queue);
            payload.field("prefetch", u32::from(prefetch));
        };
        let tag = |answer: Raw<'_>| Some(answer.pick(["consumerTag"])?[0]?.as_text()?.into_owned());
        let tag = self.ask(Verb::Consume, consume, tag).await?;
        tag.ok_or(CliError::NotPostern)
    }

    pub async fn flush(&mut self) -> Result<(), CliError> {
        self.writer.outgoing.flush(&mut self.stream).await
    }

    pub async fn transfer(&mut self) -> Result<(), CliError> {
        let input = &mut self.reader.bytes;
        self.writer.outgoing.transfer(&mut self.stream, input).await
    }
}

impl FrameWriter {
    pub fn send(&mut self, verb: Verb, id: u64, fill: impl FnOnce(&mut ObjectWriter<'_>)) {
        let out = &mut self.outgoing.bytes;
        write_command(out, self.encoding, verb, Text(id), fill);
    }

    pub fn ack(&mut self, tag: impl Encode) {
        self.send(Verb::Ack, 0, |payload| {
            _ = payload.field("deliveryTag", tag)
        });
    }
}

impl FrameReader {
    /// The next of the frames that have been read.
    pub fn next(&mut self) -> Result<Option<Received<'_>>, CliError> {
        self.bytes.advance(std::mem::take(&mut self.taken));
        loop {
            let found = frame::peek(&self.bytes[self.taken..], frame::LARGEST_MAX_SIZE);
            let Some(frame) = found.map_err(|_| CliError::NotPostern)? else {
                return Ok(None);
            };
            self.taken += frame::PREFIX_LEN + frame.len();
            return match Incoming::parse(self.encoding, frame).ok_or(CliError::NotPostern)? {
                Incoming::Response { request_id, result } => Ok(Some(Received::Response {
                    id: request_id.parse().map_err(|_| CliError::NotPostern)?,
                    result,
                })),
                Incoming::Delivery { tag, body } => Ok(Some(Received::Delivery { tag, body })),
                Incoming::ConsumerCancelled { reason } => Err(CliError::Cancelled(reason.into())),
                Incoming::Error(refusal) => Err(refusal.into()),
                Incoming::UnknownEvent => continue,
            };
        }
    }
}

/// Whether the answer to a PUBLISH says that a queue took the message.
pub fn was_routed(answer: Raw<'_>) -> bool {
    let routed = answer.pick(["routedQueues"]);
    routed.and_then(|[count]| count?.as_u64()) > Some(0)
}
