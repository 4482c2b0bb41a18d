//! RabbitMQ's parameters. The global ones keep values for tools. A vhost's are another view of its limits and its
//! operator policies, which is how a definitions file has them.

use postern_catalog::{CLUSTER_NAME, Catalog, Command, GlobalParameter, Limited};
use postern_protocol::{MAX_ARGUMENT_BYTES, lenient};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{no_content, put_answer};
use super::caller::{Administrator, Caller, InVhost, Policymaker};
use super::input::{as_object, new_name};
use super::limits;
use super::policies::{self, Author, PolicySpec};
use crate::admin::{Entry, Fault};
use crate::frontends::web::{Answer, ApiError, Json, Path, Route, ok};

const LIMITS: &str = "vhost-limits";
const OPERATOR_POLICY: &str = "operator_policy";

pub fn routes() -> Vec<Route> {
    const GLOBAL: &str = "/api/global-parameters/{name}";
    const ONE: &str = "/api/parameters/{component}/{vhost}/{name}";
    vec![
        Route::get("/api/global-parameters", list_global)
            .like_rabbitmq("List the global parameters"),
        Route::get(GLOBAL, get_global).like_rabbitmq("Get one global parameter"),
        Route::put(GLOBAL, put_global).creates("Set a global parameter"),
        Route::delete(GLOBAL, delete_global).removes("Delete a global parameter"),
        Route::get("/api/parameters", list)
            .like_rabbitmq("List vhost limits and operator policies as parameters"),
        Route::get("/api/parameters/{component}", list)
            .like_rabbitmq("List one component's parameters"),
        Route::get("/api/parameters/{component}/{vhost}", list)
            .like_rabbitmq("List one component's parameters in a vhost"),
        Route::get(ONE, get)
            .like_rabbitmq("Get a vhost's limits or an operator policy as a parameter"),
        Route::delete(ONE, delete).removes("Remove vhost limits, or an operator policy"),
        Route::put(ONE, put)
            .summary("Set vhost limits, or an operator policy")
            .or(204, "Done"),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct ParameterSpec {
    pub value: Value,
}

#[derive(Deserialize)]
struct Place {
    component: Option<String>,
    vhost: Option<String>,
    name: Option<String>,
}

impl ParameterSpec {
    pub fn global_command(self, name: &str) -> Result<Command, Fault> {
        let name = new_name(name)?;
        if self.value.to_string().len() > MAX_ARGUMENT_BYTES {
            return Err(Fault::Unsupported(format!(
                "its value must take at most {MAX_ARGUMENT_BYTES} bytes"
            )));
        } else if name == CLUSTER_NAME {
            new_name(self.value.as_str().unwrap_or_default())?;
        } else if name.starts_with("mqtt_") {
            return Err(Fault::Unsupported(
                "MQTT parameters are not supported; give the vhost in the user name, as in vhost:user".into(),
            ));
        }
        Ok(Command::PutGlobalParameter(GlobalParameter {
            name,
            value: self.value.into(),
        }))
    }

    pub fn commands(
        self,
        component: &str,
        vhost: String,
        name: &str,
    ) -> Result<Vec<Command>, Fault> {
        match component {
            LIMITS => limits::commands(&Limited::Vhost(vhost), self.value),
            OPERATOR_POLICY => {
                let spec: PolicySpec =
                    lenient::from_value(as_object(self.value)).map_err(Fault::invalid)?;
                Ok(vec![spec.command(Author::Operator, vhost, name)?])
            }
            _ => Err(Fault::Unsupported(format!(
                "Postern has no {component} parameters"
            ))),
        }
    }
}

pub fn all_global(catalog: &Catalog) -> Vec<Value> {
    let all = catalog.global_parameters().values();
    all.map(|(_, each)| json!({ "name": each.name, "value": each.value.to_json() }))
        .collect()
}

pub fn all(catalog: &Catalog, vhosts: &[String]) -> Vec<Value> {
    let of_limits = limits::of_each_vhost(catalog, vhosts)
        .map(|(vhost, limits)| json!({ "component": LIMITS, "vhost": vhost, "name": "limits", "value": limits }));
    let of_policies = policies::all(Author::Operator, catalog, vhosts)
        .into_iter()
        .map(|mut value| {
            let [vhost, name] = ["vhost", "name"].map(|field| {
                value
                    .as_object_mut()
                    .and_then(|fields| fields.remove(field))
            });
            json!({ "component": OPERATOR_POLICY, "vhost": vhost, "name": name, "value": value })
        });
    of_limits.chain(of_policies).collect()
}

async fn list_global(caller: Policymaker) -> Answer {
    ok(all_global(&caller.cluster.catalog()))
}

async fn get_global(caller: Policymaker, Path(name): Path<String>) -> Answer {
    let found = all_global(&caller.cluster.catalog())
        .into_iter()
        .find(|each| each["name"] == name);
    ok(found.ok_or_else(|| ApiError::no_such("global parameter", &name))?)
}

async fn put_global(
    caller: Policymaker,
    Path(name): Path<String>,
    Json(spec): Json<ParameterSpec>,
) -> Answer {
    let entry = Entry::new("parameter.put", "", &name);
    put_answer(caller.change(entry, spec.global_command(&name)?).await?)
}

async fn delete_global(caller: Policymaker, Path(name): Path<String>) -> Answer {
    let entry = Entry::new("parameter.delete", "", &name);
    caller
        .remove(
            "global parameter",
            entry,
            Command::DeleteGlobalParameter(name.clone()),
        )
        .await
}

fn matching(
    caller: &Caller,
    Place {
        component,
        vhost,
        name,
    }: Place,
) -> Result<Vec<Value>, ApiError> {
    let vhosts = caller.vhosts(InVhost { vhost })?;
    let mut found = all(&caller.cluster.catalog(), &vhosts);
    let is = |field: &Value, wanted: &Option<String>| {
        wanted.as_ref().is_none_or(|wanted| field == wanted)
    };
    found.retain(|each| is(&each["component"], &component) && is(&each["name"], &name));
    Ok(found)
}

async fn list(caller: Policymaker, Path(place): Path<Place>) -> Answer {
    ok(matching(&caller, place)?)
}

async fn get(caller: Policymaker, Path(place): Path<Place>) -> Answer {
    ok(matching(&caller, place)?
        .pop()
        .ok_or_else(|| ApiError::NotFound("there is no such parameter".into()))?)
}

async fn put(
    caller: Administrator,
    Path((component, vhost, name)): Path<(String, String, String)>,
    Json(spec): Json<ParameterSpec>,
) -> Answer {
    caller.check_sees(&vhost)?;
    let entry =
        Entry::new("parameter.put", &vhost, &name).with(format!("{component}: {}", spec.value));
    caller
        .change(
            entry,
            Command::Batch(spec.commands(&component, vhost.clone(), &name)?),
        )
        .await?;
    no_content()
}

async fn delete(
    caller: Administrator,
    Path((component, vhost, name)): Path<(String, String, String)>,
) -> Answer {
    let place = Place {
        component: Some(component.clone()),
        vhost: Some(vhost.clone()),
        name: Some(name.clone()),
    };
    matching(&caller, place)?
        .pop()
        .ok_or_else(|| ApiError::no_such("parameter", &name))?;
    let limited = Limited::Vhost(vhost.clone());
    let command = match component.as_str() {
        LIMITS => Command::Batch(
            limited
                .kinds_of_limit()
                .map(|limit| Command::SetLimit(limited.clone(), limit, None))
                .into(),
        ),
        _ => Command::DeleteOperatorPolicy {
            vhost: vhost.clone(),
            name: name.clone(),
        },
    };
    caller
        .remove(
            "parameter",
            Entry::new("parameter.delete", &vhost, &name).with(component),
            command,
        )
        .await
}
