//! The rights to see messages' contents.

use actix_web::HttpResponse;
use postern_catalog::{ADMINISTRATOR_TAG, Catalog, Command, ContentGrant, Id, Pattern, Queue};
use postern_cluster::ProposeError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::MOST_LISTED;
use super::caller::Administrator;
use super::input::DryRun;
use crate::admin::{Entry, Fault, named};
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route, ok};
use crate::session::auth::ContentRight;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/grants", list)
            .summary("List the grants that let users see message contents")
            .answers::<Vec<GrantSpec>>(200, "All of them"),
        Route::post("/api/grants", create)
            .summary("Grant a user the right to see message contents")
            .answers::<Granted>(201, "Granted")
            .answers::<Granted>(200, "With dry_run: what it would cover"),
        Route::delete("/api/grants/{id}", delete).removes("Revoke a grant to see message contents"),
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
    right: ContentRight,
    /// Without one, it holds in the whole cluster.
    vhost: Option<String>,
    /// A regular expression over queues' names.
    pattern: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Granted {
    #[serde(flatten)]
    grant: GrantSpec,
    /// How many queues it covers now, and the first 20.
    queue_count: usize,
    queues: Vec<QueueName>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct QueueName {
    vhost: String,
    name: String,
}

impl GrantSpec {
    pub fn grant(self) -> Result<ContentGrant, Fault> {
        let pattern = self.pattern.map(Pattern::try_from).transpose();
        let pattern = pattern
            .map_err(|error| Fault::Invalid(format!("the pattern is not valid: {error}")))?;
        Ok(ContentGrant {
            user: self.user,
            is_unmasked: self.right == ContentRight::ReadUnmasked,
            is_only_to_browse: self.right == ContentRight::Browse,
            vhost: self.vhost,
            pattern,
        })
    }
}

pub fn all(catalog: &Catalog) -> Vec<GrantSpec> {
    let shown = |(id, grant): (&Id, &ContentGrant)| GrantSpec {
        id: id.to_string(),
        user: grant.user.clone(),
        right: ContentRight::of(grant),
        vhost: grant.vhost.clone(),
        pattern: grant.pattern.clone().map(String::from),
    };
    catalog.content_grants().iter().map(shown).collect()
}

/// A pattern that is only a name is likely meant to match only that.
fn about_pattern(pattern: &str, covered: &[&Queue]) -> Option<String> {
    let name = pattern.strip_prefix('^').unwrap_or(pattern);
    let is_only_a_name = name
        .chars()
        .all(|each| each.is_alphanumeric() || "-_.:".contains(each));
    let others = Vec::from_iter(
        covered
            .iter()
            .map(|queue| &queue.name)
            .filter(|other| *other != name),
    );
    let others = match &others[..] {
        [] => format!("a queue such as \"{name}-archive\""),
        others => named("queue", others),
    };
    is_only_a_name.then(|| format!("A pattern matches any part of a name, so this one also covers {others}. For one queue, write ^{name}$."))
}

fn about_user(catalog: &Catalog, grant: &ContentGrant) -> Vec<String> {
    let user = &grant.user;
    let tags = catalog.users().get(user).map_or(&[][..], |user| &user.tags);
    let has_any = |wanted: &[&str]| tags.iter().any(|tag| wanted.contains(&tag.as_str()));
    let vhosts = catalog
        .vhosts()
        .iter()
        .filter(|(name, _)| grant.vhost.as_ref().is_none_or(|only| only == *name));
    let closed = Vec::from_iter(
        vhosts
            .filter(|(_, vhost)| !vhost.grants.contains_key(user))
            .map(|(name, _)| name),
    );
    let mut warnings = Vec::new();
    if !has_any(&[ADMINISTRATOR_TAG, "monitoring"]) && !closed.is_empty() {
        warnings.push(format!("User {user:?} has no permission in {}, so the grant has no effect there. Add a permission; one with empty patterns is enough.", named("vhost", &closed)));
    }
    if !has_any(&[ADMINISTRATOR_TAG, "monitoring", "policymaker", "management"]) {
        warnings.push(format!(
            "User {user:?} needs the management tag to use the console or the API."
        ));
    }
    warnings
}

async fn list(caller: Administrator) -> Answer {
    ok(all(&caller.cluster.catalog()))
}

async fn create(
    caller: Administrator,
    Query(DryRun { dry_run }): Query<DryRun>,
    Json(mut spec): Json<GrantSpec>,
) -> Answer {
    let grant = spec.clone().grant()?;
    let command = Command::PutContentGrant(grant.clone());
    let mut response = if dry_run {
        caller
            .cluster
            .catalog()
            .clone()
            .apply(command)
            .0
            .map_err(ProposeError::from)?;
        HttpResponse::Ok()
    } else {
        spec.id = caller
            .change_access(command)
            .await?
            .id()
            .unwrap_or_default()
            .to_string();
        HttpResponse::Created()
    };
    let catalog = caller.cluster.catalog();
    let covered = Vec::from_iter(
        catalog
            .queues()
            .map(|placed| &*placed.queue)
            .filter(|queue| grant.covers(queue)),
    );
    let mut warnings = about_user(&catalog, &grant);
    warnings.extend(
        spec.pattern
            .as_ref()
            .and_then(|pattern| about_pattern(pattern, &covered)),
    );
    let name = |queue: &&Queue| QueueName {
        vhost: queue.vhost.clone(),
        name: queue.name.clone(),
    };
    let queues = covered.iter().take(MOST_LISTED).map(name).collect();
    Ok(response.json(Granted {
        grant: spec,
        queue_count: covered.len(),
        queues,
        warnings,
    }))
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
