//! `postern cluster` changes the members, and waits until the change has finished.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::output::{items, note, print_json, text};
use crate::cli::CliError;

const TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const FIRST_RELEASE: &str = "These nodes run the first release, which has no cluster level. To upgrade them, stop them all, and start them with the new version.";

#[derive(clap::Args)]
pub struct ClusterArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the members with their roles, queues and versions, and show the cluster level
    Status,
    /// Allow a new node to join. Then start the node, with all members and itself in its `peers`
    Join {
        /// The new node's `node_id`
        id: NonZeroU16,
    },
    /// Remove a node from the cluster permanently. If the node is running, drain it first
    Remove {
        /// The node's `node_id`
        id: u16,
    },
    /// Move a node's queues and the leader role to other nodes, and disconnect its clients, until it is restarted
    Drain {
        /// The node's `node_id`
        id: u16,
        /// Put a drained node back in service
        #[arg(long)]
        undo: bool,
    },
    /// Spread the queues evenly over the nodes
    Rebalance,
    /// Finish an upgrade: turn on the new version's formats. Afterwards no node can go back to the old version
    RaiseLevel {
        #[command(flatten)]
        consent: Consent,
    },
}

pub fn run(args: &ClusterArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    match args.action {
        Action::Status => return print_status(&api),
        Action::RaiseLevel { ref consent } => return raise_level(&api, consent),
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

fn print_status(api: &Api) -> Result<(), CliError> {
    let members = api.get(&["cluster", "members"])?;
    print_members(api, &members)?;
    // The table has no room for the versions in a pipe, so they are said here too.
    let mut nodes_by_version = BTreeMap::<_, Vec<_>>::new();
    for member in items(&members).filter(|member| member["version"].is_string()) {
        let nodes = nodes_by_version.entry(text(&member["version"]));
        nodes.or_default().push(text(&member["id"]));
    }
    for (version, nodes) in nodes_by_version {
        note(&format!(
            "Nodes with version {version}: {}.",
            nodes.join(", ")
        ));
    }
    note(&level_of(api)?.map_or(FIRST_RELEASE.into(), |state| describe_level(&state)));
    Ok(())
}

fn raise_level(api: &Api, consent: &Consent) -> Result<(), CliError> {
    let mut state = level_of(api)?.ok_or(CliError::Check(FIRST_RELEASE.into()))?;
    if state["level"] != state["highest_level"] {
        if state["obstacle"].is_string() {
            return Err(CliError::Check(describe_level(&state)));
        }
        let highest = &state["highest_level"];
        consent.ask(&format!(
            "raise the cluster level to {highest}, after which no node can go back to the old version"
        ))?;
        let agreed = [("level", Some(highest.to_string()))];
        state = api.post_with(&["cluster", "level", "raise"], &agreed, &[])?;
    }
    note(&describe_level(&state));
    if api.prints_json {
        print_json(&state)?;
    }
    Ok(())
}

/// `None` if the node runs the first release.
fn level_of(api: &Api) -> Result<Option<Value>, CliError> {
    match api.get(&["cluster", "level"]) {
        Err(CliError::Api { status: 404, .. }) => Ok(None),
        answer => answer.map(Some),
    }
}

fn describe_level(state: &Value) -> String {
    let (level, highest) = (&state["level"], &state["highest_level"]);
    match state["obstacle"].as_str() {
        _ if level == highest => {
            format!("The cluster level is {level}, the highest that its nodes support.")
        }
        Some(obstacle) => format!(
            "The cluster level is {level}. It cannot be raised to {highest} yet: {obstacle}."
        ),
        None => format!(
            "The cluster level is {level}. Every node supports level {highest}: to finish the upgrade, run `postern cluster raise-level`."
        ),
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
        "+version",
        "+highest_level",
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
