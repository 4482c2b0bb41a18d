//! `postern masking` manages masking rules, and the grants to see messages.

use serde_json::{Value, json};

use super::api::{Api, ApiArgs};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct MaskingArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print every rule
    List,
    /// Create or replace a rule
    Set {
        name: String,
        /// json:PATH, header:NAME or property:NAME, with :last4 at its end to show that much
        #[arg(required = true, value_parser = field)]
        fields: Vec<Value>,
        /// A queue that it covers, in whose name * stands for any text; may be repeated
        #[arg(long, required_unless_present = "exchange")]
        queue: Vec<String>,
        /// It covers whatever is bound to this exchange
        #[arg(long)]
        exchange: Option<String>,
        #[arg(long, default_value = "/")]
        vhost: String,
    },
    /// Delete a rule
    Delete {
        name: String,
        #[arg(long, default_value = "/")]
        vhost: String,
    },
    /// Print who may see messages
    Grants,
    /// Give a user messages.read, on the whole cluster unless it is narrowed
    Grant {
        #[arg(value_name = "USER")]
        name: String,
        /// Give messages.read.unmasked instead
        #[arg(long)]
        unmasked: bool,
        #[arg(long)]
        vhost: Option<String>,
        /// A regular expression over queues' names
        #[arg(long)]
        pattern: Option<String>,
    },
    /// Revoke a grant
    Revoke { id: String },
}

fn field(text: &str) -> Result<Value, &'static str> {
    let (text, method) = match text.strip_suffix(":last4") {
        Some(rest) => (rest, "last4"),
        None => (text.trim_end_matches(":redact"), "redact"),
    };
    let rule = "it must start with json:, header: or property:";
    let (part, name) = text.split_once(':').ok_or(rule)?;
    Ok(json!({ "in": part, "name": name, "method": method }))
}

pub fn run(args: MaskingArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::List => api.print_list(
            "masking-rules",
            &["vhost", "name", "queues", "exchange", "fields"],
        ),
        Action::Set {
            name,
            fields,
            queue,
            exchange,
            vhost,
        } => api.put(
            &["masking-rules", &vhost, &name],
            &json!({ "queues": queue, "exchange": exchange, "fields": fields }),
        ),
        Action::Delete { name, vhost } => api.delete(&["masking-rules", &vhost, &name]),
        Action::Grants => api.print_list("grants", &["id", "user", "right", "vhost", "pattern"]),
        Action::Grant {
            name,
            unmasked,
            vhost,
            pattern,
        } => {
            let right = if unmasked {
                "messages.read.unmasked"
            } else {
                "messages.read"
            };
            let grant = json!({ "user": name, "right": right, "vhost": vhost, "pattern": pattern });
            api.post(&["grants"], &grant).map(drop)
        }
        Action::Revoke { id } => api.delete(&["grants", &id]),
    }
}
