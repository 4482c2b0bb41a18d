//! Who is calling. A handler that takes one of these runs only for such a caller.

use std::ops::Deref;
use std::sync::Arc;

use postern_catalog::{ADMINISTRATOR_TAG, Command, ConnectionId, Outcome, Queue};
use postern_cluster::{Cluster, ProposeError};
use serde::Deserialize;

use super::answer::no_content;
use super::conditions::Preconditions;
use super::cookie::LoginSecrets;
use crate::admin::{Auditor, Entry};
use crate::frontends::web::{Answer, ApiError, Credentials, Extract, Incoming, Operation, Path};
use crate::session::auth::{Access, ContentRight, Login};
use crate::session::{Client, Sessions};

pub const UNKNOWN: ApiError =
    ApiError::Unauthorized("log in with a user name and password that this broker knows");

pub struct Caller {
    pub cluster: Cluster,
    pub sessions: Arc<Sessions>,
    pub login: Login,
    pub tags: Vec<String>,
    pub auditor: Auditor,
    pub preconditions: Preconditions,
}

impl Extract for Caller {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let secrets = incoming.part::<LoginSecrets>()?;
        let sessions = incoming.part::<Sessions>()?;
        incoming.await_lease().await?;
        let login = match incoming.credentials() {
            Some(Credentials::Bearer(token)) if secrets.operator.matches(&token) => {
                Some(Login::operator())
            }
            Some(Credentials::Bearer(token)) => {
                sessions
                    .authenticator
                    .log_in_with_token(incoming.peer(), &token)
                    .await
            }
            Some(Credentials::Basic { user, password }) => {
                let auth = &sessions.authenticator;
                auth.log_in_from(incoming.peer(), &user, &password).await?
            }
            None => secrets.resume(&sessions, incoming)?.map(|(login, _)| login),
        };
        let login = login.ok_or(UNKNOWN)?;
        let tags = login.tags(&sessions.cluster.catalog());
        let auditor = incoming.auditor(&login)?;
        Ok(Self {
            cluster: sessions.cluster.clone(),
            sessions,
            login,
            tags,
            auditor,
            preconditions: Preconditions::of(incoming),
        })
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.needs_login(&["basic"], "any user");
    }
}

/// The administrator tag stands for any other.
macro_rules! tagged {
    ($($name:ident: $tag:literal $(or $also:literal)*;)*) => {$(
        pub struct $name(pub Caller);

        impl Deref for $name {
            type Target = Caller;

            fn deref(&self) -> &Caller {
                &self.0
            }
        }

        impl Extract for $name {
            async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
                let caller = Caller::extract(incoming).await?;
                let is_allowed = [$tag, $($also),*].into_iter().any(|tag| caller.has_tag(tag));
                is_allowed.then_some(Self(caller)).ok_or(ApiError::Forbidden(concat!("this needs a user with the ", $tag, " tag").into()))
            }

            fn describe(operation: &mut Operation<'_>) {
                operation.needs_login(&["basic"], concat!("the ", $tag, " tag"));
            }
        }
    )*};
}

tagged! {
    Manager: "management" or "policymaker" or "monitoring";
    Policymaker: "policymaker";
    Monitor: "monitoring";
    Administrator: "administrator";
}

/// For a list that is served both with and without a vhost in its path.
#[derive(Deserialize)]
pub struct InVhost {
    pub vhost: Option<String>,
}

#[derive(Deserialize)]
pub struct Named {
    pub vhost: String,
    pub name: String,
}

impl Extract for InVhost {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        Ok(Path::extract(incoming).await?.0)
    }
}

impl Extract for Named {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        Ok(Path::extract(incoming).await?.0)
    }
}

impl Caller {
    pub fn has_tag(&self, wanted: &str) -> bool {
        let suffices = |tag: &String| tag == wanted || tag == ADMINISTRATOR_TAG;
        self.tags.iter().any(suffices)
    }

    pub fn is_administrator(&self) -> bool {
        self.has_tag(ADMINISTRATOR_TAG)
    }

    /// It has this user's permissions, whatever the tags.
    pub fn client(&self, vhost: &str) -> Result<Client, ApiError> {
        self.check_sees(vhost)?;
        let connection = ConnectionId::none_at(self.cluster.node());
        let client = Client::enter(self.sessions.clone(), connection, self.login.clone(), vhost);
        Ok(client?)
    }

    pub fn check_sees(&self, vhost: &str) -> Result<(), ApiError> {
        let user = &self.login.name;
        if !self.cluster.catalog().vhosts().contains_key(vhost) {
            Err(ApiError::no_such("vhost", vhost))
        } else if self.has_tag("monitoring")
            || self
                .sessions
                .authenticator
                .rights(&self.login, vhost)
                .is_some()
        {
            Ok(())
        } else {
            Err(ApiError::Forbidden(format!(
                "user {user:?} has no access to vhost {vhost:?}"
            )))
        }
    }

    pub fn check_user(&self, name: &str) -> Result<(), ApiError> {
        let is_there = self.cluster.catalog().users().contains_key(name);
        is_there
            .then_some(())
            .ok_or_else(|| ApiError::no_such("user", name))
    }

    /// The one that is asked for, or else all that this user may see.
    pub fn vhosts(&self, InVhost { vhost }: InVhost) -> Result<Vec<String>, ApiError> {
        if let Some(vhost) = vhost {
            return self.check_sees(&vhost).map(|()| vec![vhost]);
        }
        let mut all: Vec<_> = self.cluster.catalog().vhosts().keys().cloned().collect();
        all.retain(|vhost| self.check_sees(vhost).is_ok());
        Ok(all)
    }

    pub fn queue(&self, Named { vhost, name }: &Named) -> Result<Arc<Queue>, ApiError> {
        self.check_sees(vhost)?;
        match self.cluster.catalog().queue_named(vhost, name) {
            Some(placed) => Ok(placed.queue.clone()),
            None => Err(ApiError::no_such("queue", name)),
        }
    }

    pub fn may(&self, access: Access, vhost: &str, name: &str) -> bool {
        self.client(vhost)
            .is_ok_and(|mut client| client.check(access, name).is_ok())
    }

    pub fn content_right(&self, queue: &Queue) -> Option<ContentRight> {
        self.login.content_right(&self.cluster.catalog(), queue)
    }

    /// Returns the best right that it has, which may be more than is needed.
    pub fn check_content_right(
        &self,
        needed: ContentRight,
        queue: &Queue,
    ) -> Result<ContentRight, ApiError> {
        self.content_right(queue)
            .filter(|right| *right >= needed)
            .ok_or_else(|| {
                let right = match needed {
                    ContentRight::Browse => "messages.browse or messages.read",
                    other => other.name(),
                };
                let (user, name) = (&self.login.name, &queue.name);
                ApiError::Forbidden(format!(
                    "user {user:?} lacks the right {right} on queue {name:?}"
                ))
            })
    }

    /// Whoever can reach the node's machine, or has a token, is an administrator without any user.
    pub fn must_keep_administrator(&self) -> bool {
        self.login.user_id().is_some()
    }

    /// It is tried on a copy of the catalog first, so that what would change nothing is not recorded.
    pub async fn change(&self, entry: Entry<'_>, command: Command) -> Result<Outcome, ApiError> {
        let mut copy = self.cluster.catalog().clone();
        let command = match command {
            Command::PutUser { .. } | Command::DeleteUser(_) if self.must_keep_administrator() => {
                Command::KeepingAdministrator(command.into())
            }
            other => other,
        };
        let command = self.preconditions.bind(&copy, command)?;
        match copy.apply(command.clone()).0 {
            Ok(Outcome::Unchanged) => return Ok(Outcome::Unchanged),
            Ok(Outcome::Existed(_)) => {}
            Ok(Outcome::Created(_) | Outcome::Changed) => self.auditor.record(entry).await?,
            Err(refusal) => {
                self.auditor.record(entry).await?;
                return Err(ProposeError::from(refusal).into());
            }
        }
        Ok(self.cluster.propose(command).await?)
    }

    pub async fn change_access(&self, command: Command) -> Result<Outcome, ApiError> {
        let entry = Entry::of_access_change(&command).unwrap_or_default();
        self.change(entry, command.clone()).await
    }

    /// `kind` names what is removed.
    pub async fn remove(&self, kind: &str, entry: Entry<'_>, command: Command) -> Answer {
        let object = entry.object;
        match self.change(entry, command).await? {
            Outcome::Unchanged => Err(ApiError::no_such(kind, object)),
            _ => no_content(),
        }
    }
}
