//! Orders moves, replays and deletions of many messages, and shows how they go. The leader carries them out.

mod order;
mod shown;

use std::sync::Arc;

use actix_web::HttpResponse;
use futures_util::future::join_all;
pub use order::NewMove;
use postern_catalog::{Command, EndCause, Id, Move, MoveEnd, Outcome};
pub use shown::Shown;

use super::answer::no_content;
use super::caller::{Caller, InVhost, Manager, Named};
use super::input::{DryRun, new_name};
use crate::admin::{ActionOutcome, Entry, MessageTools, Preview, preview};
use crate::frontends::web::{Answer, ApiError, Json, Query, Route, ok};
use crate::session::auth::Access;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/moves", list)
            .summary("List the message moves that are running or stopped before finishing")
            .answers::<Vec<Shown>>(200, "The oldest first"),
        Route::post("/api/moves", create)
            .summary("Start to move, replay or delete a queue's current ready or dead messages")
            .answers::<Shown>(201, "It has begun")
            .answers::<Preview>(200, "With dry_run: what it would do"),
        Route::get("/api/moves/{vhost}/{name}", get)
            .summary("Get one message move, up to ten minutes after it has ended")
            .answers::<Shown>(200, "The move"),
        Route::post("/api/moves/{vhost}/{name}/cancel", cancel)
            .summary("Cancel a message move, unless it has ended")
            .answers::<Shown>(200, "The move, as it has ended"),
        Route::delete("/api/moves/{vhost}/{name}", remove)
            .removes("Cancel a message move, or dismiss one that has ended"),
    ]
}

pub async fn listed(
    caller: &Caller,
    tools: &Arc<MessageTools>,
    place: InVhost,
) -> Result<Vec<Shown>, ApiError> {
    let vhosts = caller.vhosts(place)?;
    let mut moves = caller.cluster.catalog().moves().clone();
    moves.retain(|_, known| known.is_listed() && vhosts.contains(&known.vhost));
    Ok(join_all(
        moves
            .into_iter()
            .map(|(id, known)| Shown::of(caller, tools, id, known)),
    )
    .await)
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
    if new.reason.trim().is_empty() {
        return Err(ApiError::bad("a move needs a reason"));
    }
    let (source, order) = new.order(&caller, &tools).await?;
    let (action, detail) = new.describe(&order);
    let mut known = Move {
        name: match &new.name {
            Some(name) => new_name(name)?,
            None => format!("move-{:08x}", caller.sessions.random.draw::<u32>()),
        },
        source: source.queue.id,
        order,
        target_vhost: new.target_vhost().to_owned(),
        target_name: new.to_queue.or(new.to_exchange).unwrap_or_default(),
        vhost: new.vhost,
        source_name: new.queue,
        user: caller.login.name.clone(),
        reason: new.reason.clone(),
        started_at: caller.sessions.clock.now(),
        end: None,
        audit_id: None,
        result: None,
    };
    caller.auditor.reason = new.reason;
    let record = caller
        .auditor
        .record_lasting(Entry::new(action, &known.vhost, &known.source_name).with(detail))
        .await?;
    known.audit_id = Some(record);
    let started = caller
        .cluster
        .propose(Command::StartMove(known.clone().into()))
        .await;
    let outcome = started.inspect_err(|_| caller.auditor.adopt(record))?;
    Ok(Shown::of(&caller, &tools, outcome.id().unwrap_or_default(), known).await)
}

async fn list(caller: Manager, tools: Arc<MessageTools>) -> Answer {
    ok(listed(&caller, &tools, InVhost { vhost: None }).await?)
}

async fn create(
    caller: Manager,
    tools: Arc<MessageTools>,
    Query(DryRun { dry_run }): Query<DryRun>,
    Json(new): Json<NewMove>,
) -> Answer {
    if dry_run {
        let (source, order) = new.order(&caller, &tools).await?;
        return ok(preview(source, order, &caller.auditor).await?);
    }
    Ok(HttpResponse::Created().json(start(caller.0, tools, new).await?))
}

async fn get(caller: Manager, tools: Arc<MessageTools>, named: Named) -> Answer {
    let (id, known) = find(&caller, &named)?;
    ok(Shown::of(&caller, &tools, id, known).await)
}

async fn cancel(caller: Manager, tools: Arc<MessageTools>, named: Named) -> Answer {
    end(&caller, &named).await?;
    get(caller, tools, named).await
}

pub async fn remove(caller: Manager, named: Named) -> Answer {
    if let Some(ended) = end(&caller, &named).await? {
        caller.cluster.propose(Command::Remove(ended)).await?;
    }
    no_content()
}

/// What has left the source by then still arrives. Returns the move's id if it had ended before.
async fn end(caller: &Caller, named: &Named) -> Result<Option<Id>, ApiError> {
    let (id, known) = find(caller, named)?;
    if !caller.is_administrator() {
        caller
            .client(&known.vhost)?
            .check(Access::Read, &known.source_name)?;
    }
    if known.end.is_some() {
        return Ok(Some(id));
    }
    let end = MoveEnd {
        cause: EndCause::Cancelled,
        at: caller.sessions.clock.now(),
    };
    let entry = Entry::new("move.cancel", &known.vhost, &known.source_name).with(known.name);
    if caller.change(entry, Command::EndMove(id, end)).await? == Outcome::Unchanged {
        caller
            .auditor
            .conclude(ActionOutcome::Refused, "it had ended already")
            .await;
    }
    Ok(None)
}
