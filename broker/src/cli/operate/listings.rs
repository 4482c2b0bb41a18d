//! `postern bindings`, `postern connections` and `postern consumers` print those lists.

use super::api::{Api, ApiArgs};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct VhostArgs {
    /// Only this vhost's
    #[arg(long)]
    vhost: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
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

pub fn connections(args: &VhostArgs) -> Result<(), CliError> {
    let path = args.vhost.as_ref().map_or(vec!["connections"], |vhost| {
        vec!["vhosts", vhost, "connections"]
    });
    list(
        args,
        path,
        &[
            "name",
            "vhost",
            "user",
            "protocol",
            "node",
            "channels",
            "client=user_provided_name",
        ],
    )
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
    ];
    list(args, path.collect(), &columns)
}

fn list(args: &VhostArgs, path: Vec<&str>, columns: &[&str]) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let list = api.get(&path)?;
    api.print(&list, &list, columns)
}
