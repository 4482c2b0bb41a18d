//! `postern search` finds messages in a queue or a vhost, or counts them by where they died.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::{Api, ApiArgs};
use super::filter_args::FilterArgs;
use super::output::{items, note, note_warnings, progress_bar};
use crate::admin::counted;
use crate::cli::CliError;

const MOST_PER_STEP: usize = 500;

#[derive(clap::Args)]
pub struct SearchArgs {
    /// Queue to search; by default, every queue in the virtual host that you may browse
    queue: Option<String>,
    /// Virtual host to search
    #[arg(long, default_value = "/")]
    vhost: String,
    /// Search only messages in this state; in-flight means delivered but not yet acknowledged. May be repeated [default: all]
    #[arg(long, value_parser = ["ready", "delayed", "in-flight", "dead"])]
    state: Vec<String>,
    /// Stop after this many matches
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,
    /// Instead of showing messages, count all matches, grouped by the queue and the reason of their dead-lettering
    #[arg(long, conflicts_with = "limit")]
    count: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: &SearchArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let mut request = json!({
        "queue": args.queue, "states": (!args.state.is_empty()).then_some(&args.state),
        "filter": args.filter.filter(), "unmask": args.filter.unmask,
    });
    let bar = progress_bar(0);
    let (mut found, mut groups) = (Vec::new(), BTreeMap::<_, u64>::new());
    let is_complete = loop {
        request["limit"] = if args.count {
            0
        } else {
            MOST_PER_STEP.min(args.limit as usize - found.len())
        }
        .into();
        let step = api.post(&["search", &args.vhost], &request)?;
        bar.inc_length(step["total"].as_u64().unwrap_or(0));
        bar.inc(step["examined"].as_u64().unwrap_or(0));
        bar.suspend(|| note_warnings(&step));
        found.extend(items(&step["messages"]).cloned());
        for group in items(&step["groups"]) {
            let death = ["died_in", "reason"].map(|field| group[field].as_str().map(str::to_owned));
            *groups.entry(death).or_default() += group["count"].as_u64().unwrap_or(0);
        }
        request["after"] = step["next"].clone();
        if step["next"].is_null() || found.len() >= args.limit as usize {
            break step["next"].is_null();
        }
    };
    bar.finish_and_clear();
    let matches = groups.values().sum::<u64>();
    if args.count {
        let groups = Value::from_iter(groups.iter().map(|([died_in, reason], count)| json!({ "died_in": died_in, "reason": reason, "count": count })));
        api.print(
            &groups,
            &groups,
            &["count", "died in=died_in", "why=reason"],
        )?;
    } else {
        let found = Value::from(found);
        api.print_messages(
            &found,
            &found,
            &["queue", "state", "position", "published=published_at"],
            &["died in=death.queue", "why=death.reason"],
        )?;
    }
    let rest = if is_complete {
        ""
    } else {
        " Raise --limit to look further."
    };
    note(&format!(
        "Found {matches} among {}.{rest}",
        counted(bar.position(), "message")
    ));
    Ok(())
}
