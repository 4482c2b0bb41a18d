//! `postern masking` manages masking rules, and the grants to see messages.

use serde_json::{Value, json};

use super::api::{Api, ApiArgs};
use super::output::{note, note_warnings, text};
use crate::admin::counted;
use crate::cli::CliError;
use crate::session::auth::ContentRight;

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
    Set(Rule),
    /// Say what a rule would cover and what it makes of a sample, and save nothing
    Try {
        #[command(flatten)]
        rule: Rule,
        /// A body; by default, the first message of a covered queue
        #[arg(long, value_name = "BODY")]
        sample: Option<String>,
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
        /// Give messages.browse instead, which takes no message
        #[arg(long, conflicts_with = "unmasked")]
        browse: bool,
        #[arg(long)]
        vhost: Option<String>,
        /// A regular expression over queues' names
        #[arg(long)]
        pattern: Option<String>,
    },
    /// Revoke a grant
    Revoke { id: String },
}

// Serialised, it is the body that the API takes.
#[derive(clap::Args, serde::Serialize)]
struct Rule {
    #[serde(skip)]
    name: String,
    /// json:PATH, header:NAME, property:NAME or routing_key, with :last4 at its end to show that much
    #[arg(required = true, value_parser = field)]
    fields: Vec<Value>,
    /// A queue that it covers, in whose name * stands for any text; may be repeated
    #[arg(long, required_unless_present = "exchange")]
    #[serde(rename = "queues")]
    queue: Vec<String>,
    /// It covers whatever is bound to this exchange
    #[arg(long)]
    exchange: Option<String>,
    #[serde(skip)]
    #[arg(long, default_value = "/")]
    vhost: String,
}

fn field(text: &str) -> Result<Value, &'static str> {
    let (text, method) = match text.strip_suffix(":last4") {
        Some(rest) => (rest, "last4"),
        None => (text.trim_end_matches(":redact"), "redact"),
    };
    if text.replace('-', "_") == "routing_key" {
        return Ok(json!({ "in": "routing_key", "method": method }));
    }
    let rule = "it must be routing_key, or start with json:, header: or property:";
    let (part, name) = text.split_once(':').ok_or(rule)?;
    Ok(json!({ "in": part, "name": name, "method": method }))
}

pub fn run(args: MaskingArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::List => api.print_list(
            "masking-rules",
            &[
                "vhost",
                "name",
                "queues",
                "exchange",
                "fields",
                "+covers=coverage.queues",
                "+warnings=coverage.warnings",
            ],
        ),
        Action::Set(rule) => {
            api.put(&["masking-rules", &rule.vhost, &rule.name], &json!(rule))?;
            note_coverage(
                &api.get_detailed(&["masking-rules", &rule.vhost, rule.name.trim()])?["coverage"],
            );
            Ok(())
        }
        Action::Try { rule, sample } => try_rule(&api, &rule, sample),
        Action::Delete { name, vhost } => api.delete(&["masking-rules", &vhost, &name]),
        Action::Grants => api.print_list("grants", &["id", "user", "right", "vhost", "pattern"]),
        Action::Grant {
            name,
            unmasked,
            browse,
            vhost,
            pattern,
        } => {
            let right = match (browse, unmasked) {
                (true, _) => ContentRight::Browse,
                (_, true) => ContentRight::ReadUnmasked,
                _ => ContentRight::Read,
            };
            let grant = json!({ "user": name, "right": right, "vhost": vhost, "pattern": pattern });
            api.post(&["grants"], &grant)
                .map(|granted| note_warnings(&granted))
        }
        Action::Revoke { id } => api.delete(&["grants", &id]),
    }
}

fn try_rule(api: &Api, rule: &Rule, sample: Option<String>) -> Result<(), CliError> {
    let mut draft = json!(rule);
    draft["sample"] = sample.map(|payload| json!({ "payload": payload })).into();
    let trial = api.post(&["masking-rules", &rule.vhost, &rule.name, "trial"], &draft)?;
    note_coverage(&trial["coverage"]);
    note_warnings(&trial);
    if trial["sample"].is_null() {
        note("Those queues hold no message to try it on; give one with --sample.");
    }
    let samples = Value::from_iter(
        trial
            .get("sample")
            .filter(|sample| !sample.is_null())
            .cloned(),
    );
    api.print(
        &trial,
        &samples,
        &["key=routing_key", "properties", "payload"],
    )
}

fn note_coverage(coverage: &Value) {
    note(&format!(
        "It covers {}. {}",
        counted(&coverage["queue_count"], "queue"),
        text(&coverage["queues"])
    ));
    note_warnings(coverage);
}
