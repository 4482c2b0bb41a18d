//! Schedules, and the cancelling of a delayed message.

use postern_catalog::{Catalog, Command, Subject};
use postern_protocol::MessageId;
use serde_json::{Value, json};

use super::answer::{add_fields, no_content, put_answer};
use super::caller::{InVhost, Manager, Named};
use super::conditions::{Details, with_etag};
use super::input::DryRun;
use crate::admin::Entry;
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route, ok};
use crate::session::auth::Access;
use crate::session::{ScheduleSpec, ShownSchedule};

/// How many ticks a dry run shows.
const TICKS_FORESEEN: usize = 5;

pub fn routes() -> Vec<Route> {
    let listing = |route: Route| {
        route.answers::<Vec<ShownSchedule>>(200, "Those that the caller may configure")
    };
    vec![
        listing(Route::get("/api/schedules", list)).summary("List the schedules"),
        listing(Route::get("/api/schedules/{vhost}", list)).summary("List a vhost's schedules"),
        Route::get("/api/schedules/{vhost}/{name}", get)
            .summary("Get one schedule")
            .answers::<ShownSchedule>(200, "With its last and next run"),
        Route::put("/api/schedules/{vhost}/{name}", put)
            .creates("Create or replace a schedule")
            .answers::<Value>(200, "A dry run's `next_runs` and `warnings`")
            .conditional(),
        Route::delete("/api/schedules/{vhost}/{name}", delete)
            .removes("Delete a schedule")
            .conditional(),
        Route::delete("/api/delayed/{vhost}/{id}", cancel)
            .removes("Cancel a delayed message by its id"),
    ]
}

/// For a definitions file.
pub fn all(catalog: &Catalog, vhosts: &[String]) -> Vec<Value> {
    let vhosts = vhosts.iter().filter_map(|name| catalog.vhosts().get(name));
    let schedules = vhosts.flat_map(|vhost| vhost.schedules.values());
    let definitions = schedules.map(|(_, schedule)| {
        let mut definition = json!(ScheduleSpec::of(schedule));
        add_fields(
            &mut definition,
            json!({ "vhost": schedule.vhost, "name": schedule.name }),
        );
        definition
    });
    definitions.collect()
}

fn warning_about(catalog: &Catalog, vhost: &str, spec: &ScheduleSpec) -> Option<String> {
    let cause = match spec.exchange.as_str() {
        "" if catalog.queue_named(vhost, &spec.routing_key).is_none() => {
            format!("There is no queue {:?}", spec.routing_key)
        }
        name if !name.is_empty() && catalog.exchange(vhost, name).is_none() => {
            format!("There is no exchange {name:?}")
        }
        _ => return None,
    };
    Some(format!(
        "{cause}, so each run will become a failed publish in the outbox."
    ))
}

fn detailed(catalog: &Catalog, shown: &ShownSchedule, details: Details) -> Value {
    let warnings =
        || json!({ "warnings": warning_about(catalog, &shown.vhost, &shown.spec).as_slice() });
    details.add_to(
        json!(shown),
        catalog,
        Subject::Schedule(&shown.vhost, &shown.name),
        warnings,
    )
}

async fn list(caller: Manager, place: InVhost, Query(details): Query<Details>) -> Answer {
    let mut all = Vec::new();
    for mut client in caller
        .vhosts(place)?
        .iter()
        .filter_map(|vhost| caller.client(vhost).ok())
    {
        all.extend(client.schedules(None).await?);
    }
    let catalog = caller.cluster.catalog();
    ok(Value::from_iter(
        all.iter().map(|shown| detailed(&catalog, shown, details)),
    ))
}

async fn get(
    caller: Manager,
    Named { vhost, name }: Named,
    Query(details): Query<Details>,
) -> Answer {
    let mut client = caller.client(&vhost)?;
    client.check(Access::Configure, &name)?;
    let shown = client.schedules(Some(&name)).await?.pop();
    let shown = shown.ok_or_else(|| ApiError::no_such("schedule", &name))?;
    let catalog = caller.cluster.catalog();
    with_etag(
        detailed(&catalog, &shown, details),
        &catalog,
        Subject::Schedule(&vhost, &name),
    )
}

async fn put(
    caller: Manager,
    Named { vhost, name }: Named,
    Query(mode): Query<DryRun>,
    Json(spec): Json<ScheduleSpec>,
) -> Answer {
    let mut schedule = caller.client(&vhost)?.checked_schedule(&name, &spec)?;
    if !mode.dry_run {
        let command = Command::PutSchedule(schedule.clone().into());
        return put_answer(
            caller
                .change(Entry::of_schedule(&schedule), command)
                .await?,
        );
    }
    let now = schedule.since;
    let catalog = caller.cluster.catalog();
    catalog.keep_ticks(&mut schedule);
    let ticks = schedule.ticks().map_err(ApiError::bad)?;
    let next_runs = std::iter::successors(ticks.after(now), |last| ticks.after(*last));
    let next_runs = Vec::from_iter(next_runs.take(TICKS_FORESEEN).map(|time| time.to_string()));
    let warning = warning_about(&catalog, &vhost, &ScheduleSpec::of(&schedule));
    ok(json!({ "next_runs": next_runs, "warnings": warning.as_slice() }))
}

async fn delete(caller: Manager, Named { vhost, name }: Named) -> Answer {
    caller.client(&vhost)?.check(Access::Configure, &name)?;
    let command = Command::DeleteSchedule {
        vhost: vhost.clone(),
        name: name.clone(),
    };
    caller
        .remove(
            "schedule",
            Entry::new("schedule.delete", &vhost, &name),
            command,
        )
        .await
}

async fn cancel(caller: Manager, Path((vhost, id)): Path<(String, String)>) -> Answer {
    let id = MessageId::parse(id.trim()).ok_or_else(ApiError::no_message_id)?;
    let mut client = caller.client(&vhost)?;
    caller
        .auditor
        .record(Entry::new("message.cancel", &vhost, &id.to_string()))
        .await?;
    match client.cancel_delayed(id).await? {
        true => no_content(),
        false => Err(ApiError::not_waiting(id)),
    }
}
