//! The commands on schedules and delayed messages.

use postern_protocol::native::{Answer, Code, FrameLimit, Scheduling, Verb, frame};
use postern_protocol::{Table, lenient};
use serde_json::{Value, json};

use super::answers::{encoded_response, failure};
use crate::session::{Client, SessionError, ShownSchedule};

pub(super) async fn respond(
    mut client: Client,
    verb: Verb,
    command: Scheduling,
    request_id: String,
    frames: FrameLimit,
) -> Vec<u8> {
    let encode = |answer| encoded_response(frames.encoding, &request_id, answer);
    let fields = match carry_out(&mut client, command).await {
        Ok((name, value)) => Table::from([(name.to_owned(), value.into())]),
        Err(error) => return encode(Err(failure(verb, error))),
    };
    let response = encode(Ok(Answer::Fields(&fields)));
    if response.len() <= frame::PREFIX_LEN + frames.max_size {
        return response;
    }
    encode(Err(Code::MessageTooLarge.because(
        "the answer does not fit this connection's frames; raise maxFrameSize",
    )))
}

async fn carry_out(
    client: &mut Client,
    command: Scheduling,
) -> Result<(&'static str, Value), SessionError> {
    let auditor = client.auditor("the native protocol");
    Ok(match command {
        Scheduling::Put { name, definition } => {
            let (schedule, _) = client
                .put_schedule(&name, &lenient::from_json(&definition)?, &auditor)
                .await?;
            ("schedule", shown(schedule))
        }
        Scheduling::Delete { name } => (
            "deleted",
            client.delete_schedule(&name, &auditor).await?.into(),
        ),
        Scheduling::List => (
            "schedules",
            client
                .schedules(None)
                .await?
                .into_iter()
                .map(shown)
                .collect(),
        ),
        Scheduling::CancelDelayed(id) => ("cancelled", client.cancel_delayed(id).await?.into()),
    })
}

/// Without its message's contents, so that a vhost's schedules fit a frame.
fn shown(
    ShownSchedule {
        name,
        spec,
        last_run,
        next_run,
        ..
    }: ShownSchedule,
) -> Value {
    let last_run = last_run.map(|run| json!({ "scheduledAt": run.scheduled_at, "publishedAt": run.published_at, "messageId": run.message_id }));
    json!({
        "name": name, "cron": spec.cron, "timeZone": spec.time_zone, "interval": spec.interval, "grace": spec.grace,
        "missed": spec.missed, "exchangeName": spec.exchange, "routingKey": spec.routing_key,
        "lastRun": last_run, "nextRun": next_run,
    })
}
