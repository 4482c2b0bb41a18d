//! `postern keys` manages the API keys for HTTP messaging.

use std::io::{self, Write};

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::output::{print_json, text};
use crate::cli::CliError;
use crate::cli::login::read_secret;

#[derive(clap::Args)]
pub struct KeysArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print each key's id, user, name and time of creation
    List,
    /// Generate a key with a user's permissions, and print it this once
    Add {
        #[arg(value_name = "USER")]
        owner: String,
        /// What it is for
        name: String,
    },
    /// Register an existing key, from the terminal or the first line of standard input
    Register {
        #[arg(value_name = "USER")]
        owner: String,
        /// What it is for
        name: String,
    },
    /// Revoke a key on every node
    Revoke { id: String },
}

pub fn run(args: KeysArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::List => api.print_list("keys", &["id", "user", "name", "created_at"]),
        Action::Add { owner, name } => {
            let created = api.post(&["keys"], &json!({ "user": owner, "name": name }))?;
            if api.prints_json {
                print_json(&created)
            } else {
                Ok(writeln!(io::stdout(), "{}", text(&created["key"]))?)
            }
        }
        Action::Register { owner, name } => {
            let key = json!({ "user": owner, "name": name, "key": read_secret("Key: ")? });
            api.post(&["keys"], &key).map(drop)
        }
        Action::Revoke { id } => api.delete(&["keys", &id]),
    }
}
