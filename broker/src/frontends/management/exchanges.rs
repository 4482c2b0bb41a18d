use postern_catalog::{Catalog, Command, Exchange, is_predeclared};
use postern_protocol::{DEFAULT_EXCHANGE, Dialect, ExchangeKind, ExchangeOptions, Origin};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::{InVhost, Manager, Named};
use super::input::{Arguments, Fault, check_object_name, in_json, yes};
use super::listing::Listing;
use super::queues::Conditions;
use super::{created_if, ok};
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route};
use crate::session::SessionError;
use crate::session::auth::Access;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/exchanges", "List the exchanges", list).like_rabbitmq(),
        Route::get("/api/exchanges/{vhost}", "List a vhost's exchanges", list).like_rabbitmq(),
        Route::get("/api/exchanges/{vhost}/{name}", "One exchange", get).like_rabbitmq(),
        Route::put("/api/exchanges/{vhost}/{name}", "Declare an exchange", put).creates(),
        Route::delete(
            "/api/exchanges/{vhost}/{name}",
            "Delete an exchange with its bindings",
            delete,
        )
        .removes(),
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
        let Self {
            kind,
            durable,
            auto_delete,
            internal,
            arguments: Arguments(arguments),
        } = self;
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
            durable,
            auto_delete,
            internal,
            arguments,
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

pub fn definition(
    Exchange {
        vhost,
        name,
        options,
        ..
    }: &Exchange,
) -> Value {
    json!({
        "name": name, "vhost": vhost, "type": options.kind.name(), "durable": options.durable,
        "auto_delete": options.auto_delete, "internal": options.internal, "arguments": in_json(&options.arguments),
    })
}

fn shown(catalog: &Catalog, exchange: &Exchange) -> Value {
    let (mut shown, is_named) = (definition(exchange), !exchange.name.is_empty());
    shown["policy"] = json!(
        catalog
            .policy_of_exchange(exchange)
            .filter(|_| is_named)
            .map(|policy| &policy.name)
    );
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
    [default]
        .into_iter()
        .chain(found.exchanges.values().map(|bound| bound.exchange.clone()))
        .collect()
}

async fn list(
    Manager(caller): Manager,
    Path(place): Path<InVhost>,
    Query(listing): Query<Listing>,
) -> Answer {
    let catalog = || caller.cluster.catalog();
    let exchanges = caller
        .vhosts(place)?
        .iter()
        .flat_map(|vhost| all_in(&catalog(), vhost))
        .collect();
    listing.answer(
        exchanges,
        |exchange: &Exchange| exchange.name.clone(),
        |exchange| shown(&catalog(), exchange),
    )
}

async fn get(Manager(caller): Manager, Path(Named { vhost, name }): Path<Named>) -> Answer {
    caller.check_sees(&vhost)?;
    let catalog = caller.cluster.catalog();
    let found = all_in(&catalog, &vhost)
        .into_iter()
        .find(|exchange| exchange.name == real_name(&name));
    ok(shown(
        &catalog,
        &found.ok_or_else(|| ApiError::no_such("exchange", &name))?,
    ))
}

async fn put(
    Manager(caller): Manager,
    Path(Named { vhost, name }): Path<Named>,
    Json(spec): Json<ExchangeSpec>,
) -> Answer {
    let mut client = caller.client(&vhost)?;
    let is_new = client.exchange_options(&name).is_err();
    client.declare_exchange(&name, spec.options(&name)?).await?;
    created_if(is_new)
}

async fn delete(
    Manager(caller): Manager,
    Path(Named { vhost, name }): Path<Named>,
    Query(only): Query<Conditions>,
) -> Answer {
    caller.client(&vhost)?.check(Access::Configure, &name)?;
    if is_predeclared(&name) || real_name(&name).is_empty() {
        return Err(SessionError::Predeclared(name).into());
    }
    let command = Command::DeleteExchange {
        vhost: vhost.clone(),
        name: name.clone(),
        if_unused: only.if_unused,
    };
    caller
        .remove(
            "exchange",
            ("exchange.delete", &vhost, &name, String::new()),
            command,
        )
        .await
}
