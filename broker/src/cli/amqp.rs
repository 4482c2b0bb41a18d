//! A client's AMQP 0-9-1 connection, to any broker, with one channel.

use bytes::{Buf, BytesMut};
use postern_cluster::Stream;
use postern_protocol::amqp::frame::{Frame, Kind, PROTOCOL_HEADER, SMALLEST_MAX_SIZE, Sender};
use postern_protocol::amqp::{FieldTable, Method, encode_table};
use postern_protocol::{Value, table};

use super::CliError;
use super::login::LoginArgs;
use super::socket::{self, Outgoing};

const FRAME_MAX: usize = 128 << 10;
const CHANNEL: u16 = 1;

pub struct AmqpClient {
    stream: Stream,
    pub input: BytesMut,
    outgoing: Outgoing,
    frame_max: usize,
}

impl AmqpClient {
    /// `flag` is the one that gave the address, and `product` is how the broker lists the connection.
    pub async fn connect(
        address: &str,
        flag: &'static str,
        login: &LoginArgs,
        vhost: &str,
        product: &str,
    ) -> Result<Self, CliError> {
        let greet = async |stream| {
            let mut client = Self {
                stream,
                input: BytesMut::new(),
                outgoing: Outgoing::default(),
                frame_max: FRAME_MAX,
            };
            client.log_in(login, vhost, product).await.map(|()| client)
        };
        socket::connect(address, flag, login, greet).await
    }

    /// What it is given goes out with the next transfer.
    pub fn sender(&mut self) -> Sender<'_> {
        Sender {
            output: &mut self.outgoing.bytes,
            channel: CHANNEL,
            max_size: self.frame_max,
        }
    }

    /// Writes until something has been read. Safe to cancel.
    pub async fn transfer(&mut self) -> Result<(), CliError> {
        self.outgoing
            .transfer(&mut self.stream, &mut self.input)
            .await
    }

    /// For use while nothing but this answer is expected.
    pub async fn answer<T>(&mut self, read: impl FnOnce(Method<'_>) -> T) -> Result<T, CliError> {
        loop {
            let Some(frame) = peek(&self.input)? else {
                self.transfer().await?;
                continue;
            };
            let answer = read(method_of(frame)?.ok_or(CliError::NotAmqp)?);
            self.input.advance(frame.size());
            return Ok(answer);
        }
    }

    pub async fn call(&mut self, method: Method<'_>) -> Result<(), CliError> {
        self.sender().method(method);
        self.answer(|_| ()).await
    }

    /// Returns once the broker has carried out all that was sent.
    pub async fn close(mut self) -> Result<(), CliError> {
        self.call(Method::ChannelClose {
            code: 200,
            text: "",
            class: 0,
            method: 0,
        })
        .await?;
        self.sender().on(0).method(Method::ConnectionClose {
            code: 200,
            text: "",
            class: 0,
            method: 0,
        });
        self.answer(|_| ()).await
    }

    async fn log_in(
        &mut self,
        LoginArgs { user, password, .. }: &LoginArgs,
        vhost: &str,
        product: &str,
    ) -> Result<(), CliError> {
        self.outgoing.bytes.extend(PROTOCOL_HEADER);
        self.answer(|_| ()).await?;
        let wanted = ["authentication_failure_close", "consumer_cancel_notify"];
        let capabilities = Value::Table(table(wanted.map(|name| (name, Value::Bool(true)))));
        let properties = encode_table(&table([
            ("product", product.into()),
            ("capabilities", capabilities),
        ]));
        let response = format!("\0{user}\0{password}");
        self.sender().on(0).method(Method::ConnectionStartOk {
            properties: FieldTable(&properties),
            mechanism: "PLAIN",
            response: response.as_bytes(),
            locale: "en_US",
        });
        let offered = |tune: Method<'_>| match tune {
            Method::ConnectionTune { frame_max: 0, .. } => Some(FRAME_MAX),
            Method::ConnectionTune { frame_max, .. } => Some(frame_max as usize),
            _ => None,
        };
        let offered = self.answer(offered).await?.ok_or(CliError::NotAmqp)?;
        self.frame_max = offered.clamp(SMALLEST_MAX_SIZE, FRAME_MAX);
        let frame_max = self.frame_max as u32;
        self.sender().on(0).method(Method::ConnectionTuneOk {
            channel_max: CHANNEL,
            frame_max,
            heartbeat: 0,
        });
        self.sender().on(0).method(Method::ConnectionOpen {
            vhost,
            capabilities: "",
            insist: false,
        });
        self.answer(|_| ()).await?;
        self.call(Method::ChannelOpen).await
    }
}

pub fn peek(input: &[u8]) -> Result<Option<Frame<'_>>, CliError> {
    Frame::peek(input, FRAME_MAX).map_err(|_| CliError::NotAmqp)
}

/// `None` for a frame of another kind. A close is an error.
pub fn method_of(frame: Frame<'_>) -> Result<Option<Method<'_>>, CliError> {
    if frame.kind != Kind::Method {
        return Ok(None);
    }
    match Method::parse(frame.payload).map_err(|_| CliError::NotAmqp)? {
        Method::ConnectionClose { code, text, .. } | Method::ChannelClose { code, text, .. } => {
            let text = text.to_owned();
            Err(CliError::AmqpClose { code, text })
        }
        method => Ok(Some(method)),
    }
}
