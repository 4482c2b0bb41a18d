//! `postern outbox` shows the publishes from SQL that wait or have failed, and replays or deletes those that failed.

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::note;
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct OutboxArgs {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the number of messages waiting to be routed, the age of the oldest in seconds, and the number that have failed
    Status,
    /// List the failed publishes, oldest first
    Failed {
        /// List only publishes after this id, to get the next page
        #[arg(long, default_value_t = 0)]
        after: u64,
        /// Maximum number of publishes to list, up to 200
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// Retry failed publishes, with their original exchange and routing key
    Replay(Selection),
    /// Delete failed publishes
    Discard(Selection),
}

#[derive(clap::Args)]
struct Selection {
    /// Ids of the failed publishes, as shown by `postern outbox failed`
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    ids: Vec<u64>,
    /// Select every publish that has failed so far
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: &OutboxArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action.as_ref().unwrap_or(&Action::Status) {
        Action::Status => {
            let levels = api.get(&["outbox"])?;
            api.print(
                &levels,
                &json!([levels]),
                &["pending", "oldest=oldest_pending_seconds", "failed"],
            )
        }
        Action::Failed { after, limit } => {
            let wanted = [
                ("after", Some(after.to_string())),
                ("limit", Some(limit.to_string())),
            ];
            let page = api.get_with(&["outbox", "failed"], &wanted)?;
            let columns = [
                "id",
                "failed=failed_at",
                "reason",
                "vhost",
                "queue",
                "exchange",
                "key=routing_key",
                "bytes=size",
            ];
            api.print(&page, &page["failed"], &columns)?;
            page["next"]
                .as_u64()
                .inspect(|next| note(&format!("There are more: add --after {next}.")));
            Ok(())
        }
        Action::Replay(selection) => take(&api, selection, "replay"),
        Action::Discard(selection) => take(&api, selection, "discard"),
    }
}

fn take(api: &Api, selection: &Selection, verb: &str) -> Result<(), CliError> {
    let (count, chosen) = if selection.all {
        let levels = api.get(&["outbox"])?;
        (
            levels["failed"].to_string(),
            json!({ "up_to": levels["last_failed_id"] }),
        )
    } else {
        (
            selection.ids.len().to_string(),
            json!({ "ids": selection.ids }),
        )
    };
    selection
        .consent
        .ask(&format!("{verb} {count} of the failed publishes"))?;
    api.report(&api.post(&["outbox", "failed", verb], &chosen)?)
}
