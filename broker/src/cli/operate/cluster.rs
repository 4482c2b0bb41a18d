//! `postern cluster` changes the members, and waits until the change has finished.

use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, ApiArgs};
use super::output::{items, note};
use crate::cli::CliError;

const TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct ClusterArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the members, with their roles and queues
    Status,
    /// Let a new node join; then start it, with the members and itself in its `peers`
    Join { id: NonZeroU16 },
    /// Take a node out of the cluster for good; if it runs, drain it first
    Remove { id: u16 },
    /// Move a node's queues, clients and lead away, until it is restarted
    Drain {
        id: u16,
        /// Put it back in service instead
        #[arg(long)]
        undo: bool,
    },
    /// Spread the queues evenly over the nodes
    Rebalance,
}

pub fn run(args: &ClusterArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::Status => return print_members(&api, &api.get(&["cluster", "members"])?),
        Action::Join { id } => api.put(&["cluster", "members", &id.to_string()], &json!({}))?,
        Action::Remove { id } => api.delete(&["cluster", "members", &id.to_string()])?,
        Action::Drain { id, undo } => {
            let path = ["cluster", "members", &id.to_string(), "drain"];
            if undo {
                api.delete(&path)?;
            } else {
                api.put(&path, &json!({}))?;
            }
        }
        Action::Rebalance => drop(api.post(&["rebalance", "queues"], &json!({}))?),
    }
    let give_up_at = Instant::now() + TIMEOUT;
    loop {
        let members = api.get(&["cluster", "members"]).map_err(|error| {
            CliError::Check(format!(
                "the change was accepted, but may not have finished: {error}"
            ))
        })?;
        if !items(&members).any(is_changing) {
            return print_members(&api, &members);
        }
        if Instant::now() > give_up_at {
            print_members(&api, &members)?;
            return Err(CliError::Check("the change is still under way".into()));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn print_members(api: &Api, members: &Value) -> Result<(), CliError> {
    let columns = [
        "id",
        "state",
        "role",
        "address=peer_address",
        "drained",
        "lacks_database",
        "queues",
        "leaving=queues_leaving",
    ];
    api.print(members, members, &columns)?;
    for invited in items(members).filter(|member| member["state"] == "invited") {
        let id = &invited["id"];
        note(&format!(
            "Start the new node with node_id {id}, and with the members and itself in its peers."
        ));
    }
    Ok(())
}

fn is_changing(member: &Value) -> bool {
    member["queues_leaving"] != 0
        || member["state"] == "removed"
        || (member["drained"] == true && member["role"] == "leader")
}
