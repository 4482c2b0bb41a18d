//! What deleting a queue, an exchange or a vhost destroys.

use postern_catalog::{Catalog, Command, Queue};
use postern_queue::Levels;
use schemars::JsonSchema;
use serde::Serialize;

use super::dead_ends::dead_end_of;
use super::{counted, named};

#[derive(Serialize, JsonSchema)]
pub struct Deletion {
    /// Null for an exchange, and if a queue's owner does not answer.
    messages: Option<MessageCounts>,
    summary: String,
    warnings: Vec<String>,
    /// Completes "This deletes …".
    #[serde(skip)]
    what: String,
}

#[derive(Serialize, JsonSchema)]
struct MessageCounts {
    ready: u64,
    unacknowledged: u64,
    delayed: u64,
    dead: u64,
}

impl Deletion {
    /// `catalog` is as it was before the deletion.
    pub fn of_queue(catalog: &Catalog, queue: &Queue, levels: Option<Levels>) -> Self {
        let mut warnings = new_dead_ends(catalog, &queue.vhost, Command::DeleteQueue(queue.id));
        warnings.extend(about_consumers(levels));
        Self::new(
            format!("queue {:?} with {}", queue.name, describe(levels)),
            levels,
            warnings,
        )
    }

    pub fn of_exchange(catalog: &Catalog, vhost: &str, name: &str) -> Self {
        let siblings = catalog
            .exchange(vhost, name)
            .into_iter()
            .flat_map(|bound| bound.bindings.values());
        let bindings = counted(
            siblings.map(|siblings| siblings.len()).sum::<usize>(),
            "binding",
        );
        let command = Command::DeleteExchange {
            vhost: vhost.to_owned(),
            name: name.to_owned(),
            if_unused: false,
        };
        Self::new(
            format!("exchange {name:?} with its {bindings}"),
            None,
            new_dead_ends(catalog, vhost, command),
        )
    }

    /// `levels` is the sum over all of its queues.
    pub fn of_vhost(catalog: &Catalog, name: &str, levels: Option<Levels>) -> Self {
        let vhost = catalog.vhost(name).ok();
        let queues = counted(vhost.map_or(0, |vhost| vhost.queues.len()), "queue");
        let mut warnings = Vec::from_iter(about_consumers(levels));
        let rules = catalog
            .masking_rules()
            .values()
            .filter(|rule| rule.vhost == name);
        let rules = Vec::from_iter(rules.map(|rule| &rule.name));
        if !rules.is_empty() {
            warnings.push(format!(
                "This also deletes {}, so messages that were moved to other vhosts will no longer be masked.",
                named("masking rule", &rules)
            ));
        }
        if vhost.is_some_and(|vhost| vhost.settings.is_protected) {
            warnings.push("It is protected from deletion, so this will be refused.".to_owned());
        }
        Self::new(
            format!("vhost {name:?} with {queues} and {}", describe(levels)),
            levels,
            warnings,
        )
    }

    /// For the answer to the deletion itself.
    pub fn done(self) -> Self {
        Self {
            summary: format!("Deleted {}.", self.what),
            ..self
        }
    }

    fn new(what: String, levels: Option<Levels>, warnings: Vec<String>) -> Self {
        let counts = |Levels {
                          ready,
                          unacked,
                          delayed,
                          dead,
                          ..
                      }| MessageCounts {
            ready,
            unacknowledged: unacked,
            delayed,
            dead,
        };
        Self {
            messages: levels.map(counts),
            summary: format!("This deletes {what}, for good."),
            warnings,
            what,
        }
    }
}

fn describe(levels: Option<Levels>) -> String {
    let Some(levels) = levels else {
        return "messages that cannot be counted now".to_owned();
    };
    let parts = [
        (levels.ready, "ready"),
        (levels.unacked, "unacknowledged"),
        (levels.delayed, "delayed"),
        (levels.dead, "dead"),
    ];
    let parts = parts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, state)| format!("{count} {state}"));
    match levels.messages() {
        0 => "no messages".to_owned(),
        all => format!(
            "{} ({})",
            counted(all, "message"),
            Vec::from_iter(parts).join(", ")
        ),
    }
}

fn about_consumers(levels: Option<Levels>) -> Option<String> {
    let consumers = levels
        .map(|levels| levels.consumers)
        .filter(|count| *count > 0)?;
    Some(format!("That cancels {}.", counted(consumers, "consumer")))
}

fn new_dead_ends(before: &Catalog, vhost: &str, deletion: Command) -> Vec<String> {
    let mut after = before.clone();
    _ = after.apply(deletion);
    let ids = after
        .vhost(vhost)
        .into_iter()
        .flat_map(|vhost| vhost.queues.values());
    let queues = ids.filter_map(|id| Some(&after.queue(*id)?.queue));
    let harmed = queues.filter(|queue| {
        dead_end_of(&after, queue).is_some() && dead_end_of(before, queue).is_none()
    });
    match &Vec::from_iter(harmed.map(|queue| &queue.name))[..] {
        [] => Vec::new(),
        names => vec![format!(
            "Without it, the dead letters of {} reach no queue, and are dropped.",
            named("queue", names)
        )],
    }
}
