//! `postern browse` shows a queue's messages without taking them, or acts on one of them.

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::{note, text};
use super::queue_args::QueueArgs;
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct BrowseArgs {
    #[command(flatten)]
    queue: QueueArgs,
    /// Which messages to show; in-flight means delivered but not yet acknowledged
    #[arg(long, default_value = "ready", value_parser = ["ready", "delayed", "in-flight", "dead"])]
    state: String,
    /// Maximum number of messages to show, up to 500
    #[arg(long, default_value_t = 20)]
    limit: u32,
    /// Start after this position; the previous page prints the value to use
    #[arg(long, value_name = "POSITION")]
    after: Option<String>,
    /// Number of messages to skip
    #[arg(long, default_value_t = 0)]
    offset: u32,
    /// Keep masked values hidden, even if you have the right to see the real values
    #[arg(long)]
    masked: bool,
    /// Instead of listing messages, delete the one at this position (as shown in the listing)
    #[arg(long, value_name = "POSITION", conflicts_with = "make_ready")]
    delete: Option<String>,
    /// Instead of listing messages, make the dead or delayed message at this position ready for delivery
    #[arg(long, value_name = "POSITION")]
    make_ready: Option<String>,
    /// Allow --make-ready even if the queue is full and has to drop its oldest message to make room
    #[arg(long, requires = "make_ready")]
    may_drop: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: &BrowseArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let queue = &args.queue;
    if let Some(position) = &args.delete {
        args.consent.ask(&format!(
            "delete the message at {position} of queue {:?}, for good",
            queue.queue
        ))?;
        return api.delete(&queue.path(&["messages", position]));
    } else if let Some(position) = &args.make_ready {
        let path = queue.path(&["messages", position, "ready"]);
        return api
            .post_with(&path, &[("may_drop", Some(args.may_drop.to_string()))], &[])
            .map(drop);
    }
    let parameters = [
        ("state", Some(args.state.clone())),
        ("limit", Some(args.limit.to_string())),
        ("after", args.after.clone()),
        ("offset", Some(args.offset.to_string())),
        ("unmask", Some((!args.masked).to_string())),
    ];
    let page = api.get_with(&queue.path(&["messages"]), &parameters)?;
    let columns = ["position", "published=published_at", "failures"];
    let holder = [
        "+held by=holder.user",
        "+connection=holder.connection",
        "+consumer=holder.consumer_tag",
    ];
    let last_columns = if args.state == "in-flight" {
        &holder[..]
    } else {
        &["+died in=death.queue", "+why=death.reason"]
    };
    api.print_messages(&page, &page["messages"], &columns, last_columns)?;
    if let Some(next) = page["next"].as_str() {
        note(&format!(
            "There are more, of {} in all: add --after {next}",
            text(&page["total"])
        ));
    }
    Ok(())
}
