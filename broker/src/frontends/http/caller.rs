//! Who is calling, and the topic that the path names.

use postern_catalog::{ConnectionId, DEFAULT_VHOST};
use postern_protocol::http::{Topic, TopicSettings};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::admin::Auditor;
use crate::frontends::web::{ApiError, Credentials, Extract, Incoming, Operation, Path, Query};
use crate::session::auth::Login;
use crate::session::{Client, Sessions};

#[derive(Clone)]
pub struct Caller {
    pub client: Client,
    pub auditor: Auditor,
    /// Of a topic that is created by its first use.
    pub defaults: TopicSettings,
}

/// A caller that may give its key in the URL, since a browser sends no `Authorization` with what it watches.
pub struct Watcher(pub Caller);

#[derive(Deserialize, JsonSchema)]
struct InUrl {
    /// An API key or a token, in place of the header Authorization.
    token: Option<String>,
}

impl Extract for Caller {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        if let Query(InUrl { token: Some(_) }) = Query::extract(incoming).await? {
            return Err(ApiError::bad(
                "?token= is not offered here, since URLs reach logs; send Authorization: Bearer",
            ));
        }
        Self::log_in(incoming.credentials(), incoming).await
    }

    fn describe(operation: &mut Operation<'_>) {
        let who = "an API key or a password, except in local mode";
        operation.needs_login(&["bearer", "basic"], who);
    }
}

impl Extract for Watcher {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let Query(InUrl { token }) = Query::extract(incoming).await?;
        let credentials = token.map(Credentials::Bearer).or(incoming.credentials());
        Caller::log_in(credentials, incoming).await.map(Self)
    }

    fn describe(operation: &mut Operation<'_>) {
        Caller::describe(operation);
        operation.add_query::<InUrl>();
    }
}

impl Caller {
    async fn log_in(
        credentials: Option<Credentials>,
        incoming: &mut Incoming,
    ) -> Result<Self, ApiError> {
        incoming.await_lease().await?;
        let sessions = incoming.part::<Sessions>()?;
        let auth = &sessions.authenticator;
        let peer = incoming.peer();
        let (login, secret) = match credentials {
            Some(Credentials::Bearer(key)) => (auth.log_in_with_key(peer, &key).await?, Some(key)),
            Some(Credentials::Basic { user, password }) => (
                auth.log_in_with_either(peer, &user, &password).await?,
                Some(password),
            ),
            None => (None, None),
        };
        let login = match (login, secret) {
            (None, Some(key)) if auth.is_local_mode() && Box::pin(auth.was_a_key(&key)).await? => {
                None
            }
            (login, _) => login.or_else(|| auth.is_local_mode().then(Login::local_guest)),
        };
        let login = login.ok_or(ApiError::Unauthorized(
            "log in with an API key, or a user name and password, that this broker knows",
        ))?;
        let defaults = *incoming.part::<TopicSettings>()?;
        let connection = ConnectionId::none_at(sessions.cluster.node());
        let mut auditor = incoming.auditor(&login)?;
        auditor.protocol = Some("HTTP messaging");
        Ok(Self {
            auditor,
            client: Client::enter(sessions, connection, login, DEFAULT_VHOST)?,
            defaults,
        })
    }

    /// Creates the topic if this is its first use.
    pub async fn use_topic(&mut self, topic: &Topic) -> Result<(), ApiError> {
        let options = topic.options(self.defaults);
        self.client.ensure_queue(topic, &options).await?;
        Ok(())
    }
}

pub struct InPath<T = Topic>(pub T);

#[derive(Deserialize)]
struct Named {
    topic: String,
}

impl<T: TryFrom<String, Error = &'static str> + 'static> Extract for InPath<T> {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let Path(Named { mut topic }) = Path::extract(incoming).await?;
        // A slash that is part of the name comes as %2F.
        if incoming.request.path().ends_with('/') {
            topic.pop();
        }
        named(topic).map(Self)
    }
}

/// A topic or a pattern.
pub fn named<T: TryFrom<String, Error = &'static str>>(topic: String) -> Result<T, ApiError> {
    let invalid = |rule| ApiError::BadRequest(format!("the topic {rule}"));
    topic.try_into().map_err(invalid)
}
