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
    /// List the masking rules
    List,
    /// Create or replace a masking rule
    Set(Rule),
    /// Preview a masking rule without saving it: show the queues that it would cover, and a masked sample message
    Try {
        #[command(flatten)]
        rule: Rule,
        /// Message body to try the rule on; by default, the first message in a queue that the rule covers
        #[arg(long, value_name = "BODY")]
        sample: Option<String>,
    },
    /// Delete a masking rule
    Delete {
        /// Name of the rule
        name: String,
        /// Virtual host of the rule
        #[arg(long, default_value = "/")]
        vhost: String,
    },
    /// List the grants that let users see the contents of messages
    Grants,
    /// Let a user see the contents of messages (the messages.read right), in all queues unless --vhost or --pattern is given
    Grant {
        /// User who gets the right
        #[arg(value_name = "USER")]
        name: String,
        /// Grant messages.read.unmasked instead, which also shows the real values of masked fields
        #[arg(long)]
        unmasked: bool,
        /// Grant messages.browse instead, which allows browsing and searching, but not taking messages from a queue
        #[arg(long, conflicts_with = "unmasked")]
        browse: bool,
        /// Limit the grant to this virtual host
        #[arg(long)]
        vhost: Option<String>,
        /// Limit the grant to queues whose names match this regular expression, such as '^orders$'
        #[arg(long)]
        pattern: Option<String>,
    },
    /// Revoke a grant to see the contents of messages
    Revoke {
        /// Id of the grant, as shown by `postern masking grants`
        id: String,
    },
}

// Serialised, it is the body that the API takes.
#[derive(clap::Args, serde::Serialize)]
struct Rule {
    /// Name of the rule
    #[serde(skip)]
    name: String,
    /// Fields to hide: json:PATH, header:NAME, property:NAME or routing_key. Append :last4 to show the last four characters, as in 'json:$.card.number:last4'
    #[arg(required = true, value_parser = field)]
    fields: Vec<Value>,
    /// Apply the rule to this queue; * matches any text, as in 'payments*'. May be repeated
    #[arg(long, required_unless_present = "exchange")]
    #[serde(rename = "queues")]
    queue: Vec<String>,
    /// Apply the rule to messages published to this exchange, and to every queue that it routes to
    #[arg(long)]
    exchange: Option<String>,
    /// Virtual host of the rule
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
    let rule = "a field must be routing_key, or start with json:, header: or property:";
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
