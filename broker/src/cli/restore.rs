//! `postern restore` brings a backup's queues and messages back into the database.

use postern_seams::Random;
use postern_store::ReleaseManifest;

use super::CliError;
use super::operate::consent::Consent;
use super::operate::output::note;

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// PostgreSQL URL of a separate database into which you have loaded the backup
    #[arg(
        long,
        value_name = "URL",
        env = "POSTERN_RESTORE_FROM",
        hide_env_values = true
    )]
    from: String,
    /// PostgreSQL URL of the database to restore into, which is the nodes' database_url. Stop all nodes first
    #[arg(
        long,
        value_name = "URL",
        env = "POSTERN_DATABASE_URL",
        hide_env_values = true
    )]
    database_url: String,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(args: RestoreArgs, manifest: &ReleaseManifest) -> Result<(), CliError> {
    args.consent
        .ask("replace every queue, exchange and user with those of the backup, and bring its messages back")?;
    let restored =
        postern_store::restore(&args.from, &args.database_url, manifest, Random::system()).await?;
    note(&format!(
        "Restored. Queues: {}. Messages: {}. Later messages that are kept: {}. Now delete raft.redb in each node's data_dir, and start the nodes.",
        restored.queues, restored.messages, restored.later_messages
    ));
    Ok(())
}
