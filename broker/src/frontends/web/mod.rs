//! What HTTP messaging and the management API share: a table of routes, from which both the server and its
//! OpenAPI document are made.

mod columns;
mod credentials;
mod error;
mod extract;
mod gate;
mod openapi;
mod origins;
mod route;
mod site;
mod upload;

pub use credentials::Credentials;
pub use error::ApiError;
pub use extract::{Body, Extract, Incoming, Json, Path, Query, conclude, limit_up_to};
pub use gate::Gate;
pub use openapi::{Operation, schema_of};
pub use origins::refuse_other_sites;
pub use route::{Answer, PATIENCE, Route, ok, within};
pub use site::Site;
pub use upload::Upload;
