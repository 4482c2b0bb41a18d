//! `postern audit` searches the audit trail.

use super::api::{Api, ApiArgs};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Only what this user did
    #[arg(long, value_name = "USER")]
    by: Option<String>,
    /// An action, or its start, such as `read.`
    #[arg(long)]
    action: Option<String>,
    /// A part of the name of the queue, user or other object
    #[arg(long, value_name = "TEXT")]
    object: Option<String>,
    /// A part of any field. --reason searches only the reasons
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    #[arg(long)]
    vhost: Option<String>,
    #[arg(long, value_parser = ["done", "refused", "stopped", "cancelled", "unknown"])]
    outcome: Option<String>,
    /// From this time on, such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    #[arg(long, default_value_t = 50)]
    limit: u32,
    /// Go on before this id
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
