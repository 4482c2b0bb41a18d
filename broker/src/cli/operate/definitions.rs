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
    /// Import or export only this virtual host's queues, exchanges, bindings, policies and masking rules
    #[arg(long, global = true)]
    vhost: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Import a definitions file, and list anything that was skipped. If the file is invalid, nothing is changed
    Import {
        /// JSON definitions file, as exported by Postern or RabbitMQ
        file: PathBuf,
        /// Exit with an error if anything was skipped or caused a warning; the rest is still imported
        #[arg(long)]
        strict: bool,
        /// Change nothing; only report what would be imported
        #[arg(long)]
        dry_run: bool,
    },
    /// Export the definitions as JSON. The export includes the users' password hashes
    Export {
        /// File to write; by default, standard output
        file: Option<PathBuf>,
    },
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
                return Err(CliError::Check("not all of the file was applied: some definitions were skipped or have warnings, and --strict was given".into()));
            }
            Ok(())
        }
    }
}
