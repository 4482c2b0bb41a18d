//! Creates, purges and deletes topics, and moves their dead letters back.

use std::sync::Arc;

use actix_web::http::StatusCode;
use postern_catalog::{DEFAULT_VHOST, MoveOrder, Selection};
use postern_protocol::http::{GoDuration, Topic, TopicSettings, WhenFull};
use postern_protocol::lenient;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::{Done, done};
use super::caller::Caller;
use crate::admin::{ActionOutcome, Browser, Entry, MessageTools, Mover, Step};
use crate::frontends::web::{Answer, ApiError, Json, PATIENCE, Query, Route, ok, within};
use crate::session::SessionError;

pub fn routes() -> Vec<Route> {
    const MISSING: &str = "There is no such topic";
    vec![
        Route::post("/api/topics", create)
            .summary("Create a topic")
            .answers::<Done>(201, "Created")
            .or(409, "It exists"),
        Route::delete("/api/queues/purge", purge)
            .summary("Purge a topic's ready and delayed messages")
            .or(404, MISSING)
            .answers::<Done>(200, "Done"),
        Route::delete("/api/queues/delete", delete)
            .summary("Delete a topic with its messages")
            .or(404, MISSING)
            .answers::<Done>(200, "Done"),
        Route::post("/api/queues/redrive", redrive)
            .summary("Move the messages of {queue}.dlq back to the topic, and reset their failure counts")
            .or(404, MISSING)
            .answers::<Redriven>(200, "All have moved")
            .or(429, "The topic became full; the rest stay")
            .patient(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct NewTopic {
    name: Topic,
    /// What a full topic does with one more message.
    #[serde(default)]
    policy: WhenFull,
    /// The time to live of a message that has none.
    #[serde(default)]
    #[schemars(with = "Option<GoDuration>")]
    retain: String,
}

#[derive(Deserialize, JsonSchema)]
struct QueueQuery {
    queue: Topic,
}

#[derive(Deserialize, JsonSchema)]
struct Redrive {
    queue: Topic,
    /// Go on even if a full topic with the policy drop-oldest then drops messages.
    #[serde(default)]
    may_drop: bool,
}

#[derive(Serialize, JsonSchema)]
struct Redriven {
    status: &'static str,
    redriven_messages: u64,
}

async fn create(mut caller: Caller, Json(new): Json<NewTopic>) -> Answer {
    // TinyMQ's clients send both "" and "0s" for no limit.
    let retain = Some(new.retain).filter(|text| !text.is_empty());
    let retain = retain.map(GoDuration::try_from).transpose();
    let retain = retain.map_err(|rule| lenient::Unreadable(format!("retain {rule}")))?;
    let retain = retain.map(|time| time.0).filter(|time| !time.is_zero());
    let name = new.name;
    let options = name.options(TopicSettings {
        when_full: new.policy,
        retain,
        ..caller.defaults
    });
    if caller.client.ensure_queue(&name, &options).await? {
        done(StatusCode::CREATED, "topic_created")
    } else {
        Err(ApiError::Conflict(format!("topic {:?} exists", &*name)))
    }
}

async fn purge(mut caller: Caller, Query(QueueQuery { queue }): Query<QueueQuery>) -> Answer {
    caller.client.purge_queue(&queue, &caller.auditor).await?;
    done(StatusCode::OK, "success")
}

async fn delete(mut caller: Caller, Query(QueueQuery { queue }): Query<QueueQuery>) -> Answer {
    caller.client.delete_queue(&queue, &caller.auditor).await?;
    done(StatusCode::OK, "success")
}

async fn redrive(
    mut caller: Caller,
    tools: Arc<MessageTools>,
    Query(Redrive { queue, may_drop }): Query<Redrive>,
) -> Answer {
    let redriven = |redriven_messages| {
        ok(Redriven {
            status: "success",
            redriven_messages,
        })
    };
    let source = queue.dead_letters();
    let target = caller.client.queue_as_target(&queue)?;
    let ordering = async {
        let browser = Browser::open(&tools, &mut caller.client, &source)?;
        let order = browser
            .order_move(caller.client.login(), target, Selection::default())
            .await?;
        Ok((browser, MoveOrder { may_drop, ..order }))
    };
    let (browser, order) = match within(PATIENCE, ordering).await? {
        Err(SessionError::NoQueue(_)) => return redriven(0),
        ordered => ordered?,
    };
    let detail = format!("a redrive of {} to queue {:?}", order.total, &*queue);
    let entry = Entry::new("move.start", DEFAULT_VHOST, &source).with(detail);
    caller.auditor.record(entry).await?;
    let mut mover = Mover::new(browser, tools.numbers.next(), order)?;
    loop {
        let step = within(PATIENCE, mover.step()).await;
        caller.auditor.count(Some(mover.moved));
        match step?? {
            Step::Continues => {}
            Step::Finished => return redriven(mover.moved),
            Step::Stopped(cause) => {
                caller
                    .auditor
                    .conclude(ActionOutcome::Stopped, &cause)
                    .await;
                let cause = format!("stopped after {} messages: {cause}", mover.moved);
                return Err(ApiError::Full(cause));
            }
        }
    }
}
