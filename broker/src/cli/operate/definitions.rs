//! `postern definitions` imports and exports everything but the messages.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::api::{Api, ApiArgs};
use super::output::{note, print_json};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct DefinitionsArgs {
    #[command(subcommand)]
    action: Action,
    /// Only this vhost's queues, exchanges, bindings, policies and masking rules
    #[arg(long, global = true)]
    vhost: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Import a file, and list what could not be honoured. An invalid file changes nothing
    Import {
        file: PathBuf,
        /// Fail if anything was skipped, though the rest is imported
        #[arg(long)]
        strict: bool,
        /// Only say what would be imported
        #[arg(long)]
        dry_run: bool,
    },
    /// Export to a file or to standard output. It holds the users' password hashes
    Export { file: Option<PathBuf> },
}

pub fn run(args: DefinitionsArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let mut path = vec!["definitions"];
    path.extend(args.vhost.as_deref());
    let unusable =
        |file: &PathBuf, cause: io::Error| CliError::Check(format!("cannot use {file:?}: {cause}"));
    match args.action {
        Action::Export { file: None } => print_json(&api.get(&path)?),
        Action::Export { file: Some(file) } => {
            let definitions = api.get(&path)?;
            let mut options = File::options();
            options.write(true).create(true).truncate(true).mode(0o600);
            options
                .open(&file)
                .and_then(|mut opened| writeln!(opened, "{definitions:#}"))
                .map_err(|cause| unusable(&file, cause))
        }
        Action::Import {
            file,
            strict,
            dry_run,
        } => {
            let bytes = fs::read(&file).map_err(|cause| unusable(&file, cause))?;
            let report = api.post_with(&path, &[("dry_run", Some(dry_run.to_string()))], &bytes)?;
            let imported = report["imported"].as_object().into_iter().flatten();
            let counts = imported.map(|(section, count)| format!("{section} {count}"));
            let skipped = report["skipped"].as_array().map_or(0, Vec::len);
            note(&format!(
                "{}: {}. Not honoured, whole or in part: {skipped}.",
                if dry_run {
                    "Would be imported"
                } else {
                    "Imported"
                },
                counts.collect::<Vec<_>>().join(", ")
            ));
            if skipped > 0 || api.prints_json {
                api.print(&report, &report["skipped"], &["kind", "name", "reason"])?;
            }
            if strict && skipped > 0 {
                return Err(CliError::Check("not all of the file was honoured".into()));
            }
            Ok(())
        }
    }
}
