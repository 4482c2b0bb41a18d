//! `postern users` manages users and their permissions.

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::output::{items, note, text};
use crate::admin::counted;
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
    /// List the users and their tags
    List,
    /// Create a user. The password is prompted for, or read from the first line of standard input
    Add {
        /// Name of the new user
        name: String,
        /// Comma-separated tags. To use the console, a user needs management, policymaker, monitoring or administrator
        #[arg(long, default_value = "")]
        tags: String,
    },
    /// Change a user's password. The new one is prompted for, or read from the first line of standard input
    SetPassword {
        /// Name of the user
        name: String,
        /// Also close the user's connections and revoke the user's API keys; otherwise they keep working
        #[arg(long)]
        end_logins: bool,
    },
    /// Replace a user's tags
    SetTags {
        /// Name of the user
        name: String,
        /// New tags, separated by spaces, such as management or administrator. Give none to remove all tags
        tags: Vec<String>,
    },
    /// Delete a user and its permissions
    Delete {
        /// Name of the user
        name: String,
    },
    /// Set a user's permissions in a virtual host. Each is a regular expression over queue and exchange names; '' allows nothing
    Grant {
        /// Name of the user
        name: String,
        /// Virtual host in which the permissions apply
        #[arg(long, default_value = "/")]
        vhost: String,
        /// Regular expression for the queues and exchanges that the user may declare and delete
        #[arg(long, default_value = ".*")]
        configure: String,
        /// Regular expression for the names that the user may write to, such as exchanges to publish to
        #[arg(long, default_value = ".*")]
        write: String,
        /// Regular expression for the names that the user may read from, such as queues to consume from
        #[arg(long, default_value = ".*")]
        read: String,
    },
    /// Remove a user's permissions in a virtual host
    Revoke {
        /// Name of the user
        name: String,
        /// Virtual host in which to remove the permissions
        #[arg(long, default_value = "/")]
        vhost: String,
    },
    /// List all users' permissions: user, vhost, configure, write and read
    Permissions,
}

pub fn run(args: UsersArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action.unwrap_or(Action::List) {
        Action::List => api.print_list("users", &["name", "tags"]),
        Action::Add { name, tags } => {
            let user = json!({ "password": read_secret("New password: ")?, "tags": tags });
            match api.only_if_present(false).put(&["users", &name], &user) {
                Err(CliError::Api { status: 412, .. }) => Err(CliError::Check(format!(
                    "user {name:?} exists; use set-password or set-tags"
                ))),
                added => added,
            }
        }
        Action::SetPassword { name, end_logins } => {
            api.get(&["users", &name])?;
            let password = read_secret("New password: ")?;
            api.only_if_present(true)
                .put(&["users", &name], &json!({ "password": password }))?;
            after_new_password(
                &api.after_password_change(&name, &password),
                &name,
                end_logins,
            )
        }
        Action::SetTags { name, tags } => {
            api.get(&["users", &name])?;
            api.only_if_present(true)
                .put(&["users", &name], &json!({ "tags": tags }))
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

fn after_new_password(api: &Api, user: &str, ends_logins: bool) -> Result<(), CliError> {
    let connections = items(&api.get(&["connections", "username", user])?).count();
    let all_keys = api.get(&["keys"])?;
    let keys = Vec::from_iter(items(&all_keys).filter(|key| key["user"] == user));
    let logins = format!(
        "{} and {}",
        counted(connections, "connection"),
        counted(keys.len(), "API key")
    );
    if ends_logins {
        keys.iter()
            .try_for_each(|key| api.delete(&["keys", &text(&key["id"])]))?;
        api.delete(&["connections", "username", user])?;
        note(&format!("Ended {logins}."));
    } else if connections + keys.len() > 0 {
        note(&format!(
            "The user's {logins} still work. Add --end-logins to close the connections and revoke the keys."
        ));
    }
    Ok(())
}
