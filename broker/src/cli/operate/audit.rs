//! `postern audit` searches the audit trail.

use super::api::{Api, ApiArgs};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Show only actions by this user
    #[arg(long, value_name = "USER")]
    by: Option<String>,
    /// Show only actions whose name starts with this text, such as `queue.purge` or `read.`
    #[arg(long)]
    action: Option<String>,
    /// Show only records whose object (a queue, a user and so on) has this text in its name
    #[arg(long, value_name = "TEXT")]
    object: Option<String>,
    /// Show only records that contain this text in any field. To search only the reasons, use --reason
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Show only records for this virtual host
    #[arg(long)]
    vhost: Option<String>,
    /// Show only actions that ended with this outcome
    #[arg(long, value_parser = ["done", "refused", "stopped", "cancelled", "unknown"])]
    outcome: Option<String>,
    /// Show only records from this time on, such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Show only records from before this time, such as 2026-01-31T13:00:00Z
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Maximum number of records to show
    #[arg(long, default_value_t = 50)]
    limit: u32,
    /// Show only records older than the one with this id; give the last id shown to get the next page
    #[arg(long, value_name = "ID")]
    before: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: AuditArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let parameters = [
        ("user", args.by),
        ("action", args.action),
        ("object", args.object),
        ("search", args.search),
        ("vhost", args.vhost),
        ("outcome", args.outcome),
        ("since", args.since),
        ("until", args.until),
        ("limit", Some(args.limit.to_string())),
        ("before", args.before),
    ];
    let trail = api.get_with(&["audit"], &parameters)?;
    let columns = [
        "id", "time", "user", "action", "vhost", "object", "detail", "reason", "+outcome",
        "+count", "+error",
    ];
    api.print(&trail, &trail, &columns)
}
