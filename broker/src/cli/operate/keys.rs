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
    /// List the API keys: id, user, name and creation time
    List,
    /// Generate an API key that has a user's permissions. The key is printed once and cannot be shown again
    Add {
        /// User whose permissions the key has
        #[arg(value_name = "USER")]
        owner: String,
        /// A label that says what the key is for, such as billing-service
        name: String,
    },
    /// Register an API key that you already have. It is prompted for, or read from the first line of standard input
    Register {
        /// User whose permissions the key has
        #[arg(value_name = "USER")]
        owner: String,
        /// A label that says what the key is for, such as billing-service
        name: String,
    },
    /// Revoke an API key on every node
    Revoke {
        /// Id of the key, as shown by `postern keys list`
        id: String,
    },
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
