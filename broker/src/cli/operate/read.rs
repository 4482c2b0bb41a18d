//! `postern read` reads a stream, or takes deliveries from a queue.

use serde_json::{Value, json};

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::{note, text};
use super::queue_args::QueueArgs;
use crate::cli::CliError;
use crate::cli::terminal::counted;

#[derive(clap::Args)]
pub struct ReadArgs {
    #[command(flatten)]
    queue: QueueArgs,
    /// How many messages [default: 1 from a queue, 20 from a stream]
    #[arg(long)]
    count: Option<u32>,
    /// For a queue: what becomes of them [default: requeue]
    #[arg(long, conflicts_with = "from")]
    mode: Option<Mode>,
    /// For a stream: first, last, next, an offset, a time such as 2026-01-31T12:00:00Z, or how long ago, such as 5m
    #[arg(long, value_name = "START")]
    from: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// Returned to the front and flagged, which uses up a delivery attempt
    Requeue,
    /// The same, settled as a rejection
    RejectRequeue,
    /// Deleted
    Remove,
    /// Sent to the queue's dead-letter target, or deleted if it has none
    DeadLetter,
}

pub fn run(args: &ReadArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let queue = api.get(&args.queue.path(&[]))?;
    if args.from.is_some() || (queue["type"] == "stream" && args.mode.is_none()) {
        read_stream(&api, args)
    } else {
        read_queue(&api, args, &queue)
    }
}

fn read_queue(api: &Api, args: &ReadArgs, queue: &Value) -> Result<(), CliError> {
    let count = args.count.unwrap_or(1);
    let messages = counted(count, "message");
    let which = format!("up to {messages} of queue {:?}", args.queue.queue);
    let deletion = format!("delete {which}, for good");
    let (ackmode, destruction) = match args.mode.unwrap_or(Mode::Requeue) {
        Mode::Requeue => ("ack_requeue_true", None),
        Mode::RejectRequeue => ("reject_requeue_true", None),
        Mode::Remove => ("ack_requeue_false", Some(deletion)),
        Mode::DeadLetter => {
            let plan = match &queue["dead_letter"] {
                Value::Null => deletion + ", since it has no dead-letter target",
                target => format!("send {which} to {}, with no undo", text(target)),
            };
            ("reject_requeue_false", Some(plan))
        }
    };
    match destruction {
        Some(plan) => args.consent.ask(&plan)?,
        None => note(
            "Requeueing can reorder consumers' work, and uses up delivery attempts. `postern browse` changes nothing.",
        ),
    }
    let request = json!({ "count": count, "ackmode": ackmode });
    let messages = api.post(&args.queue.path(&["get"]), &request)?;
    api.print_messages(&messages, &messages, &["redelivered"])
}

fn read_stream(api: &Api, args: &ReadArgs) -> Result<(), CliError> {
    let start = args.from.as_deref().unwrap_or("first");
    let kind = match start {
        "first" | "last" | "next" => "start",
        _ if start.parse::<u64>().is_ok() => "offset",
        _ if start.contains(':') => "timestamp",
        _ => "ago",
    };
    let parameters = [
        (kind, Some(start.to_owned())),
        ("limit", Some(args.count.unwrap_or(20).to_string())),
    ];
    let page = api.get_with(&args.queue.path(&["stream"]), &parameters)?;
    let columns = ["offset", "appended=appended_at"];
    api.print_messages(&page, &page["messages"], &columns)?;
    if let Some(why) = page["ended_early"].as_str() {
        note(&format!(
            "Ended early, since {why}: go on with --from {}",
            page["next_offset"]
        ));
    }
    Ok(())
}
