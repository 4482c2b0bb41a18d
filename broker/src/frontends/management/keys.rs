//! API keys, for HTTP messaging.

use actix_web::HttpResponse;
use postern_catalog::{ApiKey, Command, Id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::Administrator;
use super::input::new_name;
use crate::admin::Entry;
use crate::frontends::web::{Answer, ApiError, Json, Path, Route, ok};
use crate::session::auth::generate_key;

const MAX_KEY_BYTES: usize = 512;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/keys", list)
            .summary("List the API keys")
            .answers::<Vec<Key>>(200, "Without the keys themselves"),
        Route::post("/api/keys", create)
            .summary("Generate an API key, or register one")
            .answers::<Key>(201, "A generated key is shown only here")
            .or(409, "That key is registered already"),
        Route::delete("/api/keys/{id}", delete)
            .summary("Revoke an API key")
            .or(204, "Revoked on every node"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct NewKey {
    /// Whose permissions it carries.
    user: String,
    /// Says what it is for.
    name: String,
    /// An existing key to register.
    key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Key {
    id: String,
    user: String,
    name: String,
    created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

fn shown((id, key): (Id, ApiKey)) -> Key {
    Key {
        id: id.to_string(),
        user: key.user,
        name: key.name,
        created_at: key.created_at.to_string(),
        key: None,
    }
}

async fn list(caller: Administrator) -> Answer {
    let mut keys = Vec::from_iter(caller.cluster.catalog().api_keys().values().cloned());
    keys.sort_by_key(|(id, _)| *id);
    ok(keys.into_iter().map(shown).collect::<Vec<_>>())
}

async fn create(caller: Administrator, Json(NewKey { user, name, key }): Json<NewKey>) -> Answer {
    let generated = key.is_none().then(generate_key);
    let secret = key.as_deref().or(generated.as_deref());
    let secret = secret.unwrap_or_default().trim();
    if !(1..=MAX_KEY_BYTES).contains(&secret.len())
        || !secret.bytes().all(|byte| matches!(byte, b' '..=b'~'))
    {
        return Err(ApiError::BadRequest(format!(
            "key must be 1 to {MAX_KEY_BYTES} printable ASCII characters"
        )));
    }
    let key = ApiKey {
        user,
        name: new_name(&name)?,
        hash: caller.sessions.authenticator.hash_key(secret).await?,
        created_at: caller.sessions.clock.now(),
    };
    let entry = Entry::new("key.put", "", &key.name).with(format!("for user {:?}", key.user));
    let command = Command::PutApiKey(key.clone());
    let outcome = caller.change(entry, command).await?;
    let id = outcome.id().unwrap_or_default();
    Ok(HttpResponse::Created().json(Key {
        key: generated,
        ..shown((id, key))
    }))
}

async fn delete(caller: Administrator, Path(id): Path<u64>) -> Answer {
    let found = {
        let catalog = caller.cluster.catalog();
        let mut keys = catalog.api_keys().values();
        keys.find(|(other, _)| other.0 == id).cloned()
    };
    let (id, key) = found.ok_or_else(|| ApiError::no_such("key", &id.to_string()))?;
    let entry = Entry::new("key.delete", "", &key.name).with(format!("of user {:?}", key.user));
    caller.remove("key", entry, Command::DeleteApiKey(id)).await
}
