//! Lists, creates, changes and deletes users.

use postern_catalog::{Command, User};
use postern_protocol::{MAX_NAME_CHARS, clean_name};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::put_answer;
use super::caller::Administrator;
use super::input::new_name;
use crate::admin::{Entry, Fault};
use crate::frontends::web::{Answer, ApiError, Json, Path, Route, ok};
use crate::session::auth::{Authenticator, import_hash};

const MAX_TAGS: usize = 16;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/users", list).like_rabbitmq("List the users"),
        Route::get("/api/users/{name}", get).like_rabbitmq("One user"),
        Route::put("/api/users/{name}", put)
            .creates("Create or change a user; what is left out stays as it is"),
        Route::delete("/api/users/{name}", delete)
            .removes("Delete a user with its permissions, grants and keys"),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct UserSpec {
    password: Option<String>,
    /// In RabbitMQ's form. An empty one makes a user without a password.
    password_hash: Option<String>,
    hashing_algorithm: Option<String>,
    tags: Option<Tags>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "must be a list of strings, or one string with commas"
)]
enum Tags {
    List(Vec<String>),
    Joined(String),
}

impl Tags {
    fn clean(self) -> Result<Vec<String>, Fault> {
        let joined = match self {
            Self::List(tags) => tags.join(","),
            Self::Joined(tags) => tags,
        };
        let tags = joined.split(',').filter(|tag| !tag.trim().is_empty());
        let tags = tags.map(|tag| clean_name(tag, MAX_NAME_CHARS).map(known_spelling));
        match tags.collect::<Result<Vec<_>, _>>() {
            Ok(tags) if tags.len() <= MAX_TAGS => Ok(tags),
            Ok(_) => Err(Fault::Invalid(format!(
                "a user may have at most {MAX_TAGS} tags"
            ))),
            Err(error) => Err(Fault::Invalid(format!("a tag {error}"))),
        }
    }
}

fn known_spelling(tag: &str) -> String {
    let known = ["management", "policymaker", "monitoring", "administrator"];
    let found = known.iter().find(|known| known.eq_ignore_ascii_case(tag));
    found.map_or(tag, |known| known).to_owned()
}

impl UserSpec {
    pub async fn command(
        self,
        name: &str,
        authenticator: &Authenticator,
    ) -> Result<Command, Fault> {
        let password = self.password.filter(|password| !password.is_empty());
        let algorithm = self.hashing_algorithm.as_deref();
        let password_hash = match (password, self.password_hash) {
            (Some(_), Some(hash)) if !hash.is_empty() => {
                return Err(Fault::invalid("give password or password_hash, not both"));
            }
            (Some(plain), _) => Some(authenticator.hash(&plain).await.map_err(Fault::invalid)?),
            (None, Some(hash)) => Some(import_hash(&hash, algorithm).map_err(Fault::invalid)?),
            (None, None) => None,
        };
        Ok(Command::PutUser {
            name: new_name(name)?,
            password_hash,
            tags: self.tags.map(Tags::clean).transpose()?,
        })
    }
}

fn shown(user: &User) -> Value {
    json!({ "name": user.name, "tags": user.tags })
}

async fn list(caller: Administrator) -> Answer {
    let catalog = caller.cluster.catalog();
    ok(catalog.users().values().map(shown).collect::<Value>())
}

async fn get(caller: Administrator, Path(name): Path<String>) -> Answer {
    let user = caller.cluster.catalog().users().get(&name).map(shown);
    ok(user.ok_or_else(|| ApiError::no_such("user", &name))?)
}

async fn put(
    caller: Administrator,
    Path(name): Path<String>,
    Json(spec): Json<UserSpec>,
) -> Answer {
    if spec.password.as_ref().is_some_and(String::is_empty) && spec.password_hash.is_none() {
        return Err(ApiError::bad("password must not be empty"));
    }
    let command = spec.command(&name, &caller.sessions.authenticator).await?;
    put_answer(caller.change_access(command).await?)
}

async fn delete(caller: Administrator, Path(name): Path<String>) -> Answer {
    let entry = Entry::new("user.delete", "", &name);
    let command = Command::DeleteUser(name.clone());
    caller.remove("user", entry, command).await
}
