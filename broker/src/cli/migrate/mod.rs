//! `postern migrate` moves a RabbitMQ's definitions and messages here.
//!
//! It keeps no state of its own. What is left to do is what the source's queues still hold, and for a stream what
//! lies beyond the offset that the destination has recorded. So it can be stopped at any moment, and run again.

mod carrier;
mod counts;
mod deliveries;
mod plan;
mod source;

use std::pin::pin;
use std::time::Duration;

use carrier::{Carrier, QUEUES_AT_ONCE};
use futures_util::{StreamExt, stream};
use plan::{Plan, SourceQueue};
use source::Source;
use tokio::time::{Instant, timeout};

use super::CliError;
use super::operate::api::{Api, ApiArgs};
use super::operate::consent::Consent;
use super::operate::output::note;
use crate::server::signals::stop_signal;

/// While it follows: between two looks at every queue, and at the source's list of queues.
const ROUND_PAUSE: Duration = Duration::from_millis(250);
const LISTING_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct MigrateArgs {
    /// URL of RabbitMQ's management API, with an administrator's credentials, such as http://admin:secret@rabbit:15672
    #[arg(
        long,
        env = "POSTERN_MIGRATE_FROM",
        value_name = "URL",
        hide_env_values = true
    )]
    from: String,
    /// RabbitMQ's AMQP URL, such as amqp://rabbit:5672, or amqps:// for TLS; by default, the host of --from and the AMQP port that RabbitMQ reports
    #[arg(long, value_name = "URL")]
    from_amqp: Option<String>,
    /// Migrate only this virtual host, and the users who have permissions in it
    #[arg(long)]
    vhost: Option<String>,
    /// Move messages only from the queues whose names match this regular expression
    #[arg(long, value_name = "PATTERN")]
    queues: Option<String>,
    /// Change nothing; only report what would be migrated and what would work differently in Postern
    #[arg(long, conflicts_with = "follow")]
    dry_run: bool,
    /// After the backlog, keep moving newly published messages from RabbitMQ until you press Ctrl-C
    #[arg(long)]
    follow: bool,
    /// How long to keep retrying when either broker is unreachable, such as 60s or 5m
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    patience: Duration,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    api: ApiArgs,
}

pub async fn run(args: MigrateArgs) -> Result<(), CliError> {
    let destination = Api::new(&args.api)?;
    let source = Source::find(&args.from, args.from_amqp.as_deref(), &args.api.login)?;
    source.refuse_same_as(&destination)?;
    let mut plan = Plan::make(
        &source,
        &destination,
        args.vhost.as_deref(),
        args.queues.as_deref(),
    )?;
    plan.report(&destination, args.dry_run)?;
    if args.dry_run {
        return Ok(());
    }
    let count = plan.queues.len();
    args.consent.ask(&format!(
        "copy those definitions, and move the messages of {count} queues out of the source broker"
    ))?;
    plan.import(&destination)?;

    let carrier = Carrier::new(source, destination, args.patience);
    carry_until_stopped(&carrier, &plan.queues).await?;
    let mut outcome = Ok(());
    if args.follow && !carrier.stopping.is_cancelled() {
        follow(&args, &carrier, &mut plan).await?;
        note("Moving the last messages.");
        let updated = update(&args, &carrier, &mut plan).await;
        carry_until_stopped(&carrier, &plan.queues).await?;
        outcome = updated.map_err(|error| {
            CliError::Check(format!(
                "the newest queues and bindings are not copied: {error}"
            ))
        });
    }
    carrier.progress.finish_and_clear();
    counts::report(&carrier, &plan.queues).await.and(outcome)
}

async fn carry_until_stopped(carrier: &Carrier, queues: &[SourceQueue]) -> Result<(), CliError> {
    let signal = stop_signal()?;
    let mut carrying = pin!(carry_all(carrier, queues));
    tokio::select! {
        () = &mut carrying => return Ok(()),
        () = signal => carrier.stopping.cancel(),
    }
    note("Stopping as soon as the messages in transit have been stored.");
    carrying.await;
    Ok(())
}

/// Returns at the end of a round: after Ctrl-C, or once every queue has been given up.
async fn follow(args: &MigrateArgs, carrier: &Carrier, plan: &mut Plan) -> Result<(), CliError> {
    let mut signal = pin!(stop_signal()?);
    note(
        "The backlog has been moved. Following the source for new messages: switch your publishers to Postern, and then press Ctrl-C.",
    );
    let mut listed = Instant::now();
    while timeout(ROUND_PAUSE, &mut signal).await.is_err() {
        if listed.elapsed() > LISTING_INTERVAL {
            if let Err(error) = update(args, carrier, plan).await {
                note(&format!(
                    "Cannot look for new queues and bindings now: {error}"
                ));
            }
            listed = Instant::now();
        }
        carry_all(carrier, &plan.queues).await;
        if !plan.queues.is_empty()
            && plan
                .queues
                .iter()
                .all(|queue| carrier.tally(queue).failure.is_some())
        {
            break;
        }
    }
    Ok(())
}

async fn carry_all(carrier: &Carrier, queues: &[SourceQueue]) {
    stream::iter(queues)
        .for_each_concurrent(QUEUES_AT_ONCE, |queue| carrier.carry(queue))
        .await;
}

/// Takes in what clients have declared and bound at the source meanwhile.
async fn update(args: &MigrateArgs, carrier: &Carrier, plan: &mut Plan) -> Result<(), CliError> {
    let (source, vhost, pattern, mut known) = (
        carrier.source.clone(),
        args.vhost.clone(),
        args.queues.clone(),
        plan.clone(),
    );
    let updating = move |destination: &Api| {
        let newer = Plan::make(&source, destination, vhost.as_deref(), pattern.as_deref())?;
        known.catch_up_with(newer, destination).map(|()| known)
    };
    *plan = carrier.ask_destination(updating).await?;
    Ok(())
}
