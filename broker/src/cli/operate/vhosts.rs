//! `postern vhosts` lists, adds and deletes virtual hosts.

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::deletion;
use super::output::note;
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct VhostsArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the virtual hosts
    List,
    /// Create a virtual host, and give yourself full permissions in it
    Add {
        /// Name of the new virtual host
        name: String,
    },
    /// Delete a virtual host with all its queues, messages, exchanges and permissions
    Delete {
        /// Name of the virtual host
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub fn run(args: VhostsArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::List => api.print_list("vhosts", &["name"]),
        // A plain PUT would clear its description and its default queue type.
        Action::Add { name } => match api
            .only_if_present(false)
            .put(&["vhosts", &name], &json!({}))
        {
            Err(CliError::Api { status: 412, .. }) if !args.api.if_new => {
                note(&format!(
                    "Vhost {:?} exists already, and stays as it is.",
                    name.trim()
                ));
                Ok(())
            }
            added => added,
        },
        Action::Delete { name, consent } => {
            deletion::delete(&api, &["vhosts", &name], &[], &consent)
        }
    }
}
