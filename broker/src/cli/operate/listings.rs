//! `postern bindings`, `postern connections` and `postern consumers` print those lists.

use super::api::{Api, ApiArgs};
use super::output::{items, note, text};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct VhostArgs {
    /// List only this virtual host; by default, all of them
    #[arg(long)]
    vhost: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Args)]
pub struct ConnectionsArgs {
    /// Show only connections that have this text in their name, client name or user name
    search: Option<String>,
    #[command(flatten)]
    list: VhostArgs,
}

pub fn bindings(args: &VhostArgs) -> Result<(), CliError> {
    let path = ["bindings"].into_iter().chain(args.vhost.as_deref());
    list(
        args,
        path.collect(),
        &[
            "vhost",
            "source",
            "to=destination_type",
            "destination",
            "key=routing_key",
            "arguments",
        ],
    )
}

pub fn connections(args: &ConnectionsArgs) -> Result<(), CliError> {
    let path = args
        .list
        .vhost
        .as_ref()
        .map_or(vec!["connections"], |vhost| {
            vec!["vhosts", vhost, "connections"]
        });
    let api = Api::new(&args.list.api)?;
    let list = api.get_with(&path, &[("search", args.search.clone())])?;
    let columns = [
        "name",
        "vhost",
        "user",
        "protocol",
        "node",
        "channels",
        "client=user_provided_name",
        "+unacked=messages_unacknowledged",
    ];
    api.print(&list, &list, &columns)?;
    // Only a page says so.
    let page = api.get_with(
        &path,
        &[
            ("page", Some("1".to_owned())),
            ("page_size", Some("1".to_owned())),
        ],
    )?;
    for node in items(&page["silent_nodes"]) {
        note(&format!(
            "{} does not answer, so its connections are missing.",
            text(node)
        ));
    }
    Ok(())
}

pub fn consumers(args: &VhostArgs) -> Result<(), CliError> {
    let path = ["consumers"].into_iter().chain(args.vhost.as_deref());
    let columns = [
        "vhost=queue.vhost",
        "queue=queue.name",
        "tag=consumer_tag",
        "prefetch=prefetch_count",
        "acks=ack_required",
        "status=activity_status",
        "user=channel_details.user",
        "channel=channel_details.name",
        "+unacked=messages_unacknowledged",
    ];
    list(args, path.collect(), &columns)
}

fn list(args: &VhostArgs, path: Vec<&str>, columns: &[&str]) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let list = api.get(&path)?;
    api.print(&list, &list, columns)
}
