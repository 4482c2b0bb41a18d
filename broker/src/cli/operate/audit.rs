//! `postern audit`.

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

pub fn run(
    AuditArgs {
        by,
        action,
        limit,
        before,
        api,
    }: &AuditArgs,
) -> Result<(), CliError> {
    let api = Api::new(api)?;
    let parameters = [
        ("user", by.clone()),
        ("action", action.clone()),
        ("limit", Some(limit.to_string())),
        ("before", before.clone()),
    ];
    let trail = api.get_with(&["audit"], &parameters)?;
    api.print(
        &trail,
        &trail,
        &[
            "id", "time", "user", "action", "vhost", "object", "detail", "reason",
        ],
    )
}
