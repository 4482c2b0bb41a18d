//! `postern move` starts a move of messages, and shows its progress.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::{note, print_json, text};
use super::queue_args::QueueArgs;
use crate::cli::CliError;
use crate::cli::terminal::counted;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A failover takes a few seconds.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct MoveArgs {
    #[command(flatten)]
    source: QueueArgs,
    #[arg(long, required_unless_present = "to_exchange", conflicts_with_all = ["to_exchange", "routing_key"])]
    to_queue: Option<String>,
    #[arg(long)]
    to_exchange: Option<String>,
    /// For the exchange. Without it, each message is routed by the keys that it carries
    #[arg(long)]
    routing_key: Option<String>,
    /// The destination's vhost, if it is another
    #[arg(long)]
    to_vhost: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: &MoveArgs) -> Result<(), CliError> {
    let no_reason = || CliError::Check("a move needs --reason, for the audit trail".into());
    let reason = args.api.reason.as_ref().ok_or_else(no_reason)?;
    let api = Api::new(&args.api)?;
    let source = &args.source;
    let exchange = args.to_exchange.as_deref().unwrap_or_default();
    let destination = match (&args.to_queue, &args.routing_key) {
        (Some(queue), _) => format!("queue {queue:?}"),
        (None, Some(key)) => format!("exchange {exchange:?} with the key {key:?}"),
        (None, None) => format!("exchange {exchange:?}, each by its own key"),
    };
    let queue = api.get(&source.path(&[]))?;
    let ready = counted(text(&queue["messages_ready"]), "ready message");
    args.consent.ask(&format!(
        "move the {ready} of queue {:?} to {destination}",
        source.queue
    ))?;
    let order = json!({
        "vhost": source.vhost, "queue": source.queue, "to_vhost": args.to_vhost, "to_queue": args.to_queue,
        "to_exchange": args.to_exchange, "routing_key": args.routing_key, "reason": reason,
    });
    let ended = watch(&api, &source.vhost, api.post(&["moves"], &order)?)?;
    if api.prints_json {
        print_json(&ended)?;
    }
    let moved = ended["moved"].as_u64();
    let moved = moved.map_or("some".into(), |moved| moved.to_string());
    let count = format!("{moved} of {}", counted(&ended["total"], "message"));
    let problem = match ended["state"].as_str() {
        Some("done") => {
            note(&format!("Moved {count}."));
            return Ok(());
        }
        Some("stopped") => format!("stopped after {count}: {}", text(&ended["stopped_because"])),
        _ => format!("cancelled after {count}"),
    };
    Err(CliError::Check(problem))
}

fn watch(api: &Api, vhost: &str, mut known: Value) -> Result<Value, CliError> {
    let name = text(&known["name"]);
    note(&format!(
        "The broker carries {name} out, and goes on if this command is interrupted."
    ));
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(known["total"].as_u64().unwrap_or(0)).with_style(style);
    let mut last_answer = Instant::now();
    while known["state"] == "running" {
        std::thread::sleep(POLL_INTERVAL);
        match api.get(&["moves", vhost, &name]) {
            Ok(news) => {
                known = news;
                last_answer = Instant::now();
            }
            Err(CliError::Unreachable { .. } | CliError::Api { status: 503, .. })
                if last_answer.elapsed() < SILENCE_LIMIT => {}
            Err(error) => return Err(error),
        }
        bar.set_position(known["moved"].as_u64().unwrap_or(bar.position()));
    }
    bar.finish_and_clear();
    Ok(known)
}
