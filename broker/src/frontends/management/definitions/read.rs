//! From a definitions file to the steps that would import it.

use postern_catalog::{Command, ConnectionId, PasswordHash, QueueDeclaration};
use postern_protocol::policy::is_known_key;
use postern_protocol::{Dialect, QueueArguments, lenient};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::export::Particulars;
use super::warnings;
use crate::admin::{Fault, ImportStep, Item, Plan, PlannedBinding, Skipped};
use crate::frontends::management::bindings::Kind;
use crate::frontends::management::exchanges::ExchangeSpec;
use crate::frontends::management::grants::GrantSpec;
use crate::frontends::management::input::{Arguments, new_name};
use crate::frontends::management::masking::RuleSpec;
use crate::frontends::management::permissions::PermissionSpec;
use crate::frontends::management::policies::PolicySpec;
use crate::frontends::management::queues::QueueSpec;
use crate::frontends::management::users::UserSpec;
use crate::frontends::web::ApiError;
use crate::session::auth::Authenticator;

/// In the order in which they depend on each other. The first four are no vhost's own.
const SECTIONS: [&str; 9] = [
    "vhosts",
    "users",
    "permissions",
    "grants",
    "masking_rules",
    "policies",
    "exchanges",
    "queues",
    "bindings",
];
const CLUSTER_WIDE: usize = 4;
const STOCK_PASSWORD: &str =
    "its password is left out: anyone knows it, and Postern would take it from any address";

/// What an entry of any section may say beside its own settings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Heading {
    name: Option<String>,
    vhost: Option<String>,
    user: Option<String>,
    component: Option<String>,
    limits: Value,
    default_queue_type: Option<String>,
    metadata: Option<Box<Heading>>,
    postern: Option<Value>,
}

impl Heading {
    fn label(&self) -> String {
        let name = self.name.as_deref().or(self.user.as_deref());
        let name = name.unwrap_or_default();
        match &self.vhost {
            Some(vhost) => format!("{name} in {vhost}"),
            None => name.to_owned(),
        }
    }
}

#[derive(Deserialize)]
struct BindingEntry {
    source: String,
    destination: String,
    destination_type: Kind,
    #[serde(default)]
    routing_key: String,
    #[serde(default)]
    arguments: Arguments,
    #[serde(default)]
    native: bool,
}

pub async fn plan(
    file: Value,
    into: Option<&str>,
    authenticator: &Authenticator,
) -> Result<Plan, ApiError> {
    let Value::Object(sections) = file else {
        return Err(ApiError::bad("a definitions file must be a JSON object"));
    };
    let mut ranked = Vec::new();
    for (key, entries) in sections {
        let is_named = |known: &&str| known.eq_ignore_ascii_case(key.trim());
        ranked.push((SECTIONS.iter().position(is_named), key, entries));
    }
    ranked.sort_by_key(|(rank, ..)| *rank);
    if ranked.iter().all(|(rank, ..)| rank.is_none()) {
        let lists = SECTIONS.join(", ");
        let cause = format!("a definitions file must have one of the lists {lists}");
        return Err(ApiError::BadRequest(cause));
    }
    let mut plan = Plan::default();
    for (rank, key, entries) in ranked {
        let section = rank
            .filter(|rank| into.is_none() || *rank >= CLUSTER_WIDE)
            .map(|rank| SECTIONS[rank]);
        match (section, entries) {
            (Some(section), Value::Array(entries)) => {
                for (index, entry) in entries.into_iter().enumerate() {
                    let mut reader = Reader {
                        plan: &mut plan,
                        section,
                        label: String::new(),
                        entry,
                    };
                    match reader.read(into, authenticator).await {
                        Ok(()) => reader.note_warnings(),
                        Err(Fault::Unsupported(reason)) => reader.skip(reason),
                        Err(Fault::Invalid(cause)) => {
                            let cause = format!("{section}[{index}] ({}): {cause}", reader.label);
                            return Err(ApiError::BadRequest(cause));
                        }
                    }
                }
            }
            (Some(_), Value::Null) => {}
            (Some(section), _) => {
                return Err(ApiError::BadRequest(format!("{section} must be an array")));
            }
            (None, Value::Array(mut entries)) => {
                // Every export has its cluster's id and its empty tags, which nobody has chosen.
                entries.retain(|entry| {
                    entry["name"] != "internal_cluster_id" && entry["value"] != json!([])
                });
                for entry in entries {
                    plan.skipped.push(foreign(&key, rank.is_some(), entry));
                }
            }
            (None, _) => {}
        }
    }
    Ok(plan)
}

fn foreign(section: &str, is_cluster_wide: bool, entry: Value) -> Skipped {
    let heading: Heading = lenient::from_value(entry).unwrap_or_default();
    let reason = match (&heading.component, section) {
        _ if is_cluster_wide => "it is no part of one vhost".to_owned(),
        (Some(component), _) => format!("Postern has no {component} parameters"),
        (_, "topic_permissions") => {
            "Postern has no topic permissions, so this user may use every routing key".to_owned()
        }
        _ => format!("Postern has no {section}"),
    };
    Skipped {
        kind: section.to_owned(),
        name: heading.label(),
        reason,
    }
}

struct Reader<'a> {
    plan: &'a mut Plan,
    section: &'static str,
    label: String,
    entry: Value,
}

impl Reader<'_> {
    fn spec<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        lenient::from_value(self.entry.clone())
            .map_err(|error| Fault::Invalid(error.0.replace("the body", "it")))
    }

    fn skip(&mut self, reason: String) {
        self.plan.skipped.push(Skipped {
            kind: self.section.to_owned(),
            name: self.label.clone(),
            reason,
        });
    }

    fn add(&mut self, step: ImportStep) {
        self.plan.items.push(Item {
            section: self.section,
            label: self.label.clone(),
            step,
        });
    }

    async fn read(
        &mut self,
        into: Option<&str>,
        authenticator: &Authenticator,
    ) -> Result<(), Fault> {
        let mut heading: Heading = self.spec()?;
        let own_vhost = heading.vhost.as_deref().map(str::trim);
        heading.vhost = into.or(own_vhost).map(str::to_owned);
        self.label = heading.label();
        let required = |field: &str, value: &Option<String>| {
            let missing = || Fault::Invalid(format!("missing field `{field}`"));
            value.clone().ok_or_else(missing)
        };
        let name = || required("name", &heading.name);
        let vhost = || required("vhost", &heading.vhost);
        let command = match self.section {
            "vhosts" => Command::PutVhost {
                name: new_name(&name()?)?,
                creator: None,
            },
            "users" => {
                let spec: UserSpec = self.spec()?;
                let mut command = spec.command(&name()?, authenticator).await?;
                if let Command::PutUser {
                    name,
                    password_hash,
                    ..
                } = &mut command
                    && let Some(hash) = password_hash
                    && authenticator.is_stock_guest(name, hash).await
                {
                    self.skip(STOCK_PASSWORD.into());
                    let is_there = authenticator.resume(name, true).is_some();
                    *password_hash = (!is_there).then(|| PasswordHash(String::new()));
                }
                command
            }
            "permissions" => {
                let spec: PermissionSpec = self.spec()?;
                spec.command(vhost()?, required("user", &heading.user)?.trim().to_owned())?
            }
            "grants" => self.spec::<GrantSpec>()?.command()?,
            "masking_rules" => self.spec::<RuleSpec>()?.command(vhost()?, &name()?)?,
            "policies" => self.policy(vhost()?, &name()?)?,
            "exchanges" => {
                self.plan.mentioned.insert((vhost()?, name()?));
                Command::DeclareExchange {
                    options: self.spec::<ExchangeSpec>()?.options(&name()?)?,
                    vhost: vhost()?,
                    name: name()?,
                }
            }
            "queues" => return self.queue(vhost()?, name()?, heading.postern),
            _ => return self.binding(self.spec()?, vhost()?),
        };
        self.note_unused(&heading);
        self.add(ImportStep::Command(command));
        Ok(())
    }

    fn note_warnings(&mut self) {
        for warning in warnings::about(self.section, &self.entry) {
            self.skip(format!("it is imported, but {warning}"));
        }
    }

    fn note_unused(&mut self, heading: &Heading) {
        let has_limits = match &heading.limits {
            Value::Object(limits) => !limits.is_empty(),
            Value::Array(limits) => !limits.is_empty(),
            _ => false,
        };
        if has_limits {
            self.skip("its limits are left out: Postern's limits are each node's settings".into());
        }
        let nested = || heading.metadata.as_ref()?.default_queue_type.as_deref();
        let kind = heading.default_queue_type.as_deref().or_else(nested);
        if let Some(kind) = kind.filter(|kind| !["classic", "undefined"].contains(kind)) {
            self.skip(format!(
                "its default_queue_type is left out: clients must state x-queue-type {kind} themselves"
            ));
        }
    }

    fn policy(&mut self, vhost: String, name: &str) -> Result<Command, Fault> {
        let mut spec: PolicySpec = self.spec()?;
        let definition = &mut spec.definition.0;
        *definition = QueueArguments::tidied(std::mem::take(definition), "x-");
        let unknown = definition.extract_if(.., |key, _| !is_known_key(key));
        let unknown: Vec<_> = unknown.map(|(key, _)| key).collect();
        if !unknown.is_empty() {
            let keys = unknown.join(", ");
            if definition.is_empty() {
                return Err(Fault::Unsupported(format!("a policy cannot set {keys}")));
            }
            self.skip(format!(
                "it is imported without {keys}, which a policy cannot set"
            ));
        }
        spec.command(vhost, name)
    }

    fn queue(
        &mut self,
        vhost: String,
        name: String,
        particulars: Option<Value>,
    ) -> Result<(), Fault> {
        self.plan.mentioned.insert((vhost.clone(), name.clone()));
        let mut options = self.spec::<QueueSpec>()?.options(&name)?;
        let mut unknown: Vec<_> = options.arguments.keys().cloned().collect();
        unknown.retain(|key| key.starts_with("x-") && !QueueArguments::knows(key));
        if !unknown.is_empty() {
            let keys = unknown.join(", ");
            self.skip(format!("it is imported, but {keys} has no effect"));
        }
        let mut group_of = None;
        if let Some(particulars) = particulars {
            let more: Particulars = lenient::from_value(particulars).map_err(Fault::invalid)?;
            options.origin = more.origin;
            options.delivery_limit = more.delivery_limit;
            options.dead_letter_queue = more.dead_letter_queue;
            options.check_stream().map_err(Fault::invalid)?;
            group_of = more.group_of;
        }
        // There is no node 0, so each queue goes to the node that has the fewest.
        let declaration = QueueDeclaration {
            vhost: vhost.clone(),
            name: name.clone(),
            options,
            connection: ConnectionId::none_at(0),
        };
        self.add(ImportStep::Command(Command::DeclareQueue(declaration)));
        if let Some(topic) = group_of {
            self.add(ImportStep::Group { vhost, name, topic });
        }
        Ok(())
    }

    fn binding(&mut self, entry: BindingEntry, vhost: String) -> Result<(), Fault> {
        self.label = format!("{} to {} in {vhost}", entry.source, entry.destination);
        self.add(ImportStep::Bind(PlannedBinding {
            vhost,
            source: entry.source,
            destination: entry.destination,
            is_to_queue: entry.destination_type == Kind::Queue,
            routing_key: entry.routing_key,
            arguments: entry.arguments.0,
            dialect: if entry.native {
                Dialect::Native
            } else {
                Dialect::Amqp
            },
        }));
        Ok(())
    }
}
