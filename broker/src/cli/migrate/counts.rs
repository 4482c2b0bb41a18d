//! The end of a migration: what each queue holds on either side.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::carrier::{Carrier, QUEUES_AT_ONCE};
use super::plan::SourceQueue;
use crate::cli::CliError;
use crate::cli::operate::output::{items, note};

/// RabbitMQ refreshes its API's figures every 5 s, and caches them.
const STATISTICS_DELAY: Duration = Duration::from_secs(12);
const COLUMNS: [&str; 7] = [
    "vhost",
    "queue",
    "type",
    "carried",
    "at source=source_messages",
    "source consumers=source_consumers",
    "here=messages",
];

/// Fails unless everything is here.
pub async fn report(carrier: &Carrier, queues: &[SourceQueue]) -> Result<(), CliError> {
    let unacknowledged = unacknowledged_at_source(carrier, queues).await;
    // They may have broken since they were last used.
    carrier.close_connections().await;
    let rows: Vec<_> = stream::iter(queues)
        .map(|queue| {
            let key = (queue.vhost.clone(), queue.name.clone());
            let held = unacknowledged
                .as_ref()
                .map(|all| all.get(&key).copied().unwrap_or(0));
            row(carrier, queue, held)
        })
        .buffered(QUEUES_AT_ONCE)
        .collect()
        .await;
    carrier.close_connections().await;
    let unfinished = rows
        .iter()
        .filter(|row| row["is_complete"] == false)
        .count();
    let rows = Value::from(rows);
    carrier.destination.print(&rows, &rows, &COLUMNS)?;
    note(&format!(
        "Carried {} messages.",
        carrier.progress.position()
    ));
    match unfinished {
        0 => Ok(()),
        _ => Err(CliError::Check(format!(
            "{unfinished} of {} queues may have more at the source; nothing is lost, so run this again",
            queues.len()
        ))),
    }
}

/// By vhost and name, for the queues that have any. What this command has acknowledged may still show for a while.
/// `None` if the source's API does not answer.
async fn unacknowledged_at_source(
    carrier: &Carrier,
    queues: &[SourceQueue],
) -> Option<HashMap<(String, String), u64>> {
    let carried: HashSet<_> = queues
        .iter()
        .filter(|queue| !queue.is_stream())
        .map(|queue| (queue.vhost.clone(), queue.name.clone()))
        .collect();
    let started = Instant::now();
    loop {
        let api = carrier.source.api.clone();
        let columns = [(
            "columns",
            Some("vhost,name,messages_unacknowledged".to_owned()),
        )];
        let listed = spawn_blocking(move || api.get_with(&["queues"], &columns).ok())
            .await
            .unwrap_or_default();
        let count = |queue: &Value| {
            let [vhost, name] =
                ["vhost", "name"].map(|field| queue[field].as_str().unwrap_or_default().to_owned());
            Some((
                (vhost, name),
                queue["messages_unacknowledged"]
                    .as_u64()
                    .filter(|count| *count > 0)?,
            ))
        };
        let held: Option<HashMap<_, _>> = listed.map(|listed| {
            items(&listed)
                .filter_map(count)
                .filter(|(queue, _)| carried.contains(queue))
                .collect()
        });
        if held.as_ref().is_some_and(HashMap::is_empty) || started.elapsed() > STATISTICS_DELAY {
            return held;
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// A count that cannot be had is null.
async fn row(carrier: &Carrier, queue: &SourceQueue, unacknowledged: Option<u64>) -> Value {
    let counting = async {
        let mut deliveries = carrier.open(queue).await?;
        let counts = deliveries.count().await?;
        carrier.keep(queue, deliveries);
        Ok::<_, CliError>(counts)
    };
    let at_source = counting.await.ok();
    let target = queue.clone();
    let here = carrier
        .ask_destination(move |api| api.get(&target.path()))
        .await
        .unwrap_or_default();
    let tally = carrier.tally(queue).clone();
    let is_all_here = match at_source {
        _ if tally.is_deleted_at_source => true,
        // It keeps its messages. Its offsets start at 0, so it cannot hold more than have been imported.
        Some(counts) if queue.is_stream() => {
            let imported = here["imported_offset"].as_u64();
            imported >= tally.last_offset
                && counts.ready <= imported.map_or(0, |last| last + 1)
                && !carrier.stopping.is_cancelled()
        }
        Some(counts) => counts.ready == 0 && counts.consumers == 0 && unacknowledged == Some(0),
        None => false,
    };
    json!({
        "vhost": queue.vhost, "queue": queue.name, "type": queue.kind, "carried": tally.carried, "messages": here["messages"],
        "source_messages": at_source.zip(unacknowledged).map(|(counts, held)| counts.ready + held), "source_consumers": at_source.map(|counts| counts.consumers),
        "failure": tally.failure, "is_complete": is_all_here && tally.failure.is_none(),
    })
}
