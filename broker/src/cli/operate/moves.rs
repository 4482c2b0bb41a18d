//! `postern move`.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::QueueArgs;
use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::{counted, note, print_json, text};
use crate::cli::CliError;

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

pub fn run(
    MoveArgs {
        source,
        to_queue,
        to_exchange,
        routing_key,
        to_vhost,
        consent,
        api,
    }: &MoveArgs,
) -> Result<(), CliError> {
    let reason = api
        .reason
        .as_ref()
        .ok_or_else(|| CliError::Check("a move needs --reason, for the audit trail".into()))?;
    let api = Api::new(api)?;
    let destination = match (
        to_queue,
        to_exchange.as_deref().unwrap_or_default(),
        routing_key,
    ) {
        (Some(queue), ..) => format!("queue {queue:?}"),
        (None, exchange, Some(key)) => format!("exchange {exchange:?} with the key {key:?}"),
        (None, exchange, None) => format!("exchange {exchange:?}, each by its own key"),
    };
    let ready = counted(
        text(&api.get(&source.path(&[]))?["messages_ready"]),
        "ready message",
    );
    consent.ask(&format!(
        "move the {ready} of queue {:?} to {destination}",
        source.queue
    ))?;
    let order = json!({
        "vhost": source.vhost, "queue": source.queue, "to_vhost": to_vhost, "to_queue": to_queue,
        "to_exchange": to_exchange, "routing_key": routing_key, "reason": reason,
    });
    let ended = watch(&api, &source.vhost, api.post(&["moves"], &order)?)?;
    if api.prints_json {
        print_json(&ended)?;
    }
    let count = format!(
        "{} of {}",
        ended["moved"]
            .as_u64()
            .map_or("some".into(), |moved| moved.to_string()),
        counted(&ended["total"], "message")
    );
    match ended["state"].as_str() {
        Some("done") => note(&format!("Moved {count}.")),
        Some("stopped") => {
            return Err(CliError::Check(format!(
                "stopped after {count}: {}",
                text(&ended["stopped_because"])
            )));
        }
        _ => return Err(CliError::Check(format!("cancelled after {count}"))),
    }
    Ok(())
}

fn watch(api: &Api, vhost: &str, mut known: Value) -> Result<Value, CliError> {
    let name = text(&known["name"]);
    note(&format!(
        "The broker carries {name} out, and goes on if this command is interrupted."
    ));
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let (bar, mut heard) = (
        ProgressBar::new(known["total"].as_u64().unwrap_or(0)).with_style(style),
        Instant::now(),
    );
    while known["state"] == "running" {
        std::thread::sleep(POLL_INTERVAL);
        match api.get(&["moves", vhost, &name]) {
            Ok(news) => (known, heard) = (news, Instant::now()),
            Err(CliError::Unreachable { .. } | CliError::Api { status: 503, .. })
                if heard.elapsed() < SILENCE_LIMIT => {}
            Err(error) => return Err(error),
        }
        bar.set_position(known["moved"].as_u64().unwrap_or(bar.position()));
    }
    bar.finish_and_clear();
    Ok(known)
}
