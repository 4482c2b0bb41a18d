//! Who is calling. A handler that takes one of these runs only for such a caller.

use std::sync::Arc;

use actix_web::web;
use postern_cluster::catalog::ADMINISTRATOR_TAG;

use super::Management;
use crate::auth::Login;
use crate::node::Node;
use crate::web::{ApiError, Credentials, Extract, Incoming, Operation};

const UNKNOWN: ApiError =
    ApiError::Unauthorized("log in with a user name and password that this broker knows");

pub struct Caller {
    pub node: Arc<Node>,
    pub login: Login,
    pub tags: Vec<String>,
}

pub struct Administrator(pub Caller);

impl Extract for Caller {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let management = incoming.request.app_data::<web::Data<Management>>().ok_or(UNKNOWN)?;
        let (node, credentials) = (incoming.node.clone(), incoming.credentials().ok_or(UNKNOWN)?);
        incoming.await_lease().await?;
        let login = match credentials {
            Credentials::Bearer(token) => management.operator.matches(&token).then(Login::operator),
            Credentials::Basic { user, password } => node.authenticator.log_in(&user, &password).await,
        };
        let login = login.ok_or(UNKNOWN)?;
        let tags = login.tags(&node.cluster.catalog());
        Ok(Self { node, login, tags })
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.needs_login(&["basic"], "any user");
    }
}

impl Extract for Administrator {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let caller = Caller::extract(incoming).await?;
        match caller.tags.iter().any(|tag| tag == ADMINISTRATOR_TAG) {
            true => Ok(Self(caller)),
            false => Err(ApiError::Forbidden("this needs a user with the administrator tag".into())),
        }
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.needs_login(&["basic"], "the administrator tag");
    }
}
