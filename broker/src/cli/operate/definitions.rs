//! `postern definitions` imports and exports everything but the messages.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use serde_json::Value;

use super::api::{Api, ApiArgs};
use super::output::{items, note, print_json, text};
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
        /// Fail if anything was skipped or has a warning, though the rest is imported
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
            note(&text(&report["summary"]));
            let remarks = Value::from_iter(
                items(&report["skipped"])
                    .chain(items(&report["warnings"]))
                    .cloned(),
            );
            let has_remarks = items(&remarks).next().is_some();
            if has_remarks || api.prints_json {
                api.print(&report, &remarks, &["kind", "name", "reason"])?;
            }
            if strict && has_remarks {
                return Err(CliError::Check("not all of the file was honoured".into()));
            }
            Ok(())
        }
    }
}
