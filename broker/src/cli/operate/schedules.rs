//! `postern schedules` lists, sets and deletes schedules, and `postern cancel` cancels a delayed message.

use serde_json::{Map, Value, json};

use super::api::{Api, ApiArgs};
use super::output::{note, note_warnings, print_json, text};
use super::send::pair;
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct SchedulesArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the schedules, with the time of each one's last and next run
    List,
    /// Create or replace a schedule
    Set(Box<Schedule>),
    /// Delete a schedule
    Delete {
        /// Name of the schedule
        name: String,
        /// Virtual host of the schedule
        #[arg(long, default_value = "/")]
        vhost: String,
    },
}

#[derive(clap::Args)]
struct Schedule {
    /// Name of the schedule
    name: String,
    /// Body of the message to publish
    #[arg(default_value = "")]
    body: String,
    /// When to publish, as a cron expression (minute, hour, day, month, weekday), such as '30 2 * * 1-5'
    #[arg(
        long,
        required_unless_present = "interval",
        conflicts_with = "interval"
    )]
    cron: Option<String>,
    /// Time zone of the cron expression, such as Europe/Berlin; by default, UTC
    #[arg(long, conflicts_with = "interval")]
    time_zone: Option<String>,
    /// Publish at this interval instead of by a cron expression, such as 30s or '1h 30m'
    #[arg(long, value_name = "DURATION")]
    interval: Option<String>,
    /// How late a run may be published, for example after an outage, before it counts as missed
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    grace: String,
    /// What to do about missed runs: skip them, or publish one message to catch up
    #[arg(long, default_value = "catch-up-once", value_parser = ["skip", "catch-up-once"])]
    missed: String,
    /// Publish directly to this queue
    #[arg(long, required_unless_present = "exchange", conflicts_with_all = ["exchange", "routing_key"])]
    queue: Option<String>,
    /// Publish to this exchange
    #[arg(long)]
    exchange: Option<String>,
    /// Routing key to use with --exchange
    #[arg(long, default_value = "")]
    routing_key: String,
    /// Message header with a string value, such as tenant=acme. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    header: Vec<(String, Value)>,
    /// Message property, such as content_type=application/json or priority=5. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    property: Vec<(String, Value)>,
    /// Virtual host of the schedule
    #[arg(long, default_value = "/")]
    vhost: String,
}

#[derive(clap::Args)]
pub struct CancelArgs {
    /// Id of the delayed message, as returned when it was published
    id: String,
    /// Virtual host in which the message was published
    #[arg(long, default_value = "/")]
    vhost: String,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: SchedulesArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::List => {
            let columns = [
                "vhost",
                "name",
                "cron",
                "zone=time_zone",
                "interval",
                "exchange",
                "key=routing_key",
                "last=last_run.scheduled_at",
                "next=next_run",
            ];
            api.print_list("schedules", &columns)
        }
        Action::Set(schedule) => set(&api, *schedule),
        Action::Delete { name, vhost } => api.delete(&["schedules", &vhost, &name]),
    }
}

fn set(api: &Api, schedule: Schedule) -> Result<(), CliError> {
    let mut properties = Map::from_iter(schedule.property);
    properties.insert("headers".into(), Map::from_iter(schedule.header).into());
    let body = json!({
        "cron": schedule.cron, "time_zone": schedule.time_zone, "interval": schedule.interval, "grace": schedule.grace,
        "missed": schedule.missed.replace('-', "_"), "exchange": schedule.exchange.unwrap_or_default(),
        "routing_key": schedule.queue.unwrap_or(schedule.routing_key), "properties": properties, "payload": schedule.body,
    });
    let path = ["schedules", &schedule.vhost, schedule.name.trim()];
    api.put(&path, &body)?;
    let shown = api.get_detailed(&path)?;
    note(&match &shown["next_run"] {
        Value::Null => "It has no further run.".to_owned(),
        next => format!("Its next run is at {}.", text(next)),
    });
    note_warnings(&shown);
    if api.prints_json {
        print_json(&shown)
    } else {
        Ok(())
    }
}

pub fn cancel(args: &CancelArgs) -> Result<(), CliError> {
    Api::new(&args.api)?.delete(&["delayed", &args.vhost, &args.id])?;
    note("Cancelled. It will not be delivered.");
    Ok(())
}
