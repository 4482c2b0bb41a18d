//! The rights to see messages' contents.

use actix_web::HttpResponse;
use postern_catalog::Id;
use postern_catalog::{Catalog, Command, ContentGrant, Pattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::Administrator;
use super::input::Fault;
use super::ok;
use crate::frontends::web::{Answer, ApiError, Json, Path, Route};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/grants", "List the rights to see messages", list)
            .answers::<Vec<GrantSpec>>(200, "All of them"),
        Route::post("/api/grants", "Grant one", create).answers::<GrantSpec>(201, "Granted"),
        Route::delete("/api/grants/{id}", "Revoke one", delete).removes(),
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

pub fn detail(grant: &ContentGrant) -> String {
    let right = if grant.is_unmasked {
        "messages.read.unmasked"
    } else {
        "messages.read"
    };
    match grant.pattern.clone().map(String::from) {
        Some(pattern) => format!("{right} on queues that match {pattern:?}"),
        None => format!("{right} on every queue"),
    }
}

pub fn all(catalog: &Catalog) -> Vec<GrantSpec> {
    let shown = |(id, grant): (&Id, &ContentGrant)| {
        let ContentGrant {
            user,
            is_unmasked,
            vhost,
            pattern,
        } = grant.clone();
        let right = if is_unmasked {
            Right::ReadUnmasked
        } else {
            Right::Read
        };
        GrantSpec {
            id: id.to_string(),
            user,
            right,
            vhost,
            pattern: pattern.map(String::from),
        }
    };
    catalog.content_grants().iter().map(shown).collect()
}

async fn list(Administrator(caller): Administrator) -> Answer {
    ok(all(&caller.cluster.catalog()))
}

async fn create(Administrator(caller): Administrator, Json(spec): Json<GrantSpec>) -> Answer {
    let id = caller
        .change_access(spec.clone().command()?)
        .await?
        .id()
        .unwrap_or_default();
    Ok(HttpResponse::Created().json(GrantSpec {
        id: id.to_string(),
        ..spec
    }))
}

async fn delete(Administrator(caller): Administrator, Path(id): Path<u64>) -> Answer {
    let found = caller
        .cluster
        .catalog()
        .content_grants()
        .get(&Id(id))
        .cloned();
    let grant = found.ok_or_else(|| ApiError::no_such("grant", &id.to_string()))?;
    let entry = (
        "grant.delete",
        grant.vhost.as_deref().unwrap_or_default(),
        &*grant.user,
        detail(&grant),
    );
    caller
        .remove("grant to user", entry, Command::Remove(Id(id)))
        .await
}
