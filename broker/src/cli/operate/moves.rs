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
    /// Which messages to take: ready ones, or dead ones that the queue has kept [default: ready; for a replay, both]
    #[arg(long, value_parser = ["ready", "dead"])]
    state: Option<String>,
    /// Take only the message at this position, as shown by `postern browse` and `postern search`. May be repeated
    #[arg(long)]
    position: Vec<String>,
    /// Change nothing; only report what would happen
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
    /// Continue even if a destination queue is full and has to drop or dead-letter its oldest messages to make room
    #[arg(long)]
    may_drop: bool,
    #[command(flatten)]
    from: SourceArgs,
}

#[derive(clap::Args)]
pub struct MoveArgs {
    /// Move the messages to this queue
    #[arg(long, required_unless_present = "to_exchange", conflicts_with_all = ["to_exchange", "routing_key"])]
    to_queue: Option<String>,
    /// Republish the messages to this exchange
    #[arg(long)]
    to_exchange: Option<String>,
    /// Routing key to use with --to-exchange; by default, each message keeps its own routing keys
    #[arg(long)]
    routing_key: Option<String>,
    /// Virtual host of the destination; by default, the same as --vhost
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
    let from = &args.rest.from;
    let order = complete(from, target, None)?;
    carry_out(&Api::new(&from.api)?, from, order)
}

pub fn replay(args: &ReplayArgs) -> Result<(), CliError> {
    let from = &args.from;
    let order = complete(
        from,
        json!({ "to_origin": true, "may_drop": args.may_drop }),
        Some("postern replay"),
    )?;
    let api = Api::new(&from.api)?;
    if from.state.is_some()
        || !from.position.is_empty()
        || api.get(&from.source.path(&[]))?["messages_dead"] == 0
    {
        return carry_out(&api, from, order);
    }
    // The ready ones go first, since the dead ones will join them.
    let has_dead_letters = preview(&api, &order)?["messages"] != 0;
    let of_ready = if has_dead_letters {
        carry_out(&api, from, order.clone())
    } else {
        Ok(())
    };
    let mut of_dead = order;
    of_dead["from"] = json!("dead");
    carry_out(&api, from, of_dead).and(of_ready)
}

pub fn discard(args: &SourceArgs) -> Result<(), CliError> {
    let order = complete(args, json!({ "delete": true }), None)?;
    carry_out(&Api::new(&args.api)?, args, order)
}

/// Adds the source and the selection to an order that has its target.
fn complete(
    args: &SourceArgs,
    mut order: Value,
    default_reason: Option<&str>,
) -> Result<Value, CliError> {
    let reason = args.api.reason.as_deref().or(default_reason);
    if reason.is_none() && !args.dry_run {
        return Err(CliError::Check(
            "this needs --reason, for the audit trail".into(),
        ));
    }
    let are_dead = args
        .position
        .first()
        .is_some_and(|position| position.starts_with("dead"));
    order["vhost"] = json!(args.source.vhost);
    order["queue"] = json!(args.source.queue);
    order["from"] = json!(args.state.as_deref().or(are_dead.then_some("dead")));
    order["positions"] = json!((!args.position.is_empty()).then_some(&args.position));
    order["filter"] = json!(args.filter.filter());
    order["unmask"] = json!(args.filter.unmask);
    order["reason"] = json!(reason);
    Ok(order)
}

fn preview(api: &Api, order: &Value) -> Result<Value, CliError> {
    api.post_with(
        &["moves"],
        &[("dry_run", Some("true".to_owned()))],
        order.to_string().as_bytes(),
    )
}

fn carry_out(api: &Api, args: &SourceArgs, mut order: Value) -> Result<(), CliError> {
    let mut preview = preview(api, &order)?;
    if args.dry_run {
        return api.report(&preview);
    } else if preview["would_drop"] == true
        && let Some(warnings) = preview["warnings"].as_array_mut()
    {
        warnings.push("Add --may-drop to continue anyway.".into());
    }
    args.consent.ask_about(&preview)?;
    order["as_of"] = preview["as_of"].take();
    let ended = watch(api, &args.source.vhost, api.post(&["moves"], &order)?)?;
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
        "The broker is running {name}, and will continue even if this command is interrupted."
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
