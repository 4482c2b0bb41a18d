//! `postern read` reads a stream, or takes deliveries from a queue.

use std::collections::BTreeSet;

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::{items, note, text};
use super::queue_args::QueueArgs;
use crate::admin::counted;
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct ReadArgs {
    #[command(flatten)]
    queue: QueueArgs,
    /// Number of messages to read [default: 1 from a queue, 20 from a stream]
    #[arg(long)]
    count: Option<u32>,
    /// For a queue: what to do with the messages after reading them [default: requeue]
    #[arg(long, conflicts_with = "from")]
    mode: Option<Mode>,
    /// For a stream: where to start. Give first, last, next, an offset, a time such as 2026-01-31T12:00:00Z, or an age such as 5m
    #[arg(long, value_name = "START")]
    from: Option<String>,
    /// Keep masked values hidden, even if you have the right to see the real values
    #[arg(long)]
    masked: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// Put them back in the queue. This counts as a delivery attempt, so the queue's delivery limit and retry back-off apply
    Requeue,
    /// Reject them and put them back in the queue, with the same effect as requeue
    RejectRequeue,
    /// Delete them
    Remove,
    /// Dead-letter them, or delete them if the queue has no dead-letter target
    DeadLetter,
}

pub fn run(args: &ReadArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let queue = api.get(&args.queue.path(&[]))?;
    if args.from.is_some() || (queue["type"] == "stream" && args.mode.is_none()) {
        read_stream(&api, args)
    } else {
        read_queue(&api, args)
    }
}

fn read_queue(api: &Api, args: &ReadArgs) -> Result<(), CliError> {
    let count = args.count.unwrap_or(1);
    let (ackmode, removes) = match args.mode.unwrap_or(Mode::Requeue) {
        Mode::Requeue => ("ack_requeue_true", false),
        Mode::RejectRequeue => ("reject_requeue_true", false),
        Mode::Remove => ("ack_requeue_false", true),
        Mode::DeadLetter => ("reject_requeue_false", true),
    };
    let path = args.queue.path(&["get"]);
    let forecast = api.get_with(
        &path,
        &[
            ("ackmode", Some(ackmode.to_owned())),
            ("count", Some(count.to_string())),
        ],
    )?;
    note(&format!(
        "This takes up to {} of queue {:?}. `postern browse` changes nothing.",
        counted(count, "message"),
        args.queue.queue
    ));
    for effect in items(&forecast["effects"]) {
        note(&format!(
            "  {} would be: {}",
            counted(&effect["messages"], "message"),
            text(&effect["text"])
        ));
    }
    if removes || items(&forecast["effects"]).any(|effect| effect["outcome"] == "dropped") {
        args.consent.confirm()?;
    }
    let messages = api.post(
        &path,
        &json!({ "count": count, "ackmode": ackmode, "unmask": !args.masked }),
    )?;
    api.print_messages(&messages, &messages, &["redelivered"], &["+outcome"])?;
    let outcomes =
        BTreeSet::from_iter(items(&messages).map(|message| text(&message["outcome_text"])));
    outcomes.iter().for_each(|outcome| note(outcome));
    Ok(())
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
        ("unmask", Some((!args.masked).to_string())),
        ("limit", Some(args.count.unwrap_or(20).to_string())),
    ];
    let page = api.get_with(&args.queue.path(&["stream"]), &parameters)?;
    let columns = ["offset", "appended=appended_at"];
    api.print_messages(&page, &page["messages"], &columns, &[])?;
    if let Some(why) = page["ended_early"].as_str() {
        note(&format!(
            "Stopped early, because {why}. To continue, use --from {}",
            page["next_offset"]
        ));
    }
    Ok(())
}
