//! Lists, declares and deletes exchanges.

use postern_catalog::{Catalog, Exchange, is_predeclared};
use postern_protocol::{DEFAULT_EXCHANGE, Dialect, ExchangeKind, ExchangeOptions, Origin};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::created_if;
use super::caller::{InVhost, Manager, Named};
use super::input::{Arguments, check_object_name, in_json, yes};
use super::listing::Listing;
use crate::admin::Fault;
use crate::frontends::web::{Answer, ApiError, Json, Query, Route, ok};
use crate::session::auth::Access;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/exchanges", list).like_rabbitmq("List the exchanges"),
        Route::get("/api/exchanges/{vhost}", list).like_rabbitmq("List a vhost's exchanges"),
        Route::get("/api/exchanges/{vhost}/{name}", get).like_rabbitmq("Get one exchange"),
        Route::put("/api/exchanges/{vhost}/{name}", put)
            .creates("Declare an exchange")
            .conditional(),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct ExchangeSpec {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default = "yes")]
    durable: bool,
    #[serde(default)]
    auto_delete: bool,
    #[serde(default)]
    internal: bool,
    #[serde(default)]
    arguments: Arguments,
}

impl ExchangeSpec {
    pub fn options(self, name: &str) -> Result<ExchangeOptions, Fault> {
        if !is_predeclared(name) {
            check_object_name(name)?;
        }
        let kind = self.kind;
        let fault = if kind.starts_with("x-") {
            Fault::Unsupported
        } else {
            Fault::Invalid
        };
        let unknown = || fault(format!("there is no exchange type {kind:?}"));
        let kind = ExchangeKind::parse(&kind.trim().to_ascii_lowercase()).ok_or_else(unknown)?;
        let origin = Origin {
            dialect: Dialect::Amqp,
            unstated: Vec::new(),
        };
        let options = ExchangeOptions {
            kind,
            durable: self.durable,
            auto_delete: self.auto_delete,
            internal: self.internal,
            arguments: self.arguments.0,
            origin,
        };
        postern_protocol::routing::alternate_exchange(&options.arguments)
            .and(options.routing())
            .map_err(Fault::invalid)?;
        Ok(options)
    }
}

/// A path cannot hold an empty name.
pub fn real_name(name: &str) -> &str {
    if name == DEFAULT_EXCHANGE { "" } else { name }
}

pub fn definition(exchange: &Exchange) -> Value {
    let options = &exchange.options;
    json!({
        "name": exchange.name, "vhost": exchange.vhost, "type": options.kind.name(), "durable": options.durable,
        "auto_delete": options.auto_delete, "internal": options.internal, "arguments": in_json(&options.arguments),
    })
}

fn shown(catalog: &Catalog, exchange: &Exchange) -> Value {
    let mut shown = definition(exchange);
    let is_named = !exchange.name.is_empty();
    let policy = catalog.policy_of_exchange(exchange).filter(|_| is_named);
    shown["policy"] = json!(policy.map(|policy| &policy.name));
    shown["alternate_exchange"] = json!(catalog.alternate_of(exchange).filter(|_| is_named));
    shown
}

/// The default exchange comes first.
fn all_in(catalog: &Catalog, vhost: &str) -> Vec<Exchange> {
    let Some(found) = catalog.vhosts().get(vhost) else {
        return Vec::new();
    };
    let options = ExchangeOptions::plain(ExchangeKind::Direct, true, Origin::default());
    let default = Exchange {
        id: found.id,
        vhost: vhost.to_owned(),
        name: String::new(),
        options,
    };
    let declared = found.exchanges.values().map(|bound| bound.exchange.clone());
    [default].into_iter().chain(declared).collect()
}

async fn list(caller: Manager, place: InVhost, Query(listing): Query<Listing>) -> Answer {
    let catalog = || caller.cluster.catalog();
    let vhosts = caller.vhosts(place)?;
    let exchanges = vhosts.iter().flat_map(|vhost| all_in(&catalog(), vhost));
    let render = |exchange: &Exchange| shown(&catalog(), exchange);
    listing.answer(exchanges.collect(), |each| each.name.clone(), render)
}

async fn get(caller: Manager, Named { vhost, name }: Named) -> Answer {
    caller.check_sees(&vhost)?;
    let may = |access| caller.may(access, &vhost, &name);
    let is_default = real_name(&name).is_empty();
    let rights = json!({
        "delete": !is_default && !is_predeclared(&name) && may(Access::Configure),
        "publish": caller.client(&vhost).is_ok_and(|mut client| client.check_publish(real_name(&name)).is_ok()),
        "bind_from": !is_default && may(Access::Read),
        "bind_to": !is_default && may(Access::Write),
    });
    let catalog = caller.cluster.catalog();
    let all = all_in(&catalog, &vhost);
    let found = all.iter().find(|each| each.name == real_name(&name));
    let found = found.ok_or_else(|| ApiError::no_such("exchange", &name))?;
    let mut shown = shown(&catalog, found);
    shown["rights"] = rights;
    ok(shown)
}

async fn put(
    caller: Manager,
    Named { vhost, name }: Named,
    Json(spec): Json<ExchangeSpec>,
) -> Answer {
    let mut client = caller.client(&vhost)?;
    let is_new = client.exchange_options(&name).is_err();
    caller
        .preconditions
        .check_declaration("exchange", &name, is_new)?;
    client.declare_exchange(&name, spec.options(&name)?).await?;
    created_if(is_new)
}
