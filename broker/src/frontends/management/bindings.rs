//! Lists, creates and deletes bindings.

use actix_web::HttpResponse;
use actix_web::http::header;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use postern_catalog::{Binding, Catalog, Destination, Id};
use postern_protocol::{Dialect, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::sync::Arc;

use super::answer::no_content;
use super::caller::{Caller, InVhost, Manager, Named};
use super::exchanges::real_name;
use super::input::{Arguments, WithRights, in_json};
use crate::admin::Entry;
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route, ok};
use crate::session::auth::Access;
use crate::session::{Bound, Client, NamedBinding};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub fn routes() -> Vec<Route> {
    const BETWEEN: &str = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}";
    const ONE: &str = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}";
    let lists = [
        Route::get("/api/bindings", list).summary("List the bindings"),
        Route::get("/api/bindings/{vhost}", list).summary("List a vhost's bindings"),
        Route::get("/api/queues/{vhost}/{name}/bindings", to_queue)
            .summary("List the bindings to a queue"),
        Route::get(
            "/api/exchanges/{vhost}/{name}/bindings/source",
            from_exchange,
        )
        .summary("List the bindings whose source is an exchange"),
        Route::get(
            "/api/exchanges/{vhost}/{name}/bindings/destination",
            to_exchange,
        )
        .summary("List the bindings whose destination is an exchange"),
        Route::get(BETWEEN, list_between)
            .summary("List the bindings from an exchange to a queue (kind q) or exchange (kind e)"),
    ];
    let lists = lists.map(|route| route.answers::<Vec<Shown>>(200, "The bindings"));
    let others = [
        Route::post(BETWEEN, create)
            .summary("Create a binding")
            .or(201, "`Location` ends with its properties_key"),
        Route::get(ONE, get)
            .summary("Get one binding")
            .answers::<Shown>(200, "The binding"),
        Route::delete(ONE, delete).removes("Delete a binding"),
    ];
    lists.into_iter().chain(others).collect()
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
    pub arguments: Arguments,
    /// Tells it from the other bindings between the same two ends.
    properties_key: String,
    /// It matches by the native protocol's rules.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    native: bool,
    /// Whether the caller may unbind it. Only with `rights=true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    removable: Option<bool>,
}

impl WithRights {
    fn answer(&self, caller: &Caller, mut bindings: Vec<Shown>) -> Answer {
        for each in bindings.iter_mut().filter(|_| self.rights) {
            let may_unbind = |mut client: Client| {
                let destination = each
                    .queue()
                    .map_or(Bound::Exchange(&each.destination), Bound::Queue);
                let binding = NamedBinding {
                    exchange: &each.source,
                    destination,
                    routing_key: &each.routing_key,
                    arguments: &each.arguments.0,
                    dialect: Dialect::Amqp,
                };
                client.resolve(binding).is_ok()
            };
            each.removable =
                Some(!each.source.is_empty() && caller.client(&each.vhost).is_ok_and(may_unbind));
        }
        ok(bindings)
    }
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
    let key = utf8_percent_encode(routing_key, ESCAPED)
        .to_string()
        .replace("%20", "+");
    match (routing_key, arguments.is_empty()) {
        ("", true) => "~".into(),
        (_, true) => key,
        _ => {
            let digest = Sha256::digest(in_json(arguments).to_string());
            format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(&digest[..9]))
        }
    }
}

/// The routing key, and the hash of the arguments. Clients escape the key more or less than a listing does.
fn parts_of(properties_key: &str) -> (Vec<u8>, &str) {
    let (key, hash) = properties_key
        .split_once('~')
        .unwrap_or((properties_key, ""));
    (percent_decode_str(&key.replace('+', " ")).collect(), hash)
}

/// First the default exchange's, which every queue has.
pub fn all_in(catalog: &Catalog, vhost: &str) -> Vec<Shown> {
    let Some(found) = catalog.vhosts().get(vhost) else {
        return Vec::new();
    };
    let bindings = found
        .exchanges
        .values()
        .flat_map(|bound| bound.bindings.values());
    shown(
        catalog,
        vhost,
        found.queues.keys().map(String::as_str),
        bindings,
    )
}

fn leading_to(
    caller: &Caller,
    vhost: &str,
    kind: Kind,
    name: &str,
) -> Result<Vec<Shown>, ApiError> {
    caller.check_sees(vhost)?;
    let catalog = caller.cluster.catalog();
    let destination = match (kind, catalog.queue_named(vhost, name)) {
        (Kind::Exchange, _) => Destination::Exchange(name.to_owned()),
        (Kind::Queue, Some(placed)) => Destination::Queue(placed.queue.id),
        (Kind::Queue, None) => return Ok(Vec::new()),
    };
    let sources = catalog.sources_of(vhost, &destination);
    let bindings = sources
        .iter()
        .filter_map(|source| catalog.exchange(vhost, source)?.bindings.get(&destination));
    Ok(shown(
        &catalog,
        vhost,
        (kind == Kind::Queue).then_some(name).into_iter(),
        bindings,
    ))
}

/// The default exchange's bindings to `queues`, and then the others.
fn shown<'a>(
    catalog: &Catalog,
    vhost: &str,
    queues: impl Iterator<Item = &'a str>,
    bindings: impl Iterator<Item = &'a BTreeMap<Id, Arc<Binding>>>,
) -> Vec<Shown> {
    let shown = |source: &str, kind, destination: &str, key: &str, arguments: &Table| Shown {
        vhost: vhost.into(),
        source: source.into(),
        destination: destination.into(),
        destination_type: kind,
        routing_key: key.into(),
        arguments: Arguments(arguments.clone()),
        properties_key: properties_key(key, arguments),
        native: false,
        removable: None,
    };
    let implicit = |name| shown("", Kind::Queue, name, name, &Table::new());
    let mut all: Vec<_> = queues.map(implicit).collect();
    for binding in bindings.flat_map(BTreeMap::values) {
        let (kind, name) = match &binding.destination {
            Destination::Queue(id) => match catalog.queue(*id) {
                Some(placed) => (Kind::Queue, &placed.queue.name),
                None => continue,
            },
            Destination::Exchange(name) => (Kind::Exchange, name),
        };
        let key = &binding.routing_key;
        let mut each = shown(&binding.exchange, kind, name, key, &binding.arguments);
        each.native = binding.dialect == Dialect::Native;
        all.push(each);
    }
    all
}

impl Shown {
    pub fn queue(&self) -> Option<&str> {
        (self.destination_type == Kind::Queue).then_some(&self.destination)
    }
}

fn check_exchange(caller: &Caller, Named { vhost, name }: &Named) -> Result<(), ApiError> {
    caller.check_sees(vhost)?;
    if real_name(name).is_empty() || caller.cluster.catalog().exchange(vhost, name).is_some() {
        return Ok(());
    }
    Err(ApiError::no_such("exchange", name))
}

impl Ends {
    fn bindings(&self, caller: &Caller) -> Result<Vec<Shown>, ApiError> {
        let mut found = leading_to(caller, &self.vhost, self.kind, &self.destination)?;
        found.retain(|each| {
            let wanted = self.properties_key.as_ref();
            wanted.is_none_or(|key| parts_of(key) == parts_of(&each.properties_key))
                && each.source == real_name(&self.source)
        });
        Ok(found)
    }

    fn binding(&self, caller: &Caller) -> Result<Shown, ApiError> {
        let found = self.bindings(caller)?.pop();
        found.ok_or_else(|| ApiError::NotFound("there is no such binding".into()))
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

async fn list(caller: Manager, place: InVhost, Query(wanted): Query<WithRights>) -> Answer {
    let vhosts = caller.vhosts(place)?;
    let of_vhost = |vhost: &String| all_in(&caller.cluster.catalog(), vhost);
    wanted.answer(&caller, vhosts.iter().flat_map(of_vhost).collect())
}

async fn to_queue(caller: Manager, named: Named, Query(wanted): Query<WithRights>) -> Answer {
    caller.queue(&named)?;
    wanted.answer(
        &caller,
        leading_to(&caller, &named.vhost, Kind::Queue, &named.name)?,
    )
}

async fn from_exchange(caller: Manager, named: Named, Query(wanted): Query<WithRights>) -> Answer {
    check_exchange(&caller, &named)?;
    let catalog = caller.cluster.catalog();
    let Named { vhost, name } = &named;
    let is_default = real_name(name).is_empty();
    let queues = catalog
        .vhosts()
        .get(vhost)
        .into_iter()
        .filter(|_| is_default)
        .flat_map(|found| found.queues.keys());
    let bindings = catalog
        .exchange(vhost, name)
        .into_iter()
        .flat_map(|bound| bound.bindings.values());
    let found = shown(&catalog, vhost, queues.map(String::as_str), bindings);
    drop(catalog);
    wanted.answer(&caller, found)
}

async fn to_exchange(caller: Manager, named: Named, Query(wanted): Query<WithRights>) -> Answer {
    check_exchange(&caller, &named)?;
    wanted.answer(
        &caller,
        leading_to(&caller, &named.vhost, Kind::Exchange, &named.name)?,
    )
}

async fn list_between(
    caller: Manager,
    Path(ends): Path<Ends>,
    Query(wanted): Query<WithRights>,
) -> Answer {
    wanted.answer(&caller, ends.bindings(&caller)?)
}

async fn get(caller: Manager, Path(ends): Path<Ends>) -> Answer {
    ok(ends.binding(&caller)?)
}

async fn create(caller: Manager, Path(ends): Path<Ends>, Json(spec): Json<BindingSpec>) -> Answer {
    let mut client = caller.client(&ends.vhost)?;
    let binding = ends.named(&spec.routing_key, &spec.arguments)?;
    client.bind(binding).await?;
    // Relative to this request's path, as RabbitMQ gives it.
    let key = properties_key(&spec.routing_key, &spec.arguments.0);
    let parts = [&ends.destination, &key].map(|part| utf8_percent_encode(part, ESCAPED));
    let location = format!("{}/{}", parts[0], parts[1]).replace("%7E", "~");
    let location = (header::LOCATION, location);
    Ok(HttpResponse::Created().insert_header(location).finish())
}

async fn delete(caller: Manager, Path(ends): Path<Ends>) -> Answer {
    let mut client = caller.client(&ends.vhost)?;
    let found = ends.binding(&caller)?;
    let named = ends.named(&found.routing_key, &found.arguments)?;
    client.check(Access::Read, &ends.source)?;
    client.check(Access::Write, &ends.destination)?;
    let key = &found.routing_key;
    let detail = format!("from exchange {:?} with the key {key:?}", ends.source);
    let entry = Entry::new("binding.delete", &ends.vhost, &ends.destination);
    caller.auditor.record(entry.with(detail)).await?;
    client.unbind(named).await?;
    no_content()
}
