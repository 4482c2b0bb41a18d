//! A group is a queue that gets a copy of each later message that is sent to its topic by name.

use actix_web::HttpResponse;
use postern_protocol::http::Topic;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::Caller;
use crate::frontends::web::{Answer, ApiError, Json, Query, Route, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/groups", create)
            .summary("Create a group")
            .answers::<CreatedGroup>(201, "The group exists"),
        Route::get("/api/groups", list)
            .summary("List a topic's groups")
            .answers::<Groups>(200, "Their names"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct NewGroup {
    topic: Topic,
    group: Topic,
}

#[derive(Serialize, JsonSchema)]
struct CreatedGroup {
    status: &'static str,
    /// `topic::group`, by which its messages are settled.
    virtual_topic: Topic,
}

#[derive(Deserialize, JsonSchema)]
struct GroupsQuery {
    topic: Topic,
}

#[derive(Serialize, JsonSchema)]
struct Groups {
    topic: Topic,
    groups: Vec<String>,
}

/// `queue` is the group's whole name.
pub async fn make_group(caller: &mut Caller, topic: &Topic, queue: &Topic) -> Result<(), ApiError> {
    let groups = caller.client.groups_of(topic)?;
    if !groups.iter().any(|group| *group == **queue) {
        // So that a caller who may not read the topic leaves no queue behind.
        caller.client.check_group(topic, queue)?;
        caller.use_topic(topic).await?;
        caller.use_topic(queue).await?;
        caller.client.make_group(topic, queue).await?;
    }
    Ok(())
}

async fn create(mut caller: Caller, Json(NewGroup { topic, group }): Json<NewGroup>) -> Answer {
    let virtual_topic = topic
        .group(&group)
        .map_err(|rule| ApiError::BadRequest(format!("group {rule}")))?;
    make_group(&mut caller, &topic, &virtual_topic).await?;
    Ok(HttpResponse::Created().json(CreatedGroup {
        status: "created",
        virtual_topic,
    }))
}

async fn list(mut caller: Caller, Query(GroupsQuery { topic }): Query<GroupsQuery>) -> Answer {
    let queues = caller.client.groups_of(&topic)?;
    let prefix = format!("{}::", &*topic);
    let groups = queues.iter().filter_map(|name| name.strip_prefix(&prefix));
    let groups = groups.map(str::to_owned).collect();
    ok(Groups { topic, groups })
}
