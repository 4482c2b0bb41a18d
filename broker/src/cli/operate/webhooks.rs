//! `postern webhooks` lists, adds and deletes webhooks.

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::deletion::delete;
use super::output::{items, note, print_json, text};
use crate::cli::CliError;
use crate::cli::login::read_secret;
use crate::session::endpoint_of;

#[derive(clap::Args)]
pub struct WebhooksArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the webhooks and their states
    List,
    /// Send every message published to a topic from now on to a URL. Replaces any webhook with the same topic and URL
    Add {
        #[command(flatten)]
        target: Target,
        /// Sign each request with a secret, which is prompted for, or read from the first line of standard input
        #[arg(long)]
        signed: bool,
        /// Maximum number of requests in progress at once
        #[arg(long, default_value_t = 8)]
        concurrency: u32,
        /// How long to wait for the response to each request, from 1ms to 1m
        #[arg(long, value_name = "DURATION", default_value = "10s")]
        timeout: String,
    },
    /// Delete a webhook, and the messages that have not yet been sent to it
    Delete {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
struct Target {
    /// Topic whose messages the webhook receives
    topic: String,
    /// URL that the messages are sent to, such as https://hooks.example.com/orders
    endpoint: String,
    /// Virtual host of the topic
    #[arg(long, default_value = "/")]
    vhost: String,
}

pub fn run(args: WebhooksArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::List => {
            let columns = [
                "vhost",
                "topic",
                "url",
                "state",
                "waiting=messages.waiting",
                "delayed=messages.delayed",
                "dead=messages.dead_letters",
                "error=last_error",
            ];
            api.print_list("webhooks", &columns)
        }
        Action::Add {
            target,
            signed,
            concurrency,
            timeout,
        } => {
            let secret = signed.then(|| read_secret("Secret: ")).transpose()?;
            if secret.as_deref() == Some("") {
                return Err(CliError::Check(
                    "--signed needs a secret on standard input".into(),
                ));
            }
            let body = json!({ "url": target.endpoint, "secret": secret, "concurrency": concurrency, "timeout": timeout });
            let answer = api.post(&["webhooks", &target.vhost, &target.topic], &body)?;
            let verb = if answer["was_there"] == true {
                "Replaced"
            } else {
                "Added"
            };
            note(&format!(
                "{verb}. Its messages wait in the queue {}.",
                text(&answer["queue"])
            ));
            if api.prints_json {
                print_json(&answer)
            } else {
                Ok(())
            }
        }
        Action::Delete { target, consent } => {
            let endpoint = endpoint_of(&target.endpoint).ok();
            let all = api.get(&["webhooks", &target.vhost])?;
            let found = items(&all).find(|each| {
                each["topic"] == target.topic && endpoint_of(&text(&each["url"])).ok() == endpoint
            });
            let missing = || CliError::Check("that topic has no webhook with that URL".into());
            let queue = text(&found.ok_or_else(missing)?["queue"]);
            delete(&api, &["queues", &target.vhost, &queue], &[], &consent)
        }
    }
}
