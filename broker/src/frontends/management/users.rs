//! Lists, creates, changes and deletes users.

use std::collections::BTreeSet;

use postern_catalog::{ADMINISTRATOR_TAG, Catalog, Command, IMPERSONATOR_TAG, Subject, User};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{no_content, put_answer};
use super::caller::{Administrator, Caller};
use super::conditions::{Details, with_etag};
use super::input::{Tags, new_name};
use super::listing::Listing;
use crate::admin::{ActionOutcome, Entry, Fault};
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route, ok};
use crate::session::auth::{Authenticator, export_hash, import_hash};

/// In place of a hash. A PUT that has it keeps the password.
const HIDDEN: &str = "(hidden)";

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/users", list).like_rabbitmq("List the users"),
        Route::get("/api/users/without-permissions", list_without_permissions)
            .like_rabbitmq("List the users who have no permissions in any vhost"),
        Route::post("/api/users/bulk-delete", delete_several)
            .summary("Delete several users")
            .or(204, "None of them is there"),
        Route::get("/api/users/{name}", get).like_rabbitmq("Get one user"),
        Route::put("/api/users/{name}", put)
            .creates("Create or update a user; omitted fields keep their values")
            .conditional()
            .or(409, "It would leave no administrator"),
        Route::delete("/api/users/{name}", delete)
            .removes("Delete a user with its permissions, grants and keys")
            .conditional()
            .or(409, "It is the last administrator"),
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
struct Names {
    users: Vec<String>,
}

fn known_spelling(tag: String) -> String {
    let known = [
        "management",
        "policymaker",
        "monitoring",
        ADMINISTRATOR_TAG,
        IMPERSONATOR_TAG,
    ];
    let found = known
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(&tag));
    found.map_or(tag, str::to_owned)
}

impl UserSpec {
    pub async fn command(
        self,
        name: &str,
        authenticator: &Authenticator,
    ) -> Result<Command, Fault> {
        let password = self.password.filter(|password| !password.is_empty());
        let algorithm = self.hashing_algorithm.as_deref();
        let password_hash = match (password, self.password_hash.filter(|hash| hash != HIDDEN)) {
            (Some(_), Some(hash)) if !hash.is_empty() => {
                return Err(Fault::invalid("give password or password_hash, not both"));
            }
            (Some(plain), _) => Some(authenticator.hash(&plain).await.map_err(Fault::invalid)?),
            (None, Some(hash)) => Some(import_hash(&hash, algorithm).map_err(Fault::invalid)?),
            (None, None) => None,
        };
        let tags = self.tags.map(Tags::clean).transpose()?;
        Ok(Command::PutUser {
            name: new_name(name)?,
            password_hash,
            tags: tags.map(|tags| tags.into_iter().map(known_spelling).collect()),
        })
    }

    /// For an import: leaves out a hash that cannot be read, and says why.
    pub fn drop_unreadable_hash(&mut self) -> Option<String> {
        let error = import_hash(
            self.password_hash.as_ref()?,
            self.hashing_algorithm.as_deref(),
        )
        .err()?;
        self.password_hash = None;
        Some(error.to_string())
    }
}

/// Its hash is only in the definitions, whose export is recorded.
fn shown(caller: &Caller, catalog: &Catalog, user: &User, details: Details) -> Value {
    let (hash, algorithm) = export_hash(&user.password_hash);
    let is_last = || catalog.administrators().map(|each| each.id).eq([user.id]);
    let is_administrator = user.tags.iter().any(|tag| tag == ADMINISTRATOR_TAG);
    let shown = json!({
        "name": user.name, "tags": user.tags, "limits": user.limits, "hashing_algorithm": algorithm,
        "password_hash": if hash.is_empty() { "" } else { HIDDEN },
    });
    let more = || json!({ "is_last_administrator": is_administrator && caller.must_keep_administrator() && is_last() });
    details.add_to(shown, catalog, Subject::User(&user.name), more)
}

async fn list(
    caller: Administrator,
    Query(listing): Query<Listing>,
    Query(details): Query<Details>,
) -> Answer {
    let catalog = caller.cluster.catalog();
    listing.answer(
        catalog.users().values().collect(),
        |user| user.name.clone(),
        |user| shown(&caller, &catalog, user, details),
    )
}

async fn list_without_permissions(caller: Administrator, Query(details): Query<Details>) -> Answer {
    let catalog = caller.cluster.catalog();
    let granted: BTreeSet<_> = catalog
        .vhosts()
        .values()
        .flat_map(|vhost| vhost.grants.keys())
        .collect();
    let users = catalog
        .users()
        .values()
        .filter(|user| !granted.contains(&user.name));
    ok(Value::from_iter(
        users.map(|user| shown(&caller, &catalog, user, details)),
    ))
}

async fn get(
    caller: Administrator,
    Path(name): Path<String>,
    Query(details): Query<Details>,
) -> Answer {
    let catalog = caller.cluster.catalog();
    let user = catalog
        .users()
        .get(&name)
        .ok_or_else(|| ApiError::no_such("user", &name))?;
    with_etag(
        shown(&caller, &catalog, user, details),
        &catalog,
        Subject::User(&name),
    )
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

async fn delete_several(caller: Administrator, Json(Names { mut users }): Json<Names>) -> Answer {
    // Last, so that a refusal of the last administrator spares nobody else.
    users.sort_by_key(|name| *name == caller.login.name);
    for name in &users {
        caller
            .change(
                Entry::new("user.delete", "", name),
                Command::DeleteUser(name.clone()),
            )
            .await?;
        caller.auditor.conclude(ActionOutcome::Done, "").await;
    }
    no_content()
}
