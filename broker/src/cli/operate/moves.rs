//! `postern move`, `replay` and `discard` start a move of messages, and show its progress.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::filter_args::FilterArgs;
use super::output::{note, print_json, progress_bar, text};
use super::queue_args::QueueArgs;
use crate::cli::CliError;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A failover takes a few seconds.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// What the three commands have in common.
#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    source: QueueArgs,
    /// Take the ready messages, or those that the queue keeps as dead
    #[arg(long, default_value = "ready", value_parser = ["ready", "dead"])]
    state: String,
    /// Only the message at this position, as browse and search show it; may be repeated
    #[arg(long)]
    position: Vec<String>,
    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// Go on even if a full queue then drops or dead-letters its oldest messages
    #[arg(long)]
    may_drop: bool,
    #[command(flatten)]
    from: SourceArgs,
}

#[derive(clap::Args)]
pub struct MoveArgs {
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
    rest: ReplayArgs,
}

pub fn move_to(args: &MoveArgs) -> Result<(), CliError> {
    let target = json!({
        "to_vhost": args.to_vhost, "to_queue": args.to_queue, "to_exchange": args.to_exchange,
        "routing_key": args.routing_key, "may_drop": args.rest.may_drop,
    });
    carry_out(&args.rest.from, target, None)
}

pub fn replay(args: &ReplayArgs) -> Result<(), CliError> {
    carry_out(
        &args.from,
        json!({ "to_origin": true, "may_drop": args.may_drop }),
        Some("postern replay"),
    )
}

pub fn discard(args: &SourceArgs) -> Result<(), CliError> {
    carry_out(args, json!({ "delete": true }), None)
}

fn carry_out(
    args: &SourceArgs,
    mut order: Value,
    default_reason: Option<&str>,
) -> Result<(), CliError> {
    let reason = args.api.reason.as_deref().or(default_reason);
    if reason.is_none() && !args.dry_run {
        return Err(CliError::Check(
            "this needs --reason, for the audit trail".into(),
        ));
    }
    let api = Api::new(&args.api)?;
    order["vhost"] = json!(args.source.vhost);
    order["queue"] = json!(args.source.queue);
    order["from"] = json!(args.state);
    order["positions"] = json!((!args.position.is_empty()).then_some(&args.position));
    order["filter"] = json!(args.filter.filter());
    order["unmask"] = json!(args.filter.unmask);
    order["reason"] = json!(reason);
    let mut preview = api.post_with(
        &["moves"],
        &[("dry_run", Some("true".to_owned()))],
        order.to_string().as_bytes(),
    )?;
    if args.dry_run {
        return api.report(&preview);
    } else if preview["would_drop"] == true
        && let Some(warnings) = preview["warnings"].as_array_mut()
    {
        warnings.push("With --may-drop it would go on.".into());
    }
    args.consent.ask_about(&preview)?;
    let ended = watch(&api, &args.source.vhost, api.post(&["moves"], &order)?)?;
    if ended["state"] == "done" {
        return api.report(&ended);
    } else if api.prints_json {
        print_json(&ended)?;
    }
    Err(CliError::Check(text(&ended["summary"])))
}

fn watch(api: &Api, vhost: &str, mut known: Value) -> Result<Value, CliError> {
    let name = text(&known["name"]);
    note(&format!(
        "The broker carries {name} out, and goes on if this command is interrupted."
    ));
    let bar = progress_bar(known["total"].as_u64().unwrap_or(0));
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
