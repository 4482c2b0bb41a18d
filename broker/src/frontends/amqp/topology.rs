//! The methods of the exchange and queue classes, each of which waits for the cluster.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use postern_protocol::amqp::frame::Sender;
use postern_protocol::amqp::{Code, Failure, FieldTable, Method};
use postern_protocol::{
    Dialect, ExchangeKind, ExchangeOptions, MAX_ARGUMENT_BYTES, Origin, QueueKind, QueueOptions,
    RESERVED_PREFIX, Table,
};
use postern_queue::Counts;
use postern_seams::Random;

use super::errors::Error;
use crate::session::{Bound, Client, NamedBinding, REPLY_QUEUE, SessionError};

pub fn random_name(prefix: &str, random: &Random) -> String {
    let suffix = BASE64_URL_SAFE_NO_PAD.encode(random.draw::<[u8; 16]>());
    format!("{prefix}-{suffix}")
}

/// It goes with its last consumer, or with the connection. Returns its name.
pub async fn make_private_queue(mut client: Client) -> Result<String, SessionError> {
    let name = random_name("amq.gen", client.random());
    let options = QueueOptions::of_amqp(false, true, true, Table::new())?;
    client.declare_queue(&name, &options).await.map(|_| name)
}

/// RabbitMQ drops line breaks from the names that it is asked to declare, bind or delete.
pub fn clean(name: &str) -> String {
    name.replace(['\r', '\n'], "")
}

/// An empty name stands for the queue that the channel last declared.
pub fn queue_name(name: &str, last_declared: &str) -> Result<String, Failure> {
    match (name, last_declared) {
        ("", "") => Err(Code::NotFound.because("no previously declared queue")),
        ("", name) | (name, _) => Ok(clean(name)),
    }
}

pub struct Topology {
    pub client: Client,
    /// For a `queue.declare`, the queue that it names.
    pub last_declared: String,
}

impl Topology {
    pub async fn carry_out(
        mut self,
        method: Method<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<(), Failure> {
        let name = self.last_declared.clone();
        match self.answer(method, &name).await {
            Ok((answer, false)) => sender.method(answer),
            Ok((_, true)) => {}
            Err(error) => return Err(error.in_vhost(self.client.vhost())),
        }
        Ok(())
    }

    /// Returns the answer, and whether the client asked not to be sent it.
    async fn answer<'a>(
        &mut self,
        method: Method<'_>,
        last: &'a str,
    ) -> Result<(Method<'a>, bool), Error> {
        let client = &mut self.client;
        let auditor = client.auditor("AMQP");
        Ok(match method {
            Method::ExchangeDeclare {
                exchange,
                passive: true,
                no_wait,
                ..
            } => {
                client.exchange_options(&exchange_name(exchange)?)?;
                (Method::ExchangeDeclareOk, no_wait)
            }
            Method::ExchangeDeclare {
                exchange,
                kind,
                durable,
                auto_delete,
                internal,
                no_wait,
                arguments,
                ..
            } => {
                let unknown = || {
                    Code::PreconditionFailed.because(format_args!("unknown exchange type '{kind}'"))
                };
                let kind = ExchangeKind::parse(kind).ok_or_else(unknown)?;
                let origin = Origin {
                    dialect: Dialect::Amqp,
                    unstated: Vec::new(),
                };
                let options = ExchangeOptions {
                    kind,
                    durable,
                    auto_delete,
                    internal,
                    arguments: table(arguments)?,
                    origin,
                };
                let name = exchange_name(exchange)?;
                if client.exchange_options(&name).is_err() {
                    check_new_name(&name)?;
                }
                client.declare_exchange(&name, options).await?;
                (Method::ExchangeDeclareOk, no_wait)
            }
            Method::ExchangeDelete {
                exchange,
                if_unused,
                no_wait,
            } => {
                let name = exchange_name(exchange)?;
                check_unreserved(&name)?;
                client.delete_exchange(&name, if_unused, &auditor).await?;
                (Method::ExchangeDeleteOk, no_wait)
            }
            Method::ExchangeBind {
                destination,
                source,
                routing_key,
                no_wait,
                arguments,
            }
            | Method::ExchangeUnbind {
                destination,
                source,
                routing_key,
                no_wait,
                arguments,
            } => {
                let destination = Bound::Exchange(&exchange_name(destination)?);
                self.rebind(method, source, destination, routing_key, arguments)
                    .await?;
                match method {
                    Method::ExchangeBind { .. } => (Method::ExchangeBindOk, no_wait),
                    _ => (Method::ExchangeUnbindOk, no_wait),
                }
            }
            Method::QueueBind {
                queue,
                exchange,
                routing_key,
                arguments,
                ..
            }
            | Method::QueueUnbind {
                queue,
                exchange,
                routing_key,
                arguments,
            } => {
                let key = if queue.is_empty() && routing_key.is_empty() {
                    last
                } else {
                    routing_key
                };
                self.rebind(
                    method,
                    exchange,
                    Bound::Queue(&queue_name(queue, last)?),
                    key,
                    arguments,
                )
                .await?;
                match method {
                    Method::QueueBind { no_wait, .. } => (Method::QueueBindOk, no_wait),
                    _ => (Method::QueueUnbindOk, false),
                }
            }
            Method::QueueDeclare { no_wait, .. } => {
                let counts = self.declare_queue(method, last).await?;
                let declared = Method::QueueDeclareOk {
                    queue: last,
                    messages: count(counts.messages),
                    consumers: count(counts.consumers),
                };
                (declared, no_wait)
            }
            Method::QueuePurge { queue, no_wait } => {
                let messages = count(
                    client
                        .purge_queue(&queue_name(queue, last)?, &auditor)
                        .await?,
                );
                (Method::QueuePurgeOk { messages }, no_wait)
            }
            Method::QueueDelete {
                queue,
                if_unused,
                if_empty,
                no_wait,
            } => {
                let messages = match client
                    .delete_queue_if(&queue_name(queue, last)?, if_unused, if_empty, &auditor)
                    .await
                {
                    Err(SessionError::NoQueue(_)) => 0,
                    deleted => count(deleted?.0),
                };
                (Method::QueueDeleteOk { messages }, no_wait)
            }
            _ => {
                return Err(Code::CommandInvalid
                    .because("only a server sends this method")
                    .into());
            }
        })
    }

    async fn rebind(
        &mut self,
        method: Method<'_>,
        source: &str,
        destination: Bound<'_>,
        routing_key: &str,
        arguments: FieldTable<'_>,
    ) -> Result<(), Error> {
        let binding = NamedBinding {
            exchange: &exchange_name(source)?,
            destination,
            routing_key,
            arguments: &table(arguments)?,
            dialect: Dialect::Amqp,
        };
        match method {
            Method::ExchangeBind { .. } | Method::QueueBind { .. } => {
                _ = self.client.bind(binding).await?
            }
            _ => _ = self.client.unbind(binding).await?,
        }
        Ok(())
    }

    async fn declare_queue(&mut self, method: Method<'_>, name: &str) -> Result<Counts, Error> {
        if name == REPLY_QUEUE {
            return Ok(Counts {
                messages: 0,
                consumers: 1,
            });
        }
        if let Method::QueueDeclare {
            queue,
            passive: false,
            durable,
            exclusive,
            auto_delete,
            arguments,
            ..
        } = method
            && !name.starts_with(REPLY_QUEUE)
        {
            check_new_name(&clean(queue))?;
            let options = QueueOptions::of_amqp(durable, exclusive, auto_delete, table(arguments)?)
                .map_err(SessionError::from)?;
            if queue.is_empty() && options.parsed_arguments().kind != QueueKind::Classic {
                return Err(Code::PreconditionFailed
                    .because("a quorum queue or a stream must be named")
                    .into());
            }
            if self.client.declare_queue(name, &options).await?.is_new {
                return Ok(Counts::default());
            }
        }
        Ok(self.client.count_queue(name).await?)
    }
}

pub fn count(number: u64) -> u32 {
    u32::try_from(number).unwrap_or(u32::MAX)
}

pub fn table(arguments: FieldTable<'_>) -> Result<Table, Failure> {
    let table = arguments.to_table()?;
    if arguments.0.len() > MAX_ARGUMENT_BYTES {
        return Err(Code::PreconditionFailed.because(format_args!(
            "arguments may take at most {MAX_ARGUMENT_BYTES} bytes"
        )));
    }
    Ok(table)
}

fn exchange_name(name: &str) -> Result<String, Failure> {
    let refused = || Code::AccessRefused.because("operation not permitted on the default exchange");
    Some(clean(name))
        .filter(|name| !name.is_empty())
        .ok_or_else(refused)
}

fn check_unreserved(name: &str) -> Result<(), Failure> {
    if name.starts_with(RESERVED_PREFIX) {
        return Err(Code::AccessRefused.because(format_args!(
            "'{name}' has the reserved prefix '{RESERVED_PREFIX}'"
        )));
    }
    Ok(())
}

fn check_new_name(name: &str) -> Result<(), Failure> {
    if name.contains('\0') {
        return Err(Code::PreconditionFailed.because("a name must not contain a NUL character"));
    }
    check_unreserved(name)
}
