use actix_web::HttpResponse;
use actix_web::http::header;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use postern_catalog::{Catalog, Destination};
use postern_protocol::{Dialect, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::caller::{Caller, InVhost, Manager, Named};
use super::exchanges::real_name;
use super::input::{Arguments, in_json};
use super::{no_content, ok};
use crate::frontends::web::{Answer, ApiError, Json, Path, Route};
use crate::session::auth::Access;
use crate::session::{Bound, NamedBinding};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub fn routes() -> Vec<Route> {
    const BETWEEN: &str = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}";
    const ONE: &str = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}";
    let listing = |route: Route| route.answers::<Vec<Shown>>(200, "The bindings");
    vec![
        listing(Route::get("/api/bindings", "List the bindings", list)),
        listing(Route::get(
            "/api/bindings/{vhost}",
            "List a vhost's bindings",
            list,
        )),
        listing(Route::get(
            "/api/queues/{vhost}/{name}/bindings",
            "List those that lead to a queue",
            to_queue,
        )),
        listing(Route::get(
            "/api/exchanges/{vhost}/{name}/bindings/source",
            "List those from an exchange",
            from_exchange,
        )),
        listing(Route::get(
            "/api/exchanges/{vhost}/{name}/bindings/destination",
            "List those to an exchange",
            to_exchange,
        )),
        listing(Route::get(
            BETWEEN,
            "List those to one queue (kind q) or exchange (kind e)",
            list_between,
        )),
        Route::post(BETWEEN, "Bind", create).or(201, "`Location` ends with its properties_key"),
        Route::get(ONE, "One binding", get).answers::<Shown>(200, "The binding"),
        Route::delete(ONE, "Unbind", delete).removes(),
    ]
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[serde(alias = "q")]
    Queue,
    #[serde(alias = "e")]
    Exchange,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Binding")]
pub struct Shown {
    vhost: String,
    pub source: String,
    destination: String,
    destination_type: Kind,
    routing_key: String,
    arguments: Arguments,
    /// Tells it from the other bindings between the same two ends.
    properties_key: String,
    /// It matches by the native protocol's rules.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    native: bool,
}

#[derive(Deserialize)]
struct Ends {
    vhost: String,
    source: String,
    kind: Kind,
    destination: String,
    properties_key: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct BindingSpec {
    routing_key: String,
    arguments: Arguments,
}

fn properties_key(routing_key: &str, arguments: &Table) -> String {
    let key = utf8_percent_encode(routing_key, ESCAPED);
    match (routing_key, arguments.is_empty()) {
        ("", true) => "~".into(),
        (_, true) => key.to_string(),
        _ => format!(
            "{key}~{}",
            BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(in_json(arguments).to_string())[..9])
        ),
    }
}

/// First the default exchange's, which every queue has.
pub fn all_in(catalog: &Catalog, vhost: &str) -> Vec<Shown> {
    let Some(found) = catalog.vhosts().get(vhost) else {
        return Vec::new();
    };
    let shown = |source: &str,
                 (destination_type, destination): (_, &str),
                 routing_key: &str,
                 arguments: &Table,
                 dialect| Shown {
        vhost: vhost.into(),
        source: source.into(),
        destination: destination.into(),
        destination_type,
        routing_key: routing_key.into(),
        arguments: Arguments(arguments.clone()),
        properties_key: properties_key(routing_key, arguments),
        native: dialect == Dialect::Native,
    };
    let implicit = found
        .queues
        .keys()
        .map(|name| shown("", (Kind::Queue, name), name, &Table::new(), Dialect::Amqp));
    let declared = found
        .exchanges
        .values()
        .flat_map(|bound| bound.bindings.values().flatten())
        .filter_map(|(_, binding)| {
            let destination = match &binding.destination {
                Destination::Queue(id) => (Kind::Queue, &*catalog.queue(*id)?.queue.name),
                Destination::Exchange(name) => (Kind::Exchange, &**name),
            };
            Some(shown(
                &binding.exchange,
                destination,
                &binding.routing_key,
                &binding.arguments,
                binding.dialect,
            ))
        });
    implicit.chain(declared).collect()
}

impl Shown {
    pub fn queue(&self) -> Option<&str> {
        (self.destination_type == Kind::Queue).then_some(&self.destination)
    }

    fn leads_to(&self, kind: Kind, name: &str) -> bool {
        self.destination_type == kind && self.destination == name
    }
}

fn picked(
    caller: &Caller,
    vhost: &str,
    picks: impl Fn(&Shown) -> bool,
) -> Result<Vec<Shown>, ApiError> {
    caller.check_sees(vhost)?;
    Ok(all_in(&caller.cluster.catalog(), vhost)
        .into_iter()
        .filter(picks)
        .collect())
}

fn check_exchange(caller: &Caller, Named { vhost, name }: &Named) -> Result<(), ApiError> {
    caller.check_sees(vhost)?;
    let exists =
        real_name(name).is_empty() || caller.cluster.catalog().exchange(vhost, name).is_some();
    exists
        .then_some(())
        .ok_or_else(|| ApiError::no_such("exchange", name))
}

impl Ends {
    fn bindings(&self, caller: &Caller) -> Result<Vec<Shown>, ApiError> {
        picked(caller, &self.vhost, |each| {
            let has_key = self
                .properties_key
                .as_ref()
                .is_none_or(|key| *key == each.properties_key);
            has_key
                && each.source == real_name(&self.source)
                && each.leads_to(self.kind, &self.destination)
        })
    }

    fn binding(&self, caller: &Caller) -> Result<Shown, ApiError> {
        self.bindings(caller)?
            .pop()
            .ok_or_else(|| ApiError::NotFound("there is no such binding".into()))
    }

    fn named<'a>(
        &'a self,
        routing_key: &'a str,
        Arguments(arguments): &'a Arguments,
    ) -> Result<NamedBinding<'a>, ApiError> {
        let destination = if self.kind == Kind::Queue {
            Bound::Queue(&self.destination)
        } else {
            Bound::Exchange(&self.destination)
        };
        if real_name(&self.source).is_empty() {
            return Err(ApiError::Forbidden(
                "the default exchange's bindings cannot be changed".into(),
            ));
        } else if routing_key.len() > 255 {
            return Err(ApiError::bad("routing_key must take at most 255 bytes"));
        }
        Ok(NamedBinding {
            exchange: &self.source,
            destination,
            routing_key,
            arguments,
            dialect: Dialect::Amqp,
        })
    }
}

async fn list(Manager(caller): Manager, Path(place): Path<InVhost>) -> Answer {
    ok(caller
        .vhosts(place)?
        .iter()
        .flat_map(|vhost| all_in(&caller.cluster.catalog(), vhost))
        .collect::<Vec<_>>())
}

async fn to_queue(Manager(caller): Manager, Path(named): Path<Named>) -> Answer {
    caller.queue(&named)?;
    ok(picked(&caller, &named.vhost, |each| {
        each.leads_to(Kind::Queue, &named.name)
    })?)
}

async fn from_exchange(Manager(caller): Manager, Path(named): Path<Named>) -> Answer {
    check_exchange(&caller, &named)?;
    ok(picked(&caller, &named.vhost, |each| {
        each.source == real_name(&named.name)
    })?)
}

async fn to_exchange(Manager(caller): Manager, Path(named): Path<Named>) -> Answer {
    check_exchange(&caller, &named)?;
    ok(picked(&caller, &named.vhost, |each| {
        each.leads_to(Kind::Exchange, &named.name)
    })?)
}

async fn list_between(Manager(caller): Manager, Path(ends): Path<Ends>) -> Answer {
    ok(ends.bindings(&caller)?)
}

async fn get(Manager(caller): Manager, Path(ends): Path<Ends>) -> Answer {
    ok(ends.binding(&caller)?)
}

async fn create(
    Manager(caller): Manager,
    Path(ends): Path<Ends>,
    Json(spec): Json<BindingSpec>,
) -> Answer {
    caller
        .client(&ends.vhost)?
        .bind(ends.named(&spec.routing_key, &spec.arguments)?)
        .await?;
    // Relative to this request's path, as RabbitMQ gives it.
    let parts = [
        &ends.destination,
        &properties_key(&spec.routing_key, &spec.arguments.0),
    ];
    let location = parts
        .map(|part| {
            utf8_percent_encode(part, ESCAPED)
                .to_string()
                .replace("%7E", "~")
        })
        .join("/");
    Ok(HttpResponse::Created()
        .insert_header((header::LOCATION, location))
        .finish())
}

async fn delete(Manager(caller): Manager, Path(ends): Path<Ends>) -> Answer {
    let (mut client, found) = (caller.client(&ends.vhost)?, ends.binding(&caller)?);
    let named = ends.named(&found.routing_key, &found.arguments)?;
    client
        .check(Access::Read, &ends.source)
        .and(client.check(Access::Write, &ends.destination))?;
    let detail = format!(
        "from exchange {:?} with the key {:?}",
        ends.source, found.routing_key
    );
    caller
        .auditor
        .record("binding.delete", &ends.vhost, &ends.destination, detail)
        .await?;
    client.unbind(named).await?;
    no_content()
}
