//! `postern status` shows the nodes and the totals, and fails unless all is well.

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::output::{items, note, text};
use crate::admin::counted;
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: &StatusArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let overview = api.get(&["overview"])?;
    let nodes = api.get(&["nodes"])?;
    let columns = [
        "node=name",
        "state",
        "role",
        "version",
        "database=database_up",
        "queues",
        "connections",
        "memory=mem_used",
    ];
    let answer = json!({ "overview": overview, "nodes": nodes });
    api.print(&answer, &nodes, &columns)?;
    if !api.prints_json {
        let [queues, consumers] = ["queue", "consumer"]
            .map(|noun| counted(&overview["object_totals"][format!("{noun}s")], noun));
        let [ready, unacked, delayed, dead] = ["ready", "unacknowledged", "delayed", "dead"]
            .map(|name| text(&overview["queue_totals"][format!("messages_{name}")]));
        note(&format!(
            "{queues}, {consumers}; messages: {ready} ready, {unacked} unacked, {delayed} delayed, {dead} dead."
        ));
    }
    let mut problems = Vec::new();
    for node in items(&nodes).filter(|node| node["state"] != "invited") {
        let checks = [
            ("running", "does not answer"),
            ("has_lease", "cannot reach a majority"),
            ("database_up", "cannot use the database"),
        ];
        if let Some((_, fault)) = checks.iter().find(|(field, _)| node[field] != true) {
            problems.push(format!("{} {fault}", text(&node["name"])));
        }
    }
    let unavailable = &overview["queues_unavailable"];
    if *unavailable != 0 {
        problems.push(format!("{} unavailable", counted(unavailable, "queue")));
    }
    if !problems.is_empty() {
        return Err(CliError::Check(problems.join("; ")));
    }
    Ok(())
}
