//! `postern vhosts` lists, adds and deletes virtual hosts.

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::items;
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
    /// Print each vhost's name
    List,
    /// Create a vhost, in which you get every permission
    Add { name: String },
    /// Delete a vhost with its queues, messages, exchanges and permissions
    Delete {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub fn run(args: VhostsArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::List => api.print_list("vhosts", &["name"]),
        // A PUT would clear its description and its default queue type.
        Action::Add { name }
            if items(&api.get(&["vhosts"])?).any(|known| known["name"] == name.trim()) =>
        {
            Ok(())
        }
        Action::Add { name } => api.put(&["vhosts", &name], &json!({})),
        Action::Delete { name, consent } => {
            api.get(&["vhosts", &name])?;
            consent.ask(&format!(
                "delete vhost {name:?} with all its queues and messages"
            ))?;
            api.delete(&["vhosts", &name])
        }
    }
}
