//! What a migration would copy and carry, and what would differ afterwards.

use std::collections::{HashMap, HashSet};

use postern_catalog::Pattern;
use serde_json::{Value, json};

use super::source::{Source, at_source};
use crate::cli::CliError;
use crate::cli::operate::api::Api;
use crate::cli::operate::output::{items, note, print_json, text};

/// Below this, a few failed runs would make the source drop messages.
const LOW_DELIVERY_LIMIT: u64 = 5;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SourceQueue {
    pub vhost: String,
    pub name: String,
    pub kind: String,
    pub is_auto_delete: bool,
}

impl SourceQueue {
    pub fn is_stream(&self) -> bool {
        self.kind == "stream"
    }

    pub fn path(&self) -> [&str; 3] {
        ["queues", &self.vhost, &self.name]
    }
}

#[derive(Clone)]
pub struct Plan {
    definitions: Value,
    pub queues: Vec<SourceQueue>,
    /// In the shape of an import's `skipped`.
    differences: Vec<Value>,
}

impl Plan {
    pub fn make(
        source: &Source,
        destination: &Api,
        vhost: Option<&str>,
        pattern: Option<&str>,
    ) -> Result<Self, CliError> {
        let invalid = |error| {
            CliError::Check(format!(
                "--queues is not a valid regular expression: {error}"
            ))
        };
        let pattern = Pattern::try_from(pattern.unwrap_or_default().to_owned()).map_err(invalid)?;
        let columns = [(
            "columns",
            Some(
                "vhost,name,type,auto_delete,exclusive,consumers,arguments,delivery_limit"
                    .to_owned(),
            ),
        )];
        let listed = source
            .api
            .get_with(
                &["queues"].into_iter().chain(vhost).collect::<Vec<_>>(),
                &columns,
            )
            .map_err(at_source)?;
        // After the list, so that it has every queue that is listed and still there.
        let definitions = source.api.get(&["definitions"]).map_err(at_source)?;
        let mut plan = Self {
            definitions,
            queues: Vec::new(),
            differences: Vec::new(),
        };
        if let Some(vhost) = vhost {
            plan.keep_only(vhost);
        }
        plan.spare_user(&destination.get(&["whoami"])?["name"]);
        plan.note_delayed_exchanges();
        plan.state_types(&listed);
        for queue in items(&listed)
            .filter(|queue| pattern.matches(queue["name"].as_str().unwrap_or_default()))
        {
            plan.add_queue(queue);
        }
        Ok(plan)
    }

    /// Prints what the import would not honour, and whatever else would differ.
    pub fn report(&self, destination: &Api, is_all: bool) -> Result<(), CliError> {
        let dry_run = [("dry_run", Some("true".to_owned()))];
        let rehearsed = destination.post_with(
            &["definitions"],
            &dry_run,
            self.definitions.to_string().as_bytes(),
        )?;
        let counts = rehearsed["imported"].as_object().into_iter().flatten();
        let counts: Vec<_> = counts
            .map(|(section, count)| format!("{section} {count}"))
            .collect();
        let begun = self.begun_streams(destination);
        let differences: Vec<_> = items(&rehearsed["skipped"])
            .chain(items(&rehearsed["warnings"]))
            .chain(&self.differences)
            .chain(&begun)
            .collect();
        note(&format!(
            "To copy: {}. Queues to carry: {}. Differences: {}.",
            counts.join(", "),
            self.queues.len(),
            differences.len()
        ));
        for each in &differences {
            note(&format!(
                "  {}: {}: {}",
                text(&each["kind"]),
                text(&each["name"]),
                text(&each["reason"])
            ));
        }
        if is_all && destination.prints_json {
            print_json(&json!({ "imported": rehearsed["imported"], "differences": differences }))?;
        }
        Ok(())
    }

    pub fn import(&self, destination: &Api) -> Result<(), CliError> {
        destination
            .post(&["definitions"], &self.definitions)
            .map(drop)
    }

    /// Users, permissions and policies stay as they are by now.
    pub fn catch_up_with(&mut self, mut newer: Self, destination: &Api) -> Result<(), CliError> {
        const TOPOLOGY: [&str; 4] = ["vhosts", "exchanges", "queues", "bindings"];
        if TOPOLOGY
            .iter()
            .any(|section| self.definitions[section] != newer.definitions[section])
        {
            self.definitions = TOPOLOGY
                .into_iter()
                .map(|section| (section, newer.definitions[section].take()))
                .collect();
            self.import(destination)?;
        }
        let known: HashSet<_> = self.queues.iter().collect();
        newer.queues.retain(|queue| !known.contains(queue));
        self.queues.extend(newer.queues);
        Ok(())
    }

    /// An export leaves the type of an old classic queue out, and here its vhost may have another default.
    fn state_types(&mut self, listed: &Value) {
        let key = |queue: &Value| (queue["vhost"].clone(), queue["name"].clone());
        let types: HashMap<_, _> = items(listed)
            .map(|queue| (key(queue), &queue["type"]))
            .collect();
        for queue in self.definitions["queues"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            if let Some(kind) = types
                .get(&key(queue))
                .filter(|_| queue.get("postern").is_none())
            {
                queue["type"] = Value::clone(kind);
            }
        }
    }

    fn begun_streams(&self, destination: &Api) -> Vec<Value> {
        let streams = self.queues.iter().filter(|queue| queue.is_stream());
        let begun = streams.filter_map(|stream| {
            let here = destination.get(&stream.path()).ok()?;
            let reason = format!("an earlier run copied this stream up to offset {}; if the source stream has been recreated since, delete the copy in Postern first", here["imported_offset"].as_u64()?);
            Some(json!({ "kind": "queues", "name": label_of(&here), "reason": reason }))
        });
        begun.collect()
    }

    fn keep_only(&mut self, vhost: &str) {
        let of_vhost =
            items(&self.definitions["permissions"]).filter(|each| each["vhost"] == vhost);
        let users: HashSet<_> = of_vhost.map(|each| each["user"].clone()).collect();
        for (section, entries) in self.definitions.as_object_mut().into_iter().flatten() {
            if let Value::Array(entries) = entries {
                entries.retain(|entry| match section.as_str() {
                    "vhosts" => entry["name"] == vhost,
                    "users" => users.contains(&entry["name"]),
                    _ => {
                        entry["vhost"] == vhost
                            && entry.get("user").is_none_or(|user| users.contains(user))
                    }
                });
            }
        }
    }

    /// The source's password and tags could lock this command out half way.
    fn spare_user(&mut self, name: &Value) {
        let users = self.definitions["users"].as_array_mut();
        if let Some(user) = users
            .into_iter()
            .flatten()
            .find(|user| user["name"] == *name)
        {
            *user = json!({ "name": name, "limits": user["limits"] });
            self.note(
                "users",
                text(name),
                "it runs this command, so this user's password and tags in Postern are left unchanged",
            );
        }
    }

    fn note_delayed_exchanges(&mut self) {
        let delaying = items(&self.definitions["exchanges"])
            .filter(|each| each["type"] == "x-delayed-message");
        for label in Vec::from_iter(delaying.map(label_of)) {
            self.note(
                "exchanges",
                label,
                "delayed messages in this exchange can be moved only when they become due; use --follow to wait for them",
            );
        }
    }

    fn add_queue(&mut self, listed: &Value) {
        let field = |name: &str| listed[name].as_str().unwrap_or_default().to_owned();
        let queue = SourceQueue {
            vhost: field("vhost"),
            name: field("name"),
            kind: field("type"),
            is_auto_delete: listed["auto_delete"] == true,
        };
        if listed["exclusive"] == true {
            return self.note(
                "queues",
                label_of(listed),
                "the queue is exclusive to its connection, so its messages are not moved",
            );
        } else if queue.name.starts_with(postern_protocol::RESERVED_PREFIX) {
            return self.note(
                "queues",
                label_of(listed),
                "the queue is server-named, so its messages are not moved",
            );
        } else if listed["consumers"].as_u64() > Some(0) && queue.is_auto_delete {
            self.note(
                "queues",
                label_of(listed),
                "the queue is auto-delete, so stopping its consumers deletes its messages; migrate it before you stop them",
            );
        } else if listed["consumers"].as_u64() > Some(0) && !queue.is_stream() {
            self.note(
                "queues",
                label_of(listed),
                "the queue has consumers, and the messages that they receive are not moved",
            );
        }
        let limit = listed["delivery_limit"]
            .as_u64()
            .or(listed["arguments"]["x-delivery-limit"].as_u64());
        if let Some(limit) = limit.filter(|limit| *limit < LOW_DELIVERY_LIMIT) {
            let reason = format!(
                "its delivery limit is {limit}, and if this command fails or is killed, each message in transit uses up one delivery attempt"
            );
            self.note("queues", label_of(listed), &reason);
        }
        self.queues.push(queue);
    }

    fn note(&mut self, kind: &str, name: String, reason: &str) {
        self.differences
            .push(json!({ "kind": kind, "name": name, "reason": reason }));
    }
}

fn label_of(object: &Value) -> String {
    format!("{} in {}", text(&object["name"]), text(&object["vhost"]))
}
