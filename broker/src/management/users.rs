use super::*;
use crate::web::*;
use actix_web::HttpResponse;
use postern_cluster::catalog::{Command, User};
use postern_protocol::lenient::from_json as read_body;
use postern_protocol::{MAX_NAME_CHARS, clean_name};
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::{Administrator, Caller};

const MAX_TAGS: usize = 16;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/whoami", "get users", whoami),
        Route::get("/api/users", "get users", list),
        Route::get("/api/users/{name}", "get users", get),
        Route::put("/api/users/{name}", "put users", put),
        Route::delete("/api/users/{name}", "delete users", delete),
    ]
}

#[derive(Deserialize)]
struct Body {
    /// Any value, because serde's message about a wrong type would quote it.
    password: Option<Value>,
    password_hash: Option<Value>,
    tags: Option<Tags>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "tags must be a list of strings, or one string with commas")]
enum Tags {
    List(Vec<String>),
    Joined(String),
}

impl Tags {
    fn clean(self) -> Result<Vec<String>, ApiError> {
        let joined = match self {
            Self::List(tags) => tags.join(","),
            Self::Joined(tags) => tags,
        };
        let tags = joined.split(',').filter(|tag| !tag.trim().is_empty());
        let tags: Result<Vec<_>, _> =
            tags.map(|tag| clean_name(tag, MAX_NAME_CHARS).map(str::to_owned)).collect();
        match tags {
            Ok(tags) if tags.len() <= MAX_TAGS => Ok(tags),
            Ok(_) => Err(ApiError::BadRequest(format!("a user may have at most {MAX_TAGS} tags"))),
            Err(error) => Err(ApiError::BadRequest(format!("a tag {error}"))),
        }
    }
}

fn shown(user: &User) -> Value {
    json!({ "name": user.name, "tags": user.tags })
}

async fn whoami(caller: Caller) -> Answer {
    ok(json!({ "name": caller.login.name, "tags": caller.tags }))
}

async fn list(Administrator(caller): Administrator) -> Answer {
    ok(caller.node.cluster.catalog().users().values().map(shown).collect::<Value>())
}

async fn get(Administrator(caller): Administrator, Path(name): Path<String>) -> Answer {
    let user = caller.node.cluster.catalog().users().get(&*name).map(shown);
    Ok(HttpResponse::Ok().json(user.ok_or_else(|| ApiError::no_such("user", &name))?))
}

async fn put(
    Administrator(caller): Administrator,
    Path(name): Path<String>,
    crate::web::Body(body): crate::web::Body<65536>,
) -> Answer {
    let (name, body) = (new_name(&name)?, read_body::<Body>(&body)?);
    if body.password_hash.is_some() {
        return Err(ApiError::BadRequest("password_hash is not accepted; send password".into()));
    }
    let password_hash = match body.password {
        None => None,
        Some(Value::String(password)) if !password.is_empty() => {
            let hashed = caller.node.authenticator.hash(&password).await;
            Some(hashed.map_err(|error| ApiError::Unavailable(error.to_string()))?)
        }
        Some(_) => return Err(ApiError::BadRequest("password must be a string that is not empty".into())),
    };
    let tags = body.tags.map(Tags::clean).transpose()?;
    super::put(&caller.node, Command::PutUser { name, password_hash, tags }).await
}

async fn delete(Administrator(caller): Administrator, Path(name): Path<String>) -> Answer {
    super::delete(&caller.node, Command::DeleteUser(name.clone()), ApiError::no_such("user", &name)).await
}
