//! `postern stuck-keys` lists the keys of an ordered queue that are held up.

use super::api::{Api, ApiArgs};
use super::output::{items, note};
use super::queue_args::QueueArgs;
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct StuckKeysArgs {
    #[command(flatten)]
    queue: QueueArgs,
    /// Maximum number of keys to list, up to 500
    #[arg(long, default_value_t = 50)]
    limit: u32,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: &StuckKeysArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let page = api.get_with(
        &args.queue.path(&["stuck-keys"]),
        &[("limit", Some(args.limit.to_string()))],
    )?;
    let columns = [
        "key",
        "state",
        "failures",
        "published=published_at",
        "retry=retry_at",
        "position",
    ];
    api.print(&page, &page["keys"], &columns)?;
    note(&format!(
        "Stuck keys: {}. Listed: {}.",
        page["total"],
        items(&page["keys"]).count()
    ));
    Ok(())
}
