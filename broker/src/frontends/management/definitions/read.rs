//! From a definitions file to the steps that would import it.

use postern_catalog::{Command, ConnectionId, Limited, PasswordHash, QueueDeclaration};
use postern_protocol::policy::is_known_key;
use postern_protocol::{Dialect, QueueArguments, Timestamp, lenient};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::export::Particulars;
use super::{exact_arguments, warnings};
use crate::admin::{Fault, ImportStep, Item, Plan, PlannedBinding, Skipped};
use crate::frontends::management::bindings::Kind;
use crate::frontends::management::exchanges::ExchangeSpec;
use crate::frontends::management::grants::GrantSpec;
use crate::frontends::management::input::{Arguments, new_name};
use crate::frontends::management::limits;
use crate::frontends::management::masking::RuleSpec;
use crate::frontends::management::parameters::ParameterSpec;
use crate::frontends::management::permissions::PermissionSpec;
use crate::frontends::management::policies::{Author, PolicySpec};
use crate::frontends::management::queues::QueueSpec;
use crate::frontends::management::topic_permissions::TopicPermissionSpec;
use crate::frontends::management::users::UserSpec;
use crate::frontends::management::vhosts::{NO_TRACING, VhostSpec};
use crate::frontends::web::ApiError;
use crate::session::auth::Authenticator;
use crate::session::{ScheduleSpec, Sessions};

/// In the order in which they depend on each other. The first six are no vhost's own.
const SECTIONS: [&str; 13] = [
    "vhosts",
    "users",
    "permissions",
    "topic_permissions",
    "grants",
    "global_parameters",
    "masking_rules",
    "policies",
    "exchanges",
    "queues",
    "bindings",
    "parameters",
    "schedules",
];
const CLUSTER_WIDE: usize = 6;
const STOCK_PASSWORD: &str = "its password is left out, because it is a well-known default and Postern would accept it from any address; set a new one";

/// What an entry of any section may say beside its own settings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Heading {
    name: Option<String>,
    vhost: Option<String>,
    user: Option<String>,
    component: Option<String>,
    limits: Value,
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

pub async fn plan(file: Value, into: Option<&str>, sessions: &Sessions) -> Result<Plan, ApiError> {
    let (authenticator, now) = (&*sessions.authenticator, sessions.clock.now());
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
    for (rank, key, mut entries) in ranked {
        if let Value::Array(entries) = &mut entries {
            // Every export has its cluster's id and its empty tags, which nobody has chosen.
            entries.retain(|entry| {
                entry["name"] != "internal_cluster_id" && entry["value"] != json!([])
            });
        }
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
                        now,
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
            (None, Value::Array(entries)) => {
                for entry in entries {
                    plan.skipped.push(foreign(&key, rank.is_some(), entry));
                }
            }
            (None, Value::Object(fields)) if !fields.is_empty() => {
                plan.skipped.push(foreign(&key, false, Value::Null))
            }
            (None, _) => {}
        }
    }
    Ok(plan)
}

fn foreign(section: &str, is_cluster_wide: bool, entry: Value) -> Skipped {
    let heading: Heading = lenient::from_value(entry).unwrap_or_default();
    let reason = match is_cluster_wide {
        true => "it is cluster-wide, so it cannot be imported into a single vhost".to_owned(),
        false => format!("Postern has no {section}"),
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
    now: Timestamp,
}

impl Reader<'_> {
    fn spec<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        lenient::from_value(self.entry.clone())
            .map_err(|error| Fault::Invalid(error.0.replace("the body", "it")))
    }

    fn remark(&self, reason: String) -> Skipped {
        Skipped {
            kind: self.section.to_owned(),
            name: self.label.clone(),
            reason,
        }
    }

    fn skip(&mut self, reason: String) {
        self.plan.skipped.push(self.remark(reason));
    }

    fn warn(&mut self, reason: String) {
        self.plan.warnings.push(self.remark(reason));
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
        let user = || required("user", &heading.user).map(|user| user.trim().to_owned());
        let command = match self.section {
            "vhosts" => return self.vhost(new_name(&name()?)?, heading.limits),
            "users" => {
                return self
                    .user(new_name(&name()?)?, heading.limits, authenticator)
                    .await;
            }
            "permissions" => self.spec::<PermissionSpec>()?.command(vhost()?, user()?)?,
            "topic_permissions" => self
                .spec::<TopicPermissionSpec>()?
                .command(vhost()?, user()?)?,
            "global_parameters" => self.spec::<ParameterSpec>()?.global_command(&name()?)?,
            "parameters" => {
                let component = required("component", &heading.component)?;
                let commands =
                    self.spec::<ParameterSpec>()?
                        .commands(&component, vhost()?, &name()?)?;
                self.add(ImportStep::Limit(Command::Batch(commands)));
                return Ok(());
            }
            "grants" => Command::PutContentGrant(self.spec::<GrantSpec>()?.grant()?),
            "masking_rules" => {
                Command::PutMaskingRule(self.spec::<RuleSpec>()?.rule(vhost()?, &name()?)?)
            }
            "schedules" => {
                let schedule = self
                    .spec::<ScheduleSpec>()?
                    .schedule(&vhost()?, &name()?, self.now);
                Command::PutSchedule(schedule.map_err(Fault::invalid)?.into())
            }
            "policies" => self.policy(vhost()?, &name()?)?,
            "exchanges" => {
                self.plan.mentioned.insert((vhost()?, name()?));
                let mut options = self.spec::<ExchangeSpec>()?.options(&name()?)?;
                exact_arguments::restore(&mut options.arguments, &self.entry);
                Command::DeclareExchange {
                    options,
                    vhost: vhost()?,
                    name: name()?,
                }
            }
            "queues" => return self.queue(vhost()?, name()?, heading.postern),
            _ => return self.binding(self.spec()?, vhost()?),
        };
        self.add(ImportStep::Command(command));
        Ok(())
    }

    fn note_warnings(&mut self) {
        for warning in warnings::about(self.section, &self.entry) {
            self.warn(warning);
        }
    }

    fn vhost(&mut self, name: String, limits: Value) -> Result<(), Fault> {
        let spec: VhostSpec = self.spec()?;
        if spec.tracing {
            self.warn(NO_TRACING.into());
        }
        self.add(ImportStep::Command(Command::PutVhost {
            name: name.clone(),
            creator: None,
            change: spec.change()?,
        }));
        self.limits(&Limited::Vhost(name), limits)
    }

    /// Without a password that can be taken over, a user who is there keeps its own, and a new one has none.
    async fn user(
        &mut self,
        name: String,
        limits: Value,
        authenticator: &Authenticator,
    ) -> Result<(), Fault> {
        let mut spec: UserSpec = self.spec()?;
        if let Some(cause) = spec.drop_unreadable_hash() {
            self.warn(format!("its password is left out: {cause}"));
        }
        let mut command = spec.command(&name, authenticator).await?;
        if let Command::PutUser { password_hash, .. } = &mut command {
            if let Some(hash) = password_hash
                && authenticator.is_stock_guest(&name, hash).await
            {
                self.warn(STOCK_PASSWORD.into());
                *password_hash = None;
            }
            if authenticator.log_in_as(&name).is_none() {
                password_hash.get_or_insert(PasswordHash(String::new()));
            }
        }
        self.add(ImportStep::Command(command));
        self.limits(&Limited::User(name), limits)
    }

    fn limits(&mut self, limited: &Limited, limits: Value) -> Result<(), Fault> {
        for command in limits::commands(limited, limits)? {
            self.add(ImportStep::Limit(command));
        }
        Ok(())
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
            self.warn(format!("a policy cannot set {keys}, so that is left out"));
        }
        spec.command(Author::Policymaker, vhost, name)
    }

    fn queue(
        &mut self,
        vhost: String,
        name: String,
        particulars: Option<Value>,
    ) -> Result<(), Fault> {
        self.plan.mentioned.insert((vhost.clone(), name.clone()));
        let mut options = self.spec::<QueueSpec>()?.options(&name)?;
        exact_arguments::restore(&mut options.arguments, &self.entry);
        let mut unknown: Vec<_> = options.arguments.keys().cloned().collect();
        unknown.retain(|key| key.starts_with("x-") && !QueueArguments::knows(key));
        if !unknown.is_empty() {
            let keys = unknown.join(", ");
            self.warn(format!("{keys} has no effect"));
        }
        let (mut group_of, mut webhook) = (None, None);
        if let Some(particulars) = particulars {
            let more: Particulars = lenient::from_value(particulars).map_err(Fault::invalid)?;
            options.origin = more.origin;
            options.delivery_limit = more.delivery_limit;
            options.dead_letter_queue = more.dead_letter_queue;
            options.check_stream().map_err(Fault::invalid)?;
            group_of = more.group_of;
            webhook = more
                .webhook
                .map(|spec| spec.webhook())
                .transpose()
                .map_err(Fault::invalid)?;
            if webhook.is_some() && (group_of.is_none() || options.is_stream()) {
                return Err(Fault::invalid(
                    "a webhook's queue needs group_of, and cannot be a stream",
                ));
            }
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
            self.add(ImportStep::Group {
                vhost,
                name,
                topic,
                webhook,
            });
        }
        Ok(())
    }

    fn binding(&mut self, mut entry: BindingEntry, vhost: String) -> Result<(), Fault> {
        exact_arguments::restore(&mut entry.arguments.0, &self.entry);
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
