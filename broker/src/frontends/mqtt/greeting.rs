//! From CONNECT to CONNACK: logging in, and taking the session.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{Command, ConnectionId, DEFAULT_VHOST};
use postern_protocol::mqtt::topic::{MAX_CLIENT_ID_BYTES, session_queue};
use postern_protocol::mqtt::{Connect, Failure, Properties, Reason, Version};
use postern_protocol::{Message, MessageId};
use postern_queue::Operation;
use postern_store::SessionKey;

use super::errors::{failure, row_failure};
use super::resources::MqttResources;
use super::sessions::{Claim, Claimed, Farewell, MqttSessions, Stored, Tenure, Will, claim};
use super::subscriptions::Subscribing;
use super::terms::{RECEIVE_MAXIMUM, TOPIC_ALIAS_MAXIMUM, Terms, expiry_asked_by};
use crate::session::auth::{Access, Login};
use crate::session::{Client, SessionError, Sessions};

/// A CONNECT that is sound, and that no longer borrows from the input.
pub struct Greeting {
    resources: Arc<MqttResources>,
    terms: Terms,
    client_id: String,
    is_id_assigned: bool,
    is_clean_start: bool,
    asked_expiry: u32,
    user: Option<String>,
    password: Option<String>,
    will: Option<(Message, Duration)>,
}

pub struct Welcome {
    pub client: Client,
    pub claimed: Claimed,
    pub tenure: Tenure,
    pub connack: Vec<u8>,
}

impl Greeting {
    pub fn read(resources: Arc<MqttResources>, connect: &Connect<'_>) -> Result<Self, Failure> {
        let sessions = &resources.all.sessions;
        let new_id = || MessageId::from_random(sessions.random.draw());
        let is_id_assigned = connect.client_id.is_empty();
        if connect.properties.authentication_method.is_some() {
            return Err(Reason::BadAuthenticationMethod
                .because("log in with a user name and a password, or a token as the password"));
        } else if connect.client_id.len() > MAX_CLIENT_ID_BYTES
            || (is_id_assigned && !connect.is_clean_start && connect.version != Version::V5)
        {
            let rule = format!(
                "a client id must take at most {MAX_CLIENT_ID_BYTES} bytes, and may be empty only with a clean session"
            );
            return Err(Reason::ClientIdentifierNotValid.because(rule));
        }
        let will = connect.will.as_ref().map(|will| {
            let delay = Duration::from_secs(will.properties.will_delay.unwrap_or(0).into());
            will.to_message(new_id(), sessions.clock.now(), None)
                .map(|message| (message, delay))
        });
        Ok(Self {
            terms: Terms::of(connect),
            client_id: if is_id_assigned {
                new_id().to_string()
            } else {
                connect.client_id.to_owned()
            },
            is_id_assigned,
            is_clean_start: connect.is_clean_start,
            asked_expiry: expiry_asked_by(connect),
            user: connect.user.map(str::to_owned),
            password: connect
                .password
                .map(|bytes| String::from_utf8_lossy(bytes).into_owned()),
            will: will.transpose()?,
            resources,
        })
    }

    pub async fn answer(
        self,
        connection: ConnectionId,
        peer: SocketAddr,
    ) -> Result<Welcome, Failure> {
        let all = &self.resources.all;
        let entered = self.enter(connection, peer).await;
        let mut client = entered
            .inspect_err(|_| tracing::warn!(%peer, client_id = ?self.client_id, "refused a login"))
            .map_err(failure)?;
        let wanted = self.check(&mut client, connection).map_err(failure)?;
        let (Claimed { stored, is_resumed }, mut tenure) =
            claim(all.clone(), wanted).await.map_err(row_failure)?;
        // A client that is refused has no will.
        tenure.farewell = Some(Farewell {
            discards_will: true,
            expiry: None,
        });
        prepare_queue(all, &stored, is_resumed)
            .await
            .map_err(failure)?;
        let mut subscribing = Subscribing {
            all: all.clone(),
            client,
            stored,
        };
        subscribing.resume().await?;
        tenure.farewell = None;
        let Subscribing { client, stored, .. } = subscribing;
        let claimed = Claimed { stored, is_resumed };
        Ok(Welcome {
            client,
            connack: self.connack(&claimed),
            claimed,
            tenure,
        })
    }

    async fn enter(
        &self,
        connection: ConnectionId,
        peer: SocketAddr,
    ) -> Result<Client, SessionError> {
        let sessions = &self.resources.all.sessions;
        let (vhost, user) = vhost_and_user(sessions, self.user.as_deref().unwrap_or_default());
        let login = match &self.password {
            None if self.user.is_none() && sessions.authenticator.is_local_mode() => {
                Login::local_guest()
            }
            None => return Err(SessionError::BadCredentials),
            Some(password) => Client::log_in(sessions, peer, user, password).await?,
        };
        Client::connect(
            sessions.clone(),
            connection,
            login.with_client_id(&self.client_id),
            vhost,
        )
        .await
    }

    /// Before anything is taken from another client.
    fn check(&self, client: &mut Client, connection: ConnectionId) -> Result<Claim, SessionError> {
        if let Some((will, _)) = &self.will {
            client.check_message(will)?;
        }
        let (queue, name) = (session_queue(&self.client_id), client.vhost().to_owned());
        let catalog = self.resources.all.sessions.cluster.catalog();
        let found = catalog
            .vhosts()
            .get(&name)
            .map(|vhost| (vhost.id, vhost.queues.contains_key(&queue)));
        drop(catalog);
        let (vhost, has_queue) = found.ok_or(SessionError::Ended("the vhost has been deleted"))?;
        let mut accesses = [Access::Configure, Access::Read].into_iter();
        let refusal = accesses.find_map(|access| client.check(access, &queue).err());
        if has_queue && let Some(refusal) = refusal {
            return Err(refusal);
        }
        Ok(Claim {
            key: SessionKey {
                vhost,
                client_id: self.client_id.clone(),
            },
            vhost: name,
            user: client.user().to_owned(),
            refusal_of_others: refusal.map(Box::new),
            connection,
            is_clean_start: self.is_clean_start,
            expiry: self.resources.granted_expiry(self.asked_expiry),
            will: self
                .will
                .clone()
                .map(|(message, delay)| Will::new(message, delay)),
        })
    }

    fn connack(&self, claimed: &Claimed) -> Vec<u8> {
        let granted_expiry = claimed.stored.record.expiry.as_secs() as u32;
        let properties = Properties {
            session_expiry: Some(granted_expiry).filter(|granted| *granted != self.asked_expiry),
            assigned_client_id: self.is_id_assigned.then_some(&self.client_id),
            receive_maximum: Some(RECEIVE_MAXIMUM),
            topic_alias_maximum: Some(TOPIC_ALIAS_MAXIMUM),
            maximum_packet_size: Some(self.resources.max_packet_size() as u32),
            ..Properties::default()
        };
        let mut connack = Vec::new();
        self.terms
            .sender(&mut connack)
            .accept(claimed.is_resumed, &properties);
        connack
    }
}

/// As in RabbitMQ, a name may be `vhost:user`. One that is a user's as a whole is that user's.
fn vhost_and_user<'a>(sessions: &Sessions, name: &'a str) -> (&'a str, &'a str) {
    let is_a_user = sessions.cluster.catalog().users().contains_key(name);
    name.rsplit_once(':')
        .filter(|_| !is_a_user)
        .unwrap_or((DEFAULT_VHOST, name))
}

async fn prepare_queue(
    all: &MqttSessions,
    stored: &Stored,
    is_resumed: bool,
) -> Result<(), SessionError> {
    let received = Vec::from_iter(stored.handshakes.released.values().copied());
    match all.queue_of(stored) {
        Some(queue) if !is_resumed => {
            all.propose_all(vec![Command::DeleteQueue(queue.id)])
                .await?
        }
        // The last connection may have ended between the client's PUBREC and its own ack.
        Some(queue) if !received.is_empty() => {
            _ = all
                .sessions
                .queues
                .ask(queue.id, Operation::AckFromSql(received))
                .await
        }
        _ => {}
    }
    Ok(())
}
