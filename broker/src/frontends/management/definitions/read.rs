//! From a definitions file to the steps that would import it.

use postern_catalog::ConnectionId;
use postern_catalog::{Command, PasswordHash, QueueDeclaration};
use postern_protocol::policy::is_known_key;
use postern_protocol::{QueueArguments, lenient};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::import::{BindingEntry, Item, Plan, Step};
use super::{Particulars, Skipped, warnings};
use crate::frontends::management::exchanges::ExchangeSpec;
use crate::frontends::management::grants::GrantSpec;
use crate::frontends::management::input::{Fault, new_name};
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
        let name = self
            .name
            .as_deref()
            .or(self.user.as_deref())
            .unwrap_or_default();
        self.vhost
            .as_ref()
            .map_or_else(|| name.to_owned(), |vhost| format!("{name} in {vhost}"))
    }
}

pub async fn plan(
    file: Value,
    into: Option<&str>,
    authenticator: &Authenticator,
) -> Result<Plan, ApiError> {
    let Value::Object(sections) = file else {
        return Err(ApiError::bad("a definitions file must be a JSON object"));
    };
    let rank = |name: &str| {
        SECTIONS
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name.trim()))
    };
    let mut sections: Vec<_> = sections
        .into_iter()
        .map(|(name, entries)| (rank(&name), name, entries))
        .collect();
    sections.sort_by_key(|(rank, ..)| *rank);
    if sections.iter().all(|(rank, ..)| rank.is_none()) {
        return Err(ApiError::BadRequest(format!(
            "a definitions file must have one of the lists {}",
            SECTIONS.join(", ")
        )));
    }
    let mut plan = Plan::default();
    for (rank, key, entries) in sections {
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
                        Ok(()) => warnings::about(section, &reader.entry)
                            .into_iter()
                            .for_each(|doubt| reader.skip(format!("it is imported, but {doubt}"))),
                        Err(Fault::Unsupported(reason)) => reader.skip(reason),
                        Err(Fault::Invalid(cause)) => {
                            return Err(ApiError::BadRequest(format!(
                                "{section}[{index}] ({}): {cause}",
                                reader.label
                            )));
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
                plan.skipped.extend(
                    entries
                        .into_iter()
                        .map(|entry| foreign(&key, rank.is_some(), entry)),
                );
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

    fn add(&mut self, step: Step) {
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
        heading.vhost = into
            .or(heading.vhost.as_deref().map(str::trim))
            .map(str::to_owned);
        self.label = heading.label();
        let required = |field: &str, value: &Option<String>| {
            value
                .clone()
                .ok_or_else(|| Fault::Invalid(format!("missing field `{field}`")))
        };
        let (name, vhost) = (
            || required("name", &heading.name),
            || required("vhost", &heading.vhost),
        );
        let command = match self.section {
            "vhosts" => Command::PutVhost {
                name: new_name(&name()?)?,
                creator: None,
            },
            "users" => match self
                .spec::<UserSpec>()?
                .command(&name()?, authenticator)
                .await?
            {
                Command::PutUser {
                    name,
                    password_hash: Some(hash),
                    tags,
                } if authenticator.is_stock_guest(&name, &hash).await => {
                    self.skip("its password is left out: anyone knows it, and Postern would take it from any address".into());
                    let is_there = authenticator.resume(&name, true).is_some();
                    Command::PutUser {
                        name,
                        password_hash: (!is_there).then(|| PasswordHash(String::new())),
                        tags,
                    }
                }
                command => command,
            },
            "permissions" => self
                .spec::<PermissionSpec>()?
                .command(vhost()?, required("user", &heading.user)?.trim().to_owned())?,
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
            _ => {
                let entry: BindingEntry = self.spec()?;
                self.label = format!("{} to {} in {}", entry.source, entry.destination, vhost()?);
                self.add(Step::Bind(vhost()?, entry));
                return Ok(());
            }
        };
        self.note_unused(&heading);
        self.add(Step::Command(command));
        Ok(())
    }

    fn note_unused(&mut self, heading: &Heading) {
        if heading
            .limits
            .as_object()
            .is_some_and(|limits| !limits.is_empty())
            || heading
                .limits
                .as_array()
                .is_some_and(|limits| !limits.is_empty())
        {
            self.skip("its limits are left out: Postern's limits are each node's settings".into());
        }
        let kind = heading.default_queue_type.as_deref().or(heading
            .metadata
            .as_ref()
            .and_then(|inner| inner.default_queue_type.as_deref()));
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
        let unknown: Vec<_> = definition
            .extract_if(.., |key, _| !is_known_key(key))
            .map(|(key, _)| key)
            .collect();
        match (unknown.is_empty(), definition.is_empty()) {
            (true, _) => {}
            (false, true) => {
                return Err(Fault::Unsupported(format!(
                    "a policy cannot set {}",
                    unknown.join(", ")
                )));
            }
            (false, false) => self.skip(format!(
                "it is imported without {}, which a policy cannot set",
                unknown.join(", ")
            )),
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
        let unknown: Vec<_> = options
            .arguments
            .keys()
            .filter(|key| key.starts_with("x-") && !QueueArguments::knows(key))
            .cloned()
            .collect();
        if !unknown.is_empty() {
            self.skip(format!(
                "it is imported, but {} has no effect",
                unknown.join(", ")
            ));
        }
        let mut group_of = None;
        if let Some(more) = particulars
            .map(lenient::from_value::<Particulars>)
            .transpose()
            .map_err(Fault::invalid)?
        {
            (
                options.origin,
                options.delivery_limit,
                options.dead_letter_queue,
            ) = (more.origin, more.delivery_limit, more.dead_letter_queue);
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
        self.add(Step::Command(Command::DeclareQueue(declaration)));
        group_of.into_iter().for_each(|topic| {
            self.add(Step::Group {
                vhost: vhost.clone(),
                queue: name.clone(),
                topic,
            })
        });
        Ok(())
    }
}
