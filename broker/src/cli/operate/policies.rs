//! `postern policies` lists, sets and deletes policies.

use postern_protocol::policy::is_without_effect;
use serde_json::{Value, json};

use super::api::{Api, ApiArgs};
use super::output::{note, note_warnings};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct PoliciesArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the policies: vhost, name, pattern, what each applies to, priority and definition
    List,
    /// Create or replace a policy
    Set(Policy),
    /// Delete a policy
    Delete {
        /// Name of the policy
        name: String,
        /// Virtual host of the policy
        #[arg(long, default_value = "/")]
        vhost: String,
    },
}

// Serialised, it is the body that the API takes.
#[derive(clap::Args, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
struct Policy {
    /// Name of the policy
    #[serde(skip)]
    name: String,
    /// Regular expression that selects queues or exchanges by name, such as '^orders'
    pattern: String,
    /// Settings to apply, as a JSON object, such as '{"max-length": 1000}'
    #[arg(value_parser = |json: &str| json.parse::<Value>())]
    definition: Value,
    /// If several policies match a queue or an exchange, only the one with the highest priority applies
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i64,
    /// What the policy applies to: all, exchanges, queues, classic_queues, quorum_queues or streams
    #[arg(long, default_value = "all")]
    apply_to: String,
    /// Virtual host of the policy
    #[serde(skip)]
    #[arg(long, default_value = "/")]
    vhost: String,
}

pub fn run(args: PoliciesArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::List => {
            let columns = [
                "vhost",
                "name",
                "pattern",
                "apply-to",
                "priority",
                "definition",
            ];
            api.print_list("policies", &columns)
        }
        Action::Set(policy) => {
            let body = json!(policy);
            api.put(&["policies", &policy.vhost, &policy.name], &body)?;
            let keys = body["definition"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| key);
            keys.filter(|key| is_without_effect(key))
                .for_each(|key| note(&format!("{key} has no effect.")));
            note_warnings(&api.get_detailed(&["policies", &policy.vhost, policy.name.trim()])?);
            Ok(())
        }
        Action::Delete { name, vhost } => api.delete(&["policies", &vhost, &name]),
    }
}
