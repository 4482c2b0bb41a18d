//! `postern status`.

use serde_json::json;

use super::api::{Api, ApiArgs};
use super::output::{counted, note, text};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: &StatusArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let (overview, nodes) = (api.get(&["overview"])?, api.get(&["nodes"])?);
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
    api.print(
        &json!({ "overview": overview, "nodes": nodes }),
        &nodes,
        &columns,
    )?;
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
    for node in nodes
        .as_array()
        .into_iter()
        .flatten()
        .filter(|node| node["state"] != "invited")
    {
        let checks = [
            ("running", "does not answer"),
            ("has_lease", "cannot reach a majority"),
            ("database_up", "cannot use the database"),
        ];
        problems.extend(
            checks
                .iter()
                .find(|(field, _)| node[field] != true)
                .map(|(_, fault)| format!("{} {fault}", text(&node["name"]))),
        );
    }
    problems.extend((overview["queues_unavailable"] != 0).then(|| {
        format!(
            "{} unavailable",
            counted(&overview["queues_unavailable"], "queue")
        )
    }));
    if problems.is_empty() {
        Ok(())
    } else {
        Err(CliError::Check(problems.join("; ")))
    }
}
