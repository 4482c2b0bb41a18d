//! `postern users` manages users and their permissions.

use serde_json::json;

use super::api::{Api, ApiArgs};
use crate::cli::CliError;
use crate::cli::login::read_secret;

#[derive(clap::Args)]
pub struct UsersArgs {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print each user's name and tags
    List,
    /// Create a user, with a password from the terminal or the first line of standard input
    Add {
        name: String,
        /// Separated by commas; management, policymaker, monitoring and administrator open the console
        #[arg(long, default_value = "")]
        tags: String,
    },
    /// Change a user's password, read as for `add`
    SetPassword { name: String },
    /// Replace a user's tags
    SetTags { name: String, tags: Vec<String> },
    /// Delete a user and its permissions
    Delete { name: String },
    /// Set a user's permissions in a vhost, as regular expressions over names; '' allows nothing
    Grant {
        name: String,
        #[arg(long, default_value = "/")]
        vhost: String,
        /// What the user may declare and delete
        #[arg(long, default_value = ".*")]
        configure: String,
        /// What the user may publish to
        #[arg(long, default_value = ".*")]
        write: String,
        /// What the user may consume
        #[arg(long, default_value = ".*")]
        read: String,
    },
    /// Remove a user's permissions in a vhost
    Revoke {
        name: String,
        #[arg(long, default_value = "/")]
        vhost: String,
    },
    /// Print every grant: user, vhost, configure, write, read
    Permissions,
}

pub fn run(args: UsersArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action.unwrap_or(Action::List) {
        Action::List => api.print_list("users", &["name", "tags"]),
        Action::Add { name, tags } => match api.get(&["users", name.trim()]) {
            Ok(_) => Err(CliError::Check(format!(
                "user {name:?} exists; use set-password or set-tags"
            ))),
            Err(CliError::Api { status: 404, .. }) => api.put(
                &["users", &name],
                &json!({ "password": read_secret("New password: ")?, "tags": tags }),
            ),
            Err(error) => Err(error),
        },
        Action::SetPassword { name } => {
            api.get(&["users", &name])?;
            let password = read_secret("New password: ")?;
            api.put(&["users", &name], &json!({ "password": password }))
        }
        Action::SetTags { name, tags } => {
            api.get(&["users", &name])?;
            api.put(&["users", &name], &json!({ "tags": tags }))
        }
        Action::Delete { name } => api.delete(&["users", &name]),
        Action::Grant {
            name,
            vhost,
            configure,
            write,
            read,
        } => api.put(
            &["permissions", &vhost, &name],
            &json!({ "configure": configure, "write": write, "read": read }),
        ),
        Action::Revoke { name, vhost } => api.delete(&["permissions", &vhost, &name]),
        Action::Permissions => api.print_list(
            "permissions",
            &["user", "vhost", "configure", "write", "read"],
        ),
    }
}
