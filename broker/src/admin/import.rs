//! Imports definitions. A plan is tried on a copy of the catalog, and carried out only if all of it passes there.

use std::collections::{BTreeMap, BTreeSet};

use postern_catalog::{
    Binding, Catalog, Command, Destination, QueueDeclaration, Quota, Refusal, Webhook,
};
use postern_cluster::Cluster;
use postern_protocol::{Dialect, RESERVED_PREFIX, Table};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::task::spawn_blocking;

use super::dead_ends::dead_end_of;
use super::{AdminError, Auditor, Entry, Fault};
use crate::session::SessionError;

/// Small enough that no entry of the Raft log holds up a heartbeat.
const COMMANDS_PER_ENTRY: usize = 50;

#[derive(Default)]
pub struct Plan {
    pub items: Vec<Item>,
    pub skipped: Vec<Skipped>,
    /// Each reason completes "it is imported, but …".
    pub warnings: Vec<Skipped>,
    /// The file's queues and exchanges by vhost and name, even those that are skipped.
    pub mentioned: BTreeSet<(String, String)>,
}

pub struct Item {
    pub section: &'static str,
    pub label: String,
    pub step: ImportStep,
}

/// All but commands wait until the file's queues exist: they need their ids, or could keep them out.
pub enum ImportStep {
    Command(Command),
    Limit(Command),
    Bind(PlannedBinding),
    Group {
        vhost: String,
        name: String,
        topic: String,
        webhook: Option<Webhook>,
    },
}

pub struct PlannedBinding {
    pub vhost: String,
    pub source: String,
    pub destination: String,
    /// Otherwise the destination is an exchange.
    pub is_to_queue: bool,
    pub routing_key: String,
    pub arguments: Table,
    pub dialect: Dialect,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Imported {
    /// How many of each kind are now as the file says.
    imported: BTreeMap<&'static str, usize>,
    /// What is not imported.
    pub skipped: Vec<Skipped>,
    /// What is imported, but not in every part, or perhaps not as it was meant.
    pub warnings: Vec<Skipped>,
    summary: String,
}

/// Something that could not be honoured, whole or in part.
#[derive(Serialize, JsonSchema)]
pub struct Skipped {
    pub kind: String,
    pub name: String,
    pub reason: String,
}

impl Plan {
    /// Tries it on a copy of the catalog, and keeps what passes there.
    pub async fn rehearse(self, cluster: &Cluster, quota: Quota) -> Result<Self, AdminError> {
        let copy = cluster.catalog().clone();
        let tried = spawn_blocking(move || self.try_on(&copy, quota)).await;
        tried.map_err(|_| AdminError::ImportCutShort)?
    }

    /// `verb` says whether it has been carried out.
    pub fn report(mut self, verb: &str) -> Imported {
        self.word_warnings();
        let mut summary = match self.items.is_empty() {
            true => format!("{verb} nothing."),
            false => format!("{verb} {}.", self.describe()),
        };
        for (noun, all) in [("Skipped", &self.skipped), ("Warnings", &self.warnings)] {
            if !all.is_empty() {
                summary += &format!(" {noun}: {}.", all.len());
            }
        }
        Imported {
            imported: self.counts(),
            skipped: self.skipped,
            warnings: self.warnings,
            summary,
        }
    }

    /// A warning about something that is skipped may well be the cause, and becomes part of the reason.
    fn word_warnings(&mut self) {
        let keyed = self
            .skipped
            .iter_mut()
            .map(|each| ((each.kind.clone(), each.name.clone()), &mut each.reason));
        let mut skipped = BTreeMap::from_iter(keyed);
        self.warnings.retain_mut(|warning| {
            match skipped.get_mut(&(warning.kind.clone(), warning.name.clone())) {
                Some(reason) => {
                    **reason += &format!("; also, {}", warning.reason);
                    false
                }
                None => {
                    warning.reason.insert_str(0, "it is imported, but ");
                    true
                }
            }
        });
    }

    fn describe(&self) -> String {
        let counts = self.counts().into_iter();
        let counts = counts.map(
            |(section, count)| match (section.replace('_', " "), count) {
                (noun, 1) if noun == "policies" => "1 policy".to_owned(),
                (noun, 1) => format!("1 {}", noun.trim_end_matches('s')),
                (noun, _) => format!("{count} {noun}"),
            },
        );
        Vec::from_iter(counts).join(", ")
    }

    fn counts(&self) -> BTreeMap<&'static str, usize> {
        let mut counts = BTreeMap::new();
        for Item { section, step, .. } in &self.items {
            // These are only parts of a queue's, a vhost's or a user's entry.
            if !matches!(
                step,
                ImportStep::Group { .. } | ImportStep::Limit(Command::SetLimit(..))
            ) {
                *counts.entry(*section).or_default() += 1;
            }
        }
        counts
    }

    /// `vhost` is for the audit trail.
    pub async fn carry_out(
        self,
        cluster: &Cluster,
        quota: Quota,
        auditor: &Auditor,
        vhost: &str,
    ) -> Result<Imported, AdminError> {
        let plan = self.rehearse(cluster, quota).await?;
        let entry = Entry::new("definitions.import", vhost, "").with(plan.describe());
        auditor.record(entry).await?;
        for item in &plan.items {
            if let ImportStep::Command(command) | ImportStep::Limit(command) = &item.step
                && let Some(entry) = Entry::of_access_change(command)
            {
                auditor.record(entry).await?;
            }
        }
        plan.propose(cluster)
            .await
            .map_err(AdminError::PartialImport)?;
        Ok(plan.report("Imported"))
    }

    async fn propose(&self, cluster: &Cluster) -> Result<(), String> {
        let steps = self.items.iter().map(|item| &item.step);
        let (first, second): (Vec<&ImportStep>, Vec<&ImportStep>) =
            steps.partition(|step| step.is_command());
        for chunk in first
            .chunks(COMMANDS_PER_ENTRY)
            .chain(second.chunks(COMMANDS_PER_ENTRY))
        {
            let command = |step: &&ImportStep| step.command(&cluster.catalog(), &self.mentioned);
            let commands: Result<_, _> = chunk.iter().map(command).collect();
            let batch = Command::Batch(commands.map_err(|fault| fault.to_string())?);
            let proposed = cluster.propose(batch).await;
            proposed.map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    /// Keeps the items that pass, in an order in which they do.
    fn try_on(mut self, before: &Catalog, quota: Quota) -> Result<Self, AdminError> {
        let mut catalog = before.clone();
        let items = std::mem::take(&mut self.items).into_iter();
        let (mut first, second): (Vec<_>, Vec<_>) = items.partition(|item| item.step.is_command());
        // A queue comes after its dead-letter queue.
        loop {
            let count = first.len();
            for item in std::mem::take(&mut first) {
                if item.step.awaits_queue(&catalog) {
                    first.push(item);
                } else {
                    self.try_item(&mut catalog, item)?;
                }
            }
            if first.len() == count {
                break;
            }
        }
        for item in first.into_iter().chain(second) {
            self.try_item(&mut catalog, item)?;
        }
        if let Some(last) = before
            .administrators()
            .next()
            .filter(|_| catalog.administrators().next().is_none())
        {
            return Err(AdminError::InvalidImport(
                Refusal::LastAdministrator(last.name.clone()).to_string(),
            ));
        }
        self.warn_of_dead_ends(&catalog);
        let admitted = quota.admit_growth(before, &catalog);
        admitted.map(|()| self).map_err(AdminError::OverQuota)
    }

    fn warn_of_dead_ends(&mut self, catalog: &Catalog) {
        for Item {
            section,
            label,
            step,
        } in &self.items
        {
            if let ImportStep::Command(Command::DeclareQueue(new)) = step
                && let Some(placed) = catalog.queue_named(&new.vhost, &new.name)
                && let Some(cause) = dead_end_of(catalog, &placed.queue)
            {
                self.warnings.push(Skipped {
                    kind: (*section).into(),
                    name: label.clone(),
                    reason: cause,
                });
            }
        }
    }

    fn try_item(&mut self, catalog: &mut Catalog, item: Item) -> Result<(), AdminError> {
        let fault = |refusal| match refusal {
            Refusal::Differs { .. }
            | Refusal::LimitReached(..)
            | Refusal::Exclusive(_)
            | Refusal::NoDeadLetterQueue(_) => Fault::Unsupported(refusal.to_string()),
            _ => Fault::invalid(refusal),
        };
        let command = item.step.command(catalog, &self.mentioned);
        match command.and_then(|command| {
            catalog
                .apply(command.clone())
                .0
                .map(|_| command)
                .map_err(fault)
        }) {
            Ok(command) => self.items.push(item.resolved(command)),
            Err(Fault::Unsupported(reason)) => self.skipped.push(Skipped {
                kind: item.section.into(),
                name: item.label,
                reason,
            }),
            Err(Fault::Invalid(cause)) => {
                let cause = format!("{} ({}): {cause}", item.section, item.label);
                return Err(AdminError::InvalidImport(cause));
            }
        }
        Ok(())
    }
}

impl Item {
    /// A queue keeps the type that it got in the rehearsal, even if it shares a log entry with its vhost.
    fn resolved(mut self, command: Command) -> Self {
        if let ImportStep::Command(planned) = &mut self.step {
            *planned = command;
        }
        self
    }
}

impl ImportStep {
    fn is_command(&self) -> bool {
        matches!(self, Self::Command(_))
    }

    fn awaits_queue(&self, catalog: &Catalog) -> bool {
        let Self::Command(Command::DeclareQueue(new)) = self else {
            return false;
        };
        let target = new.options.dead_letter_queue.as_ref();
        target.is_some_and(|target| catalog.queue_named(&new.vhost, target).is_none())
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
        let queue_id = |vhost, name| match catalog.queue_named(vhost, name) {
            Some(placed) => Ok(placed.queue.id),
            None => Err(missing("queue", vhost, name)),
        };
        let exchange = |vhost, name| match catalog.exchange(vhost, name) {
            Some(bound) => Ok(&bound.exchange),
            None => Err(missing("exchange", vhost, name)),
        };
        Ok(match self {
            Self::Command(Command::DeclareQueue(new)) => {
                let options = catalog.with_default_type(&new.vhost, &new.name, &new.options);
                let options = options.map_err(|error| {
                    Fault::Unsupported(format!("under its vhost's default_queue_type, {error}"))
                })?;
                Command::DeclareQueue(QueueDeclaration {
                    options,
                    ..new.clone()
                })
            }
            Self::Command(command @ Command::PutSchedule(schedule))
                if !schedule.template.exchange().is_empty() =>
            {
                let options = &exchange(&schedule.vhost, schedule.template.exchange())?.options;
                if options.internal {
                    return Err(Fault::invalid(SessionError::Internal(
                        schedule.template.exchange().into(),
                    )));
                }
                command.clone()
            }
            Self::Command(command) | Self::Limit(command) => command.clone(),
            Self::Group {
                vhost,
                name,
                topic,
                webhook,
            } => {
                let (queue, topic) = (queue_id(vhost, name)?, topic.clone());
                match webhook.clone() {
                    Some(webhook) => Command::PutWebhook {
                        queue,
                        topic,
                        webhook,
                    },
                    None => Command::MakeGroup { queue, topic },
                }
            }
            Self::Bind(new) => {
                let routing = exchange(&new.vhost, &new.source)?.options.routing();
                routing
                    .and_then(|routing| routing.check_binding(&new.routing_key, &new.arguments))
                    .map_err(Fault::invalid)?;
                let destination = if new.is_to_queue {
                    Destination::Queue(queue_id(&new.vhost, &new.destination)?)
                } else {
                    Destination::Exchange(exchange(&new.vhost, &new.destination)?.name.clone())
                };
                Command::Bind(Binding {
                    vhost: new.vhost.clone(),
                    exchange: new.source.clone(),
                    destination,
                    routing_key: new.routing_key.clone(),
                    arguments: new.arguments.clone(),
                    dialect: new.dialect,
                })
            }
        })
    }
}
