//! The rights to see messages' contents.

use actix_web::HttpResponse;
use postern_catalog::{Catalog, Command, ContentGrant, Id, Pattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::Administrator;
use crate::admin::{Entry, Fault};
use crate::frontends::web::{Answer, ApiError, Json, Path, Route, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/grants", list)
            .summary("List the rights to see messages")
            .answers::<Vec<GrantSpec>>(200, "All of them"),
        Route::post("/api/grants", create)
            .summary("Grant one")
            .answers::<GrantSpec>(201, "Granted"),
        Route::delete("/api/grants/{id}", delete).removes("Revoke one"),
    ]
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Grant")]
#[serde(deny_unknown_fields)]
pub struct GrantSpec {
    /// Chosen by the broker.
    #[serde(default)]
    id: String,
    pub user: String,
    right: Right,
    /// Without one, it holds in the whole cluster.
    vhost: Option<String>,
    /// A regular expression over queues' names.
    pattern: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum Right {
    #[serde(rename = "messages.read")]
    Read,
    #[serde(rename = "messages.read.unmasked")]
    ReadUnmasked,
}

impl GrantSpec {
    pub fn command(self) -> Result<Command, Fault> {
        let pattern = self.pattern.map(Pattern::try_from).transpose();
        let pattern = pattern
            .map_err(|error| Fault::Invalid(format!("the pattern is not valid: {error}")))?;
        Ok(Command::PutContentGrant(ContentGrant {
            user: self.user,
            is_unmasked: self.right == Right::ReadUnmasked,
            vhost: self.vhost,
            pattern,
        }))
    }
}

pub fn all(catalog: &Catalog) -> Vec<GrantSpec> {
    let shown = |(id, grant): (&Id, &ContentGrant)| GrantSpec {
        id: id.to_string(),
        user: grant.user.clone(),
        right: if grant.is_unmasked {
            Right::ReadUnmasked
        } else {
            Right::Read
        },
        vhost: grant.vhost.clone(),
        pattern: grant.pattern.clone().map(String::from),
    };
    catalog.content_grants().iter().map(shown).collect()
}

async fn list(caller: Administrator) -> Answer {
    ok(all(&caller.cluster.catalog()))
}

async fn create(caller: Administrator, Json(spec): Json<GrantSpec>) -> Answer {
    let outcome = caller.change_access(spec.clone().command()?).await?;
    let id = outcome.id().unwrap_or_default().to_string();
    Ok(HttpResponse::Created().json(GrantSpec { id, ..spec }))
}

async fn delete(caller: Administrator, Path(id): Path<u64>) -> Answer {
    let id = Id(id);
    let found = caller.cluster.catalog().content_grants().get(&id).cloned();
    let grant = found.ok_or_else(|| ApiError::no_such("grant", &id.0.to_string()))?;
    let entry = Entry::of_grant("grant.delete", &grant);
    caller
        .remove("grant to user", entry, Command::Remove(id))
        .await
}
