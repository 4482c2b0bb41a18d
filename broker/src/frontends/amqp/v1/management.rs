//! The requests to `/management`, by which RabbitMQ's clients declare and delete. They are modelled on HTTP.

use postern_catalog::Destination;
use postern_protocol::amqp1::address::{decoded, percent_encoded};
use postern_protocol::amqp1::encode::{Encode, Map, Null, Raw, Strings, encoded};
use postern_protocol::amqp1::{Condition, Failure, Item, Outbound, Sections};
use postern_protocol::{
    Dialect, ExchangeKind, ExchangeOptions, MAX_ARGUMENT_BYTES, Origin, QueueOptions, Table, Value,
    check_unreserved, table,
};
use sha2::{Digest, Sha256};

use super::errors::failure;
use crate::frontends::amqp::topology::random_name;
use crate::session::auth::Access;
use crate::session::{Bound, Client, NamedBinding, SessionError};

const PROTOCOL: &str = "AMQP 1.0";

/// A status and an encoded body.
type Response = (u16, Vec<u8>);

fn done() -> Response {
    (204, encoded(&Null))
}

fn invalid(cause: impl std::fmt::Display) -> Failure {
    Condition::InvalidField.because(cause)
}

/// Fails only for a request that cannot be answered.
pub async fn respond(mut client: Client, request: Vec<u8>) -> Result<Outbound<'static>, Failure> {
    // For a request without a body, RabbitMQ's client for Python writes a null value in the header's place.
    let sections = Sections::parse(request.strip_prefix(b"\0\x53\x77\x40").unwrap_or(&request))?;
    let properties = sections.properties()?;
    let (method, path) = (
        properties.subject.text().unwrap_or_default(),
        properties.to.text().unwrap_or_default(),
    );
    let (status, body) = carry_out(&mut client, method, path, sections.value)
        .await
        .unwrap_or_else(|failure| {
            let status = match failure.condition {
                Condition::NotFound => 404,
                Condition::UnauthorizedAccess => 403,
                Condition::PreconditionFailed => 409,
                Condition::InternalError => 503,
                _ => 400,
            };
            (status, encoded(&failure.cause))
        });
    Ok(Outbound::response(
        properties.message_id,
        status,
        &Raw(&body),
    ))
}

async fn carry_out(
    client: &mut Client,
    method: &str,
    target: &str,
    body: Item<'_>,
) -> Result<Response, Failure> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let auditor = client.auditor(PROTOCOL);
    let count = |messages: u64| (200, encoded(&Map(&[("message_count", &messages)])));
    match (method, &Vec::from_iter(path.splitn(5, '/'))[..]) {
        ("PUT", ["", "queues", name]) => declare_queue(client, decoded(name)?, body).await,
        ("GET", ["", "queues", name]) => Ok((
            200,
            describe_queue(client, &decoded(name)?)
                .await
                .map_err(failure)?,
        )),
        ("DELETE", ["", "queues", name]) => match client
            .delete_queue_if(&decoded(name)?, false, false, &auditor)
            .await
        {
            Err(SessionError::NoQueue(_)) => Ok(count(0)),
            deleted => Ok(count(deleted.map_err(failure)?.0)),
        },
        ("DELETE", ["", "queues", name, "messages"]) => client
            .purge_queue(&decoded(name)?, &auditor)
            .await
            .map(count)
            .map_err(failure),
        ("PUT", ["", "exchanges", name]) => {
            declare_exchange(client, &exchange_name(decoded(name)?)?, body).await
        }
        ("DELETE", ["", "exchanges", name]) => client
            .delete_exchange(&exchange_name(decoded(name)?)?, false, &auditor)
            .await
            .map(|_| done())
            .map_err(failure),
        ("POST", ["", "bindings"]) => {
            let text = |name| body.get(name).text().map(str::to_owned);
            let route = Route::new(
                text("source"),
                text("destination_queue"),
                text("destination_exchange"),
                text("binding_key"),
            )?;
            client
                .bind(route.binding(&arguments_in(body)?))
                .await
                .map(|_| done())
                .map_err(failure)
        }
        ("GET", ["", "bindings"]) => list_bindings(client, &Route::parse(query, '&')?.0),
        ("DELETE", ["", "bindings", name]) => {
            let (route, digest) = Route::parse(name, ';')?;
            let arguments = route
                .arguments_of_bindings(client)
                .into_iter()
                .find(|arguments| digest_of(arguments) == digest);
            if let Some(arguments) = arguments {
                client
                    .unbind(route.binding(&arguments))
                    .await
                    .map_err(failure)?;
            }
            Ok(done())
        }
        ("PUT", ["", "auth", "tokens"]) => {
            let token = String::from_utf8_lossy(body.binary().unwrap_or_default()).into_owned();
            let refused = |cause| {
                Condition::UnauthorizedAccess
                    .because(format_args!("the new token is refused: {cause}"))
            };
            client
                .renew_login(token)
                .await
                .map(|()| done())
                .map_err(refused)
        }
        _ => Err(invalid("there is no such method or path")),
    }
}

fn arguments_in(body: Item<'_>) -> Result<Table, Failure> {
    match body.get("arguments") {
        arguments if arguments.encoded.len() > MAX_ARGUMENT_BYTES => Err(invalid(format_args!(
            "arguments may take at most {MAX_ARGUMENT_BYTES} bytes"
        ))),
        arguments => match arguments.to_value()? {
            Value::Table(table) => Ok(table),
            Value::Null => Ok(Table::new()),
            _ => Err(invalid("arguments must be a map")),
        },
    }
}

fn exchange_name(name: String) -> Result<String, Failure> {
    let refused = || {
        Condition::UnauthorizedAccess
            .because("the default exchange cannot be declared, deleted or bound")
    };
    Some(name)
        .filter(|name| !name.is_empty())
        .ok_or_else(refused)
}

async fn declare_queue(
    client: &mut Client,
    name: String,
    body: Item<'_>,
) -> Result<Response, Failure> {
    check_unreserved(&name).map_err(|error| Condition::UnauthorizedAccess.because(error))?;
    let name = if name.is_empty() {
        random_name("amq.gen", client.random())
    } else {
        name
    };
    let flag = |name, default| body.get(name).flag().unwrap_or(default);
    let options = QueueOptions::of_amqp(
        flag("durable", true),
        flag("exclusive", false),
        flag("auto_delete", false),
        arguments_in(body)?,
    )
    .map_err(invalid)?;
    let declared = client
        .declare_queue(&name, &options)
        .await
        .map_err(failure)?;
    Ok((
        if declared.is_new { 201 } else { 200 },
        describe_queue(client, &name).await.map_err(failure)?,
    ))
}

async fn describe_queue(client: &mut Client, name: &str) -> Result<Vec<u8>, SessionError> {
    let counts = client.count_queue(name).await?;
    let (queue, owner) = client.placed_queue(name)?;
    let (options, owner) = (&queue.options, format!("postern@{owner}"));
    let fields: [(&str, &dyn Encode); 11] = [
        ("name", &queue.name),
        ("vhost", &queue.vhost),
        ("type", &options.parsed_arguments().kind.name()),
        ("durable", &options.durable),
        ("auto_delete", &options.auto_delete),
        ("exclusive", &options.exclusive),
        ("arguments", &options.arguments),
        ("leader", &owner),
        ("replicas", &Strings(&[&owner])),
        ("message_count", &counts.messages),
        ("consumer_count", &(counts.consumers as u32)),
    ];
    Ok(encoded(&Map(&fields)))
}

async fn declare_exchange(
    client: &mut Client,
    name: &str,
    body: Item<'_>,
) -> Result<Response, Failure> {
    let kind = body.get("type").text().unwrap_or("direct");
    let flag = |name, default| body.get(name).flag().unwrap_or(default);
    let options = ExchangeOptions {
        kind: ExchangeKind::parse(kind)
            .ok_or_else(|| invalid(format_args!("there is no exchange type {kind:?}")))?,
        durable: flag("durable", true),
        auto_delete: flag("auto_delete", false),
        internal: flag("internal", false),
        arguments: arguments_in(body)?,
        origin: Origin {
            dialect: Dialect::Amqp,
            unstated: Vec::new(),
        },
    };
    client
        .declare_exchange(name, options)
        .await
        .map(|_| done())
        .map_err(failure)
}

fn list_bindings(client: &mut Client, route: &Route) -> Result<Response, Failure> {
    client.check(Access::Read, &route.source).map_err(failure)?;
    let (field, short_field) = if route.is_to_queue {
        ("destination_queue", "dstq")
    } else {
        ("destination_exchange", "dste")
    };
    let [source, destination, key] =
        [&route.source, &route.destination, &route.key].map(|name| percent_encoded(name));
    let describe = |arguments: Table| {
        let location = format!(
            "/bindings/src={source};{short_field}={destination};key={key};args={}",
            digest_of(&arguments)
        );
        Value::Table(table([
            ("source", route.source.as_str().into()),
            (field, route.destination.as_str().into()),
            ("binding_key", route.key.as_str().into()),
            ("arguments", Value::Table(arguments)),
            ("location", Value::Text(location)),
        ]))
    };
    Ok((
        200,
        encoded(&Value::Array(
            route
                .arguments_of_bindings(client)
                .into_iter()
                .map(describe)
                .collect(),
        )),
    ))
}

/// Tells apart the bindings that differ only in their arguments. Empty for none.
fn digest_of(arguments: &Table) -> String {
    if arguments.is_empty() {
        String::new()
    } else {
        hex::encode(&Sha256::digest(encoded(arguments))[..16])
    }
}

/// A binding without its arguments.
struct Route {
    source: String,
    destination: String,
    is_to_queue: bool,
    key: String,
}

impl Route {
    fn new(
        source: Option<String>,
        queue: Option<String>,
        exchange: Option<String>,
        key: Option<String>,
    ) -> Result<Self, Failure> {
        let incomplete =
            || invalid("a binding needs a source, and a queue or an exchange as its destination");
        Ok(Self {
            source: exchange_name(source.ok_or_else(incomplete)?)?,
            is_to_queue: queue.is_some(),
            destination: exchange_name(queue.or(exchange).ok_or_else(incomplete)?)?,
            key: key.unwrap_or_default(),
        })
    }

    /// Of `src=…`, `dstq=…` or `dste=…`, and `key=…`. Also returns `args`.
    fn parse(text: &str, separator: char) -> Result<(Self, String), Failure> {
        let field = |name: &str| {
            text.split(separator)
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
                .map(decoded)
                .transpose()
        };
        Ok((
            Self::new(field("src")?, field("dstq")?, field("dste")?, field("key")?)?,
            field("args")?.unwrap_or_default(),
        ))
    }

    fn binding<'a>(&'a self, arguments: &'a Table) -> NamedBinding<'a> {
        let destination = if self.is_to_queue {
            Bound::Queue(&self.destination)
        } else {
            Bound::Exchange(&self.destination)
        };
        NamedBinding {
            exchange: &self.source,
            destination,
            routing_key: &self.key,
            arguments,
            dialect: Dialect::Amqp,
        }
    }

    fn arguments_of_bindings(&self, client: &Client) -> Vec<Table> {
        let destination = match self.is_to_queue {
            true => client
                .placed_queue(&self.destination)
                .ok()
                .map(|(queue, _)| Destination::Queue(queue.id)),
            false => Some(Destination::Exchange(self.destination.clone())),
        };
        let bindings =
            destination.map(|destination| client.bindings_between(&self.source, &destination));
        bindings
            .into_iter()
            .flatten()
            .filter(|binding| binding.routing_key == self.key)
            .map(|binding| binding.arguments.clone())
            .collect()
    }
}
