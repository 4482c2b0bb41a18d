//! `postern queues`, `exchanges` and `purge`.

use serde_json::json;

use super::QueueArgs;
use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::{note, print_json, text};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct ListArgs {
    /// A regular expression that names must match
    pattern: Option<String>,
    /// Only this vhost's
    #[arg(long)]
    vhost: Option<String>,
    /// A field of the JSON to sort by, the largest first, such as messages_ready
    #[arg(long, value_name = "FIELD")]
    top: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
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

pub fn list_queues(args: &ListArgs) -> Result<(), CliError> {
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
    list(args, "queues", &columns)
}

pub fn list_exchanges(args: &ListArgs) -> Result<(), CliError> {
    list(
        args,
        "exchanges",
        &[
            "vhost",
            "name",
            "type",
            "durable",
            "internal",
            "alternate=alternate_exchange",
        ],
    )
}

fn list(
    ListArgs {
        pattern,
        vhost,
        top,
        api,
    }: &ListArgs,
    resource: &str,
    columns: &[&str],
) -> Result<(), CliError> {
    let (api, path) = (
        Api::new(api)?,
        Vec::from_iter([Some(resource), vhost.as_deref()].into_iter().flatten()),
    );
    let yes_if = |given: &Option<_>| Some(given.is_some().to_string());
    let parameters = [
        ("name", pattern.clone()),
        ("use_regex", yes_if(pattern)),
        ("sort", top.clone()),
        ("sort_reverse", yes_if(top)),
    ];
    let list = api.get_with(&path, &parameters)?;
    api.print(&list, &list, columns)
}

pub fn purge(
    PurgeArgs {
        queue,
        consent,
        api,
    }: &PurgeArgs,
) -> Result<(), CliError> {
    let api = Api::new(api)?;
    let found = api.get(&queue.path(&[]))?;
    let (ready, delayed) = (
        text(&found["messages_ready"]),
        text(&found["messages_delayed"]),
    );
    consent.ask(&format!(
        "delete the {ready} ready and {delayed} delayed messages of queue {:?}, for good",
        queue.queue
    ))?;
    api.delete(&queue.path(&["contents"]))?;
    note("Purged.");
    if api.prints_json {
        print_json(&json!({ "vhost": queue.vhost, "purged": queue.queue }))
    } else {
        Ok(())
    }
}
