//! Who is calling, and the topic that the path names.

use postern_catalog::{ConnectionId, DEFAULT_VHOST};
use postern_protocol::http::{Topic, TopicSettings};
use postern_protocol::lenient;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::admin::Auditor;
use crate::frontends::web::{ApiError, Credentials, Extract, Incoming, Operation, Path};
use crate::session::auth::Login;
use crate::session::{Client, Sessions};

pub struct Caller {
    pub client: Client,
    pub auditor: Auditor,
    /// Of a topic that is created by its first use.
    pub defaults: TopicSettings,
}

#[derive(Deserialize)]
struct NotOffered {
    token: Option<IgnoredAny>,
    filter_key: Option<IgnoredAny>,
}

impl Extract for Caller {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let asked: NotOffered = lenient::from_query(incoming.request.query_string())?;
        if asked.token.is_some() {
            return Err(ApiError::bad(
                "?token= is not offered, since URLs reach logs; send Authorization: Bearer",
            ));
        } else if asked.filter_key.is_some() {
            return Err(ApiError::bad(
                "filter_key is not offered; use a topic for each kind of message",
            ));
        }
        incoming.await_lease().await?;
        let sessions = incoming.part::<Sessions>()?;
        let auth = &sessions.authenticator;
        let peer = incoming.peer();
        let (login, secret) = match incoming.credentials() {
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

    fn describe(operation: &mut Operation<'_>) {
        let who = "an API key or a password, except in local mode";
        operation.needs_login(&["bearer", "basic"], who);
    }
}

impl Caller {
    /// Creates the topic if this is its first use.
    pub async fn use_topic(&mut self, topic: &Topic) -> Result<(), ApiError> {
        let options = topic.options(self.defaults);
        self.client.ensure_queue(topic, &options).await?;
        Ok(())
    }
}

pub struct InPath(pub Topic);

#[derive(Deserialize)]
struct Named {
    topic: String,
}

impl Extract for InPath {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let Path(Named { mut topic }) = Path::extract(incoming).await?;
        // A slash that is part of the name comes as %2F.
        if incoming.request.path().ends_with('/') {
            topic.pop();
        }
        let invalid = |rule| ApiError::BadRequest(format!("the topic {rule}"));
        topic.try_into().map(Self).map_err(invalid)
    }
}
