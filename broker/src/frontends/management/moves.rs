//! Orders moves, and shows how they go. The leader carries them out.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use futures_util::future::join_all;
use postern_catalog::{Command, EndCause, Id, Move, MoveEnd, MoveTarget};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::answer::no_content;
use super::caller::{Caller, InVhost, Manager, Named};
use super::exchanges::real_name;
use super::input::new_name;
use crate::admin::{Browser, Entry, MessageTools};
use crate::frontends::web::{Answer, ApiError, Json, Route, ok};
use crate::session::auth::Access;

const PROGRESS_PATIENCE: Duration = Duration::from_secs(2);

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/moves", list)
            .summary("List the moves that run or have stopped")
            .answers::<Vec<Shown>>(200, "The oldest first"),
        Route::post("/api/moves", create)
            .summary("Move the messages that are ready now")
            .answers::<Shown>(201, "It has begun"),
        Route::get("/api/moves/{vhost}/{name}", get)
            .summary("One move, until ten minutes after its end")
            .answers::<Shown>(200, "The move"),
        Route::delete("/api/moves/{vhost}/{name}", cancel)
            .removes("Cancel a move, or dismiss one that has stopped"),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMove {
    pub vhost: String,
    pub queue: String,
    /// By default, `vhost`.
    pub to_vhost: Option<String>,
    pub to_queue: Option<String>,
    pub to_exchange: Option<String>,
    /// With an exchange. Without it, each message is routed by the keys that it carries.
    pub routing_key: Option<String>,
    /// For the audit trail.
    pub reason: String,
    /// By default, a random one.
    pub name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Move")]
pub struct Shown {
    pub vhost: String,
    pub name: String,
    pub queue: String,
    pub to_vhost: String,
    pub to_queue: Option<String>,
    pub to_exchange: Option<String>,
    pub routing_key: Option<String>,
    user: String,
    reason: String,
    started_at: String,
    /// How many messages were ready at the start.
    pub total: u64,
    /// Null while the source's owner does not answer.
    pub moved: Option<u64>,
    /// `running`, `stopped`, `done` or `cancelled`.
    state: &'static str,
    pub stopped_because: Option<String>,
}

async fn shown(tools: &Arc<MessageTools>, id: Id, known: Move) -> Shown {
    let source = tools.source_of(&known);
    let progress = async { source?.progress_of(id.0).await.ok() };
    let progress = timeout(PROGRESS_PATIENCE, progress).await.ok().flatten();
    let (state, stopped_because) = match known.end.map(|end| end.cause) {
        None => ("running", None),
        Some(EndCause::Done) => ("done", None),
        Some(EndCause::Cancelled) => ("cancelled", None),
        Some(EndCause::Stopped(reason)) => ("stopped", Some(reason)),
    };
    let (to_queue, to_exchange, routing_key) = match known.order.target {
        MoveTarget::Queue(_) => (Some(known.target_name), None, None),
        MoveTarget::Exchange {
            name, routing_key, ..
        } => (None, Some(name), routing_key),
    };
    Shown {
        vhost: known.vhost,
        name: known.name,
        queue: known.source_name,
        to_vhost: known.target_vhost,
        to_queue,
        to_exchange,
        routing_key,
        user: known.user,
        reason: known.reason,
        started_at: known.started_at.to_string(),
        total: known.order.total,
        moved: progress.map(|progress| progress.moved),
        state,
        stopped_because,
    }
}

pub async fn listed(
    caller: &Caller,
    tools: &Arc<MessageTools>,
    place: InVhost,
) -> Result<Vec<Shown>, ApiError> {
    let vhosts = caller.vhosts(place)?;
    let mut moves = caller.cluster.catalog().moves().clone();
    moves.retain(|_, known| known.is_listed() && vhosts.contains(&known.vhost));
    Ok(join_all(moves.into_iter().map(|(id, known)| shown(tools, id, known))).await)
}

fn find(caller: &Caller, Named { vhost, name }: &Named) -> Result<(Id, Move), ApiError> {
    caller.check_sees(vhost)?;
    match caller.cluster.catalog().move_named(vhost, name) {
        Some((id, known)) => Ok((id, known.clone())),
        None => Err(ApiError::no_such("move", name)),
    }
}

pub async fn start(
    mut caller: Caller,
    tools: Arc<MessageTools>,
    new: NewMove,
) -> Result<Shown, ApiError> {
    let NewMove { vhost, queue, .. } = new;
    let target_vhost = new.to_vhost.unwrap_or_else(|| vhost.clone());
    let mut client = caller.client(&vhost)?;
    let mut target_client = caller.client(&target_vhost)?;
    if new.reason.trim().is_empty() {
        return Err(ApiError::bad("a move needs a reason"));
    }
    let (target, kind, target_name) = match (new.to_queue, new.to_exchange, new.routing_key) {
        (Some(name), None, None) if (&name, &target_vhost) == (&queue, &vhost) => {
            return Err(ApiError::bad("a queue cannot be moved to itself"));
        }
        (Some(name), None, None) => (target_client.queue_as_target(&name)?, "queue", name),
        (None, Some(_), Some(key)) if key.len() > 255 => {
            return Err(ApiError::bad("routing_key must take at most 255 bytes"));
        }
        (None, Some(name), key) => {
            let target = target_client.exchange_as_target(real_name(&name), key)?;
            (target, "exchange", name)
        }
        _ => {
            return Err(ApiError::bad(
                "give either to_queue, or to_exchange with or without a routing_key",
            ));
        }
    };
    let source = Browser::open(&tools, &mut client, &queue)?;
    let order = source.order_move(&client, target).await?;
    let total = order.total;
    let detail = format!("{total} to {kind} {target_name:?} in vhost {target_vhost:?}");
    let known = Move {
        vhost: vhost.clone(),
        name: match new.name {
            Some(name) => new_name(&name)?,
            None => format!("move-{:08x}", client.random().draw::<u32>()),
        },
        source: source.queue.id,
        order,
        source_name: queue.clone(),
        target_vhost,
        target_name,
        user: caller.login.name.clone(),
        reason: new.reason.clone(),
        started_at: caller.sessions.clock.now(),
        end: None,
    };
    caller.auditor.reason = new.reason;
    let entry = Entry::new("move.start", &vhost, &queue).with(detail);
    let command = Command::StartMove(known.clone().into());
    let outcome = caller.change(entry, command).await?;
    Ok(shown(&tools, outcome.id().unwrap_or_default(), known).await)
}

async fn list(caller: Manager, tools: Arc<MessageTools>) -> Answer {
    ok(listed(&caller, &tools, InVhost { vhost: None }).await?)
}

async fn create(caller: Manager, tools: Arc<MessageTools>, Json(new): Json<NewMove>) -> Answer {
    Ok(HttpResponse::Created().json(start(caller.0, tools, new).await?))
}

async fn get(caller: Manager, tools: Arc<MessageTools>, named: Named) -> Answer {
    let (id, known) = find(&caller, &named)?;
    ok(shown(&tools, id, known).await)
}

/// What has left the source by then still arrives.
pub async fn cancel(caller: Manager, named: Named) -> Answer {
    let (id, known) = find(&caller, &named)?;
    if !caller.is_administrator() {
        let mut client = caller.client(&known.vhost)?;
        client.check(Access::Read, &known.source_name)?;
    }
    if known.end.is_some() {
        caller.cluster.propose(Command::Remove(id)).await?;
    } else {
        let end = MoveEnd {
            cause: EndCause::Cancelled,
            at: caller.sessions.clock.now(),
        };
        let entry = Entry::new("move.cancel", &known.vhost, &known.source_name).with(known.name);
        caller.change(entry, Command::EndMove(id, end)).await?;
    }
    no_content()
}
