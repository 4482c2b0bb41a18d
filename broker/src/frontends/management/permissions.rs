//! What each user may configure, write and read in a vhost.

use postern_catalog::{Catalog, Command, Grant, Permissions, Subject};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::put_answer;
use super::caller::{Administrator, Caller};
use super::conditions::{Details, with_etag};
use crate::admin::{Entry, Fault};
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route, ok};
use crate::session::auth::Rights;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/permissions", list).like_rabbitmq("List all permissions"),
        Route::get("/api/vhosts/{vhost}/permissions", list)
            .like_rabbitmq("List the permissions in a vhost"),
        Route::get("/api/users/{user}/permissions", list)
            .like_rabbitmq("List a user's permissions"),
        Route::get("/api/permissions/{vhost}/{user}", get)
            .like_rabbitmq("Get a user's permissions in a vhost"),
        Route::put("/api/permissions/{vhost}/{user}", put)
            .creates("Set a user's permissions in a vhost")
            .conditional(),
        Route::delete("/api/permissions/{vhost}/{user}", delete)
            .removes("Remove a user's permissions in a vhost")
            .conditional(),
    ]
}

/// Regular expressions over names.
#[derive(Deserialize, JsonSchema)]
pub struct PermissionSpec {
    configure: String,
    write: String,
    read: String,
}

impl PermissionSpec {
    pub fn command(self, vhost: String, user: String) -> Result<Command, Fault> {
        let permissions = Permissions {
            configure: self.configure,
            write: self.write,
            read: self.read,
        };
        Rights::compile(&permissions, &[]).map_err(Fault::invalid)?;
        Ok(Command::SetPermissions {
            vhost,
            user,
            permissions,
        })
    }
}

#[derive(Default, Deserialize)]
pub struct Filter {
    pub vhost: Option<String>,
    pub user: Option<String>,
}

impl Filter {
    pub fn includes(&self, vhost: &str, user: &str) -> bool {
        self.vhost.as_ref().is_none_or(|only| only == vhost)
            && self.user.as_ref().is_none_or(|only| only == user)
    }

    /// Fails if what it names is not there.
    pub fn check(&self, caller: &Caller) -> Result<(), ApiError> {
        self.vhost
            .iter()
            .try_for_each(|vhost| caller.check_sees(vhost))?;
        self.user
            .iter()
            .try_for_each(|user| caller.check_user(user))
    }
}

fn grants<'a>(catalog: &'a Catalog, filter: &Filter) -> impl Iterator<Item = &'a Grant> {
    let all = catalog
        .vhosts()
        .values()
        .flat_map(|vhost| vhost.grants.values());
    all.filter(|grant| filter.includes(&grant.vhost, &grant.user))
}

fn definition(grant: &Grant) -> Value {
    let may = &grant.permissions;
    json!({ "vhost": grant.vhost, "user": grant.user, "configure": may.configure, "write": may.write, "read": may.read })
}

pub fn all(catalog: &Catalog) -> Vec<Value> {
    grants(catalog, &Filter::default())
        .map(definition)
        .collect()
}

fn shown(catalog: &Catalog, grant: &Grant, details: Details) -> Value {
    details.add_to(definition(grant), catalog, subject(grant), Value::default)
}

fn subject(grant: &Grant) -> Subject<'_> {
    Subject::Permission(&grant.vhost, &grant.user)
}

async fn list(
    caller: Administrator,
    Path(filter): Path<Filter>,
    Query(details): Query<Details>,
) -> Answer {
    filter.check(&caller)?;
    let catalog = caller.cluster.catalog();
    ok(Value::from_iter(
        grants(&catalog, &filter).map(|grant| shown(&catalog, grant, details)),
    ))
}

async fn get(
    caller: Administrator,
    Path(filter): Path<Filter>,
    Query(details): Query<Details>,
) -> Answer {
    let catalog = caller.cluster.catalog();
    let missing = || ApiError::NotFound("that user has no permissions in that vhost".into());
    let grant = grants(&catalog, &filter).next().ok_or_else(missing)?;
    with_etag(shown(&catalog, grant, details), &catalog, subject(grant))
}

async fn put(
    caller: Administrator,
    Path((vhost, user)): Path<(String, String)>,
    Json(spec): Json<PermissionSpec>,
) -> Answer {
    put_answer(caller.change_access(spec.command(vhost, user)?).await?)
}

async fn delete(caller: Administrator, Path((vhost, user)): Path<(String, String)>) -> Answer {
    let command = Command::ClearPermissions {
        vhost: vhost.clone(),
        user: user.clone(),
    };
    let entry = Entry::new("permission.delete", &vhost, &user);
    let kind = "permission in that vhost for user";
    caller.remove(kind, entry, command).await
}
