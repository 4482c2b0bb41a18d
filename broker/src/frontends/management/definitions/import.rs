//! Tries a plan on a copy of the catalog, and carries it out only if all of it passes there.

use std::collections::BTreeSet;

use actix_web::web;
use postern_catalog::{Binding, Catalog, Command, Destination, Quota, Refusal};
use postern_protocol::{Dialect, RESERVED_PREFIX};
use serde::Deserialize;

use super::{Imported, Skipped};
use crate::frontends::management::audit;
use crate::frontends::management::bindings::Kind;
use crate::frontends::management::caller::Caller;
use crate::frontends::management::input::{Arguments, Fault};
use crate::frontends::web::ApiError;

/// Small enough that no entry of the Raft log holds up a heartbeat.
const COMMANDS_PER_ENTRY: usize = 50;

#[derive(Default)]
pub struct Plan {
    pub items: Vec<Item>,
    pub skipped: Vec<Skipped>,
    /// The file's queues and exchanges by vhost and name, even those that are skipped.
    pub mentioned: BTreeSet<(String, String)>,
}

pub struct Item {
    pub section: &'static str,
    pub label: String,
    pub step: Step,
}

/// The last two need the ids of queues, which are known only once those exist.
pub enum Step {
    Command(Command),
    Bind(String, BindingEntry),
    Group {
        vhost: String,
        queue: String,
        topic: String,
    },
}

#[derive(Deserialize)]
pub struct BindingEntry {
    pub source: String,
    pub destination: String,
    destination_type: Kind,
    #[serde(default)]
    routing_key: String,
    #[serde(default)]
    arguments: Arguments,
    #[serde(default)]
    native: bool,
}

pub async fn carry_out(
    caller: &Caller,
    quota: Quota,
    plan: Plan,
    vhost: &str,
) -> Result<Imported, ApiError> {
    let copy = caller.cluster.catalog().clone();
    let tried = web::block(move || try_on(&copy, plan, quota)).await;
    let Plan {
        items,
        skipped,
        mentioned,
    } = tried.map_err(|_| ApiError::Unavailable("the import was cut short".into()))??;
    let mut report = Imported {
        skipped,
        ..Imported::default()
    };
    for item in items
        .iter()
        .filter(|item| !matches!(item.step, Step::Group { .. }))
    {
        *report.imported.entry(item.section).or_default() += 1;
    }
    let counts: Vec<_> = report
        .imported
        .iter()
        .map(|(section, count)| format!("{count} {section}"))
        .collect();
    caller
        .auditor
        .record("definitions.import", vhost, "", counts.join(", "))
        .await?;
    for item in &items {
        if let Step::Command(command) = &item.step
            && let Some((action, vhost, object, detail)) = audit::entry_for(command)
        {
            caller.auditor.record(action, vhost, object, detail).await?;
        }
    }

    let (first, second): (Vec<_>, Vec<_>) = items
        .iter()
        .partition(|item| matches!(item.step, Step::Command(_)));
    for chunk in first
        .chunks(COMMANDS_PER_ENTRY)
        .chain(second.chunks(COMMANDS_PER_ENTRY))
    {
        let commands: Result<_, _> = chunk
            .iter()
            .map(|item| item.step.command(&caller.cluster.catalog(), &mentioned))
            .collect();
        let partly = |cause: String| {
            ApiError::Unavailable(format!(
                "the file is imported in part; import it again: {cause}"
            ))
        };
        let batch = Command::Batch(commands.map_err(|fault| partly(fault.to_string()))?);
        caller
            .cluster
            .propose(batch)
            .await
            .map_err(|error| partly(error.to_string()))?;
    }
    Ok(report)
}

/// Returns the items that pass, in an order in which they do.
fn try_on(before: &Catalog, mut plan: Plan, quota: Quota) -> Result<Plan, ApiError> {
    let mut catalog = before.clone();
    let (mut first, second): (Vec<_>, Vec<_>) = std::mem::take(&mut plan.items)
        .into_iter()
        .partition(|item| matches!(item.step, Step::Command(_)));
    // A queue comes after its dead-letter queue.
    loop {
        let (count, mut later) = (first.len(), Vec::new());
        for item in first {
            if item.step.awaits_queue(&catalog) {
                later.push(item)
            } else {
                plan.try_item(&mut catalog, item)?
            }
        }
        first = later;
        if first.len() == count {
            break;
        }
    }
    first
        .into_iter()
        .chain(second)
        .try_for_each(|item| plan.try_item(&mut catalog, item))?;
    quota
        .admit_growth(before, &catalog)
        .map_err(ApiError::bad)?;
    Ok(plan)
}

impl Plan {
    fn try_item(&mut self, catalog: &mut Catalog, item: Item) -> Result<(), ApiError> {
        let outcome = item
            .step
            .command(catalog, &self.mentioned)
            .and_then(|command| {
                catalog.apply(command).0.map_err(|refusal| match refusal {
                    Refusal::Differs { .. }
                    | Refusal::Exclusive(_)
                    | Refusal::NoDeadLetterQueue(_) => Fault::Unsupported(refusal.to_string()),
                    _ => Fault::invalid(refusal),
                })
            });
        match outcome {
            Ok(_) => self.items.push(item),
            Err(Fault::Unsupported(reason)) => self.skipped.push(Skipped {
                kind: item.section.into(),
                name: item.label,
                reason,
            }),
            Err(Fault::Invalid(cause)) => {
                return Err(ApiError::BadRequest(format!(
                    "{} ({}): {cause}",
                    item.section, item.label
                )));
            }
        }
        Ok(())
    }
}

impl Step {
    fn awaits_queue(&self, catalog: &Catalog) -> bool {
        let Self::Command(Command::DeclareQueue(new)) = self else {
            return false;
        };
        new.options
            .dead_letter_queue
            .as_ref()
            .is_some_and(|target| catalog.queue_named(&new.vhost, target).is_none())
    }

    fn command(
        &self,
        catalog: &Catalog,
        mentioned: &BTreeSet<(String, String)>,
    ) -> Result<Command, Fault> {
        let missing = |kind: &str, vhost: &str, name: &str| {
            if name.is_empty()
                || name.starts_with(RESERVED_PREFIX)
                || mentioned.contains(&(vhost.into(), name.into()))
            {
                Fault::Unsupported(format!("its {kind} {name:?} is not imported"))
            } else {
                Fault::Invalid(format!(
                    "there is no {kind} {name:?}, in the file or in the broker"
                ))
            }
        };
        let queue_id = |vhost, name| {
            catalog
                .queue_named(vhost, name)
                .map(|placed| placed.queue.id)
                .ok_or_else(|| missing("queue", vhost, name))
        };
        let exchange = |vhost, name| {
            catalog
                .exchange(vhost, name)
                .ok_or_else(|| missing("exchange", vhost, name))
        };
        Ok(match self {
            Self::Command(command) => command.clone(),
            Self::Group {
                vhost,
                queue,
                topic,
            } => Command::MakeGroup {
                queue: queue_id(vhost, queue)?,
                topic: topic.clone(),
            },
            Self::Bind(
                vhost,
                BindingEntry {
                    source,
                    destination,
                    destination_type,
                    routing_key,
                    arguments,
                    native,
                },
            ) => {
                let routing = exchange(vhost, source)?.exchange.options.routing();
                routing
                    .and_then(|routing| routing.check_binding(routing_key, &arguments.0))
                    .map_err(Fault::invalid)?;
                Command::Bind(Binding {
                    vhost: vhost.clone(),
                    exchange: source.clone(),
                    destination: match destination_type {
                        Kind::Queue => Destination::Queue(queue_id(vhost, destination)?),
                        Kind::Exchange => Destination::Exchange(
                            exchange(vhost, destination)?.exchange.name.clone(),
                        ),
                    },
                    routing_key: routing_key.clone(),
                    arguments: arguments.0.clone(),
                    dialect: if *native {
                        Dialect::Native
                    } else {
                        Dialect::Amqp
                    },
                })
            }
        })
    }
}
