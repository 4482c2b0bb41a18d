//! `postern queues` and `postern exchanges` print lists, and `postern purge` empties a queue.

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::{note, print_json, text};
use super::queue_args::QueueArgs;
use crate::admin::counted;
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct ListArgs {
    /// List only names that match this regular expression, such as '^orders'
    pattern: Option<String>,
    /// List only this virtual host; by default, all of them
    #[arg(long)]
    vhost: Option<String>,
    /// Sort by this field of the --json output, largest first, such as messages_ready
    #[arg(long, value_name = "FIELD")]
    top: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Args)]
pub struct QueueListArgs {
    /// List only queues that have problems, worst first
    #[arg(long, conflicts_with = "top")]
    needs_attention: bool,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(clap::Args)]
pub struct PurgeArgs {
    #[command(flatten)]
    queue: QueueArgs,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn list_queues(args: &QueueListArgs) -> Result<(), CliError> {
    let columns = [
        "vhost",
        "name",
        "type",
        "owner=node",
        "ready=messages_ready",
        "unacked=messages_unacknowledged",
        "delayed=messages_delayed",
        "dead=messages_dead",
        "consumers",
        "oldest (s)=oldest_message_age_seconds",
        "in/s=message_stats.publish_details.rate",
        "acks/s=message_stats.ack_details.rate",
    ];
    match args.needs_attention {
        true => list(
            &args.list,
            "queues",
            true,
            &[&columns[..], &["problem=problems.0.title"]].concat(),
        ),
        false => list(&args.list, "queues", false, &columns),
    }
}

pub fn list_exchanges(args: &ListArgs) -> Result<(), CliError> {
    let columns = [
        "vhost",
        "name",
        "type",
        "durable",
        "internal",
        "alternate=alternate_exchange",
    ];
    list(args, "exchanges", false, &columns)
}

fn list(
    args: &ListArgs,
    resource: &str,
    needs_attention: bool,
    columns: &[&str],
) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let mut path = vec![resource];
    path.extend(args.vhost.as_deref());
    let top = args
        .top
        .clone()
        .or(needs_attention.then(|| "attention".to_owned()));
    let parameters = [
        (
            "needs_attention",
            needs_attention.then(|| "true".to_owned()),
        ),
        ("name", args.pattern.clone()),
        ("use_regex", Some(args.pattern.is_some().to_string())),
        ("sort_reverse", Some(top.is_some().to_string())),
        ("sort", top),
    ];
    let list = api.get_with(&path, &parameters)?;
    api.print(&list, &list, columns)
}

pub fn purge(args: &PurgeArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let queue = &args.queue;
    let found = api.get(&queue.path(&[]))?;
    let ready = text(&found["messages_ready"]);
    let delayed = text(&found["messages_delayed"]);
    args.consent.ask(&format!(
        "delete the {ready} ready and {delayed} delayed messages of queue {:?}, for good",
        queue.queue
    ))?;
    let report = api.delete_with(
        &queue.path(&["contents"]),
        &[("report", Some("true".to_owned()))],
    )?;
    note(&format!(
        "Purged {}.",
        counted(&report["purged"], "message")
    ));
    if api.prints_json {
        print_json(
            &json!({ "vhost": queue.vhost, "purged": queue.queue, "messages": report["purged"] }),
        )?;
    }
    Ok(())
}
