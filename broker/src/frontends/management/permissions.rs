use postern_catalog::{Catalog, Command, Grant, Permissions};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::Administrator;
use super::input::Fault;
use super::{ok, put_answer};
use crate::frontends::web::{Answer, ApiError, Json, Path, Route};
use crate::session::auth::Rights;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/permissions", "List all permissions", list).like_rabbitmq(),
        Route::get(
            "/api/vhosts/{vhost}/permissions",
            "List the permissions in a vhost",
            list,
        )
        .like_rabbitmq(),
        Route::get(
            "/api/users/{user}/permissions",
            "List a user's permissions",
            list,
        )
        .like_rabbitmq(),
        Route::get(
            "/api/permissions/{vhost}/{user}",
            "A user's permissions in a vhost",
            get,
        )
        .like_rabbitmq(),
        Route::put("/api/permissions/{vhost}/{user}", "Set them", put).creates(),
        Route::delete("/api/permissions/{vhost}/{user}", "Remove them", delete).removes(),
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
        Rights::compile(&permissions).map_err(|error| Fault::Unsupported(error.to_string()))?;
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

pub fn all(catalog: &Catalog, Filter { vhost, user }: &Filter) -> Vec<Value> {
    let is_wanted = |grant: &&Grant| {
        vhost.as_ref().is_none_or(|vhost| *vhost == grant.vhost)
            && user.as_ref().is_none_or(|user| *user == grant.user)
    };
    let shown = |Grant {
                     vhost,
                     user,
                     permissions:
                         Permissions {
                             configure,
                             write,
                             read,
                         },
                     ..
                 }: &Grant| json!({ "vhost": vhost, "user": user, "configure": configure, "write": write, "read": read });
    catalog
        .vhosts()
        .values()
        .flat_map(|vhost| vhost.grants.values())
        .filter(is_wanted)
        .map(shown)
        .collect()
}

async fn list(Administrator(caller): Administrator, Path(filter): Path<Filter>) -> Answer {
    filter
        .vhost
        .as_ref()
        .map(|vhost| caller.check_sees(vhost))
        .transpose()?;
    let catalog = caller.cluster.catalog();
    match filter
        .user
        .as_ref()
        .filter(|user| !catalog.users().contains_key(*user))
    {
        Some(missing) => Err(ApiError::no_such("user", missing)),
        None => ok(all(&catalog, &filter)),
    }
}

async fn get(Administrator(caller): Administrator, Path(filter): Path<Filter>) -> Answer {
    let found = all(&caller.cluster.catalog(), &filter).pop();
    ok(found
        .ok_or_else(|| ApiError::NotFound("that user has no permissions in that vhost".into()))?)
}

async fn put(
    Administrator(caller): Administrator,
    Path((vhost, user)): Path<(String, String)>,
    Json(spec): Json<PermissionSpec>,
) -> Answer {
    put_answer(caller.change_access(spec.command(vhost, user)?).await?)
}

async fn delete(
    Administrator(caller): Administrator,
    Path((vhost, user)): Path<(String, String)>,
) -> Answer {
    let command = Command::ClearPermissions {
        vhost: vhost.clone(),
        user: user.clone(),
    };
    caller
        .remove(
            "permission in that vhost for user",
            ("permission.delete", &vhost, &user, String::new()),
            command,
        )
        .await
}
