//! Deletes queues, exchanges and vhosts, and says before and after what that destroys.

use std::sync::Arc;

use postern_catalog::Command;
use postern_queue::Levels;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::no_content;
use super::caller::{Administrator, Caller, Manager, Named};
use super::exchanges::real_name;
use super::queues::figures_in;
use crate::admin::{ClusterStats, Deletion, Entry};
use crate::engine::Question;
use crate::frontends::web::{Answer, ApiError, Path, Query, Route, ok};
use crate::session::SessionError;

pub fn routes() -> Vec<Route> {
    const REPORT: &str = "With report=true: what it destroyed";
    let looks = [
        Route::get("/api/queues/{vhost}/{name}/deletion", look_at_queue),
        Route::get("/api/exchanges/{vhost}/{name}/deletion", look_at_exchange),
        Route::get("/api/vhosts/{name}/deletion", look_at_vhost),
    ];
    let deletions = [
        Route::delete("/api/queues/{vhost}/{name}", delete_queue)
            .removes("Delete a queue with its messages"),
        Route::delete("/api/exchanges/{vhost}/{name}", delete_exchange)
            .removes("Delete an exchange with its bindings"),
        Route::delete("/api/vhosts/{name}", delete_vhost)
            .removes("Delete a vhost with all that it holds")
            .conditional(),
    ];
    let purge = Route::delete("/api/queues/{vhost}/{name}/contents", purge)
        .removes("Purge a queue of its ready and delayed messages")
        .answers::<Purged>(200, REPORT);
    let looks = looks.map(|route| {
        route
            .summary("Preview what deleting a queue, exchange or vhost would destroy")
            .answers::<Deletion>(200, "As of now")
    });
    let deletions = deletions.map(|route| route.answers::<Deletion>(200, REPORT));
    looks.into_iter().chain(deletions).chain([purge]).collect()
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct Conditions {
    if_empty: bool,
    if_unused: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Reporting {
    /// Answer with what was destroyed, where RabbitMQ answers with nothing.
    report: bool,
}

impl Reporting {
    fn answer<T: Serialize>(&self, report: impl FnOnce() -> T) -> Answer {
        if self.report {
            ok(report())
        } else {
            no_content()
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Purged {
    purged: u64,
}

async fn look_at_queue(caller: Manager, named: Named) -> Answer {
    let queue = caller.queue(&named)?;
    let levels = caller.sessions.queues.levels_of(&queue).await;
    ok(Deletion::of_queue(
        &caller.cluster.catalog(),
        &queue,
        levels,
    ))
}

async fn look_at_exchange(caller: Manager, Named { vhost, name }: Named) -> Answer {
    caller.check_sees(&vhost)?;
    let catalog = caller.cluster.catalog();
    catalog
        .exchange(&vhost, &name)
        .ok_or_else(|| ApiError::no_such("exchange", &name))?;
    ok(Deletion::of_exchange(&catalog, &vhost, &name))
}

async fn look_at_vhost(
    caller: Administrator,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
) -> Answer {
    let levels = levels_in_vhost(&caller, &stats, &name).await?;
    ok(Deletion::of_vhost(&caller.cluster.catalog(), &name, levels))
}

/// `None` unless every queue's owner has answered.
async fn levels_in_vhost(
    caller: &Caller,
    stats: &ClusterStats,
    name: &str,
) -> Result<Option<Levels>, ApiError> {
    caller.check_sees(name)?;
    let reports = stats.ask_all(Question::Queues).await;
    let catalog = caller.cluster.catalog();
    let counted =
        Vec::from_iter(figures_in(&catalog, &reports).filter(|(vhost, _)| *vhost == name));
    let is_complete = catalog
        .vhost(name)
        .is_ok_and(|vhost| vhost.queues.len() == counted.len());
    Ok(is_complete.then(|| {
        counted
            .iter()
            .fold(Levels::default(), |sum, (_, figures)| sum + figures.levels)
    }))
}

async fn delete_queue(
    caller: Manager,
    named: Named,
    Query(only): Query<Conditions>,
    Query(reporting): Query<Reporting>,
) -> Answer {
    let mut client = caller.client(&named.vhost)?;
    let (name, auditor) = (&named.name, &caller.auditor);
    let before = if reporting.report {
        caller.cluster.catalog().clone()
    } else {
        Default::default()
    };
    let levels = match only.if_empty || only.if_unused {
        true => {
            client
                .delete_queue_if(name, only.if_unused, only.if_empty, auditor)
                .await?
                .1
        }
        false => client.delete_queue(name, auditor).await?,
    };
    let queue = before.queue_named(&named.vhost, name);
    reporting
        .answer(|| queue.map(|placed| Deletion::of_queue(&before, &placed.queue, levels).done()))
}

async fn delete_exchange(
    caller: Manager,
    Named { vhost, name }: Named,
    Query(only): Query<Conditions>,
    Query(reporting): Query<Reporting>,
) -> Answer {
    let mut client = caller.client(&vhost)?;
    if real_name(&name).is_empty() {
        return Err(SessionError::Predeclared(name).into());
    }
    let deletion = reporting
        .report
        .then(|| Deletion::of_exchange(&caller.cluster.catalog(), &vhost, &name));
    if !client
        .delete_exchange(&name, only.if_unused, &caller.auditor)
        .await?
    {
        return Err(ApiError::no_such("exchange", &name));
    }
    reporting.answer(|| deletion.map(Deletion::done))
}

async fn delete_vhost(
    caller: Administrator,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
    Query(reporting): Query<Reporting>,
) -> Answer {
    let levels = levels_in_vhost(&caller, &stats, &name)
        .await
        .unwrap_or_default();
    let deletion = Deletion::of_vhost(&caller.cluster.catalog(), &name, levels);
    caller
        .remove(
            "vhost",
            Entry::new("vhost.delete", &name, &name),
            Command::DeleteVhost(name.clone()),
        )
        .await?;
    caller.auditor.count(levels.map(|levels| levels.messages()));
    reporting.answer(|| deletion.done())
}

async fn purge(
    caller: Manager,
    Named { vhost, name }: Named,
    Query(reporting): Query<Reporting>,
) -> Answer {
    let purged = caller
        .client(&vhost)?
        .purge_queue(&name, &caller.auditor)
        .await?;
    reporting.answer(|| Purged { purged })
}
