//! Schedules, and the cancelling of a delayed message.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use postern_protocol::MessageId;

use super::answer::{Done, done};
use super::caller::Caller;
use crate::frontends::web::{Answer, ApiError, Json, Path, Route, ok};
use crate::session::{ScheduleSpec, ShownSchedule};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/schedules", list)
            .summary("List the schedules")
            .answers::<Vec<ShownSchedule>>(200, "Those that the caller may configure"),
        Route::put("/api/schedules/{name}", put)
            .summary("Create or replace a schedule")
            .answers::<ShownSchedule>(201, "Created")
            .answers::<ShownSchedule>(200, "It was there"),
        Route::delete("/api/schedules/{name}", delete)
            .summary("Delete a schedule")
            .answers::<Done>(200, "Deleted")
            .or(404, "It is not there"),
        Route::delete("/api/delayed/{id}", cancel)
            .summary("Cancel a delayed message by the id that its publish returned")
            .answers::<Done>(200, "It will not be delivered")
            .or(404, "No such message is waiting"),
    ]
}

async fn list(mut caller: Caller) -> Answer {
    ok(caller.client.schedules(None).await?)
}

async fn put(
    mut caller: Caller,
    Path(name): Path<String>,
    Json(spec): Json<ScheduleSpec>,
) -> Answer {
    let (shown, is_new) = caller
        .client
        .put_schedule(&name, &spec, &caller.auditor)
        .await?;
    Ok(HttpResponse::build(if is_new {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    })
    .json(shown))
}

async fn delete(mut caller: Caller, Path(name): Path<String>) -> Answer {
    match caller
        .client
        .delete_schedule(&name, &caller.auditor)
        .await?
    {
        true => done(StatusCode::OK, "deleted"),
        false => Err(ApiError::no_such("schedule", &name)),
    }
}

async fn cancel(mut caller: Caller, Path(id): Path<String>) -> Answer {
    let parsed = MessageId::parse(id.trim()).ok_or_else(ApiError::no_message_id)?;
    match caller.client.cancel_delayed(parsed).await? {
        true => done(StatusCode::OK, "cancelled"),
        false => Err(ApiError::not_waiting(parsed)),
    }
}
