//! `postern audit` prints the audit trail.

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
        ("limit", Some(args.limit.to_string())),
        ("before", args.before),
    ];
    let trail = api.get_with(&["audit"], &parameters)?;
    let columns = [
        "id", "time", "user", "action", "vhost", "object", "detail", "reason",
    ];
    api.print(&trail, &trail, &columns)
}
