//! CONNECT and AUTH, which come before any other command.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_catalog::ConnectionId;
use postern_cluster::Cluster;
use postern_protocol::native::{
    Answer, Code, Command, Connect, Failure, FrameLimit, Request, Verb,
};

use super::answers::{Responder, encoded_response, failure};
use crate::session::{Client, Sessions};

pub struct Greeting {
    sessions: Arc<Sessions>,
    id: ConnectionId,
    peer: SocketAddr,
    /// What the client asked for in CONNECT.
    pub settings: Option<Connect>,
    /// Yields the response, and the client if it got in. Later commands wait for it.
    pub login: Option<LocalBoxFuture<'static, (Vec<u8>, Option<Client>)>>,
}

impl Greeting {
    pub fn new(sessions: Arc<Sessions>, id: ConnectionId, peer: SocketAddr) -> Self {
        Self {
            sessions,
            id,
            peer,
            settings: None,
            login: None,
        }
    }

    pub fn frames(&self) -> FrameLimit {
        let settings = self.settings.as_ref();
        settings.map(|asked| asked.frames).unwrap_or_default()
    }

    pub fn take(
        &mut self,
        verb: Verb,
        request: &Request<'_>,
        responder: &mut Responder<'_>,
    ) -> Result<(), Failure> {
        if verb == Verb::Auth && self.settings.is_none() {
            return Err(Code::ConnectRequired.because("send CONNECT before AUTH"));
        }
        match (request.command()?, &self.settings) {
            (Command::Connect(asked), Some(settings))
                if asked.client_name != settings.client_name =>
            {
                return Err(Code::AlreadyConnected
                    .because("this connection already has another clientName"));
            }
            (Command::Connect(asked), _) => {
                let connected = Answer::Connected {
                    connection: self.id.number,
                    settings: self.settings.get_or_insert(asked),
                };
                responder.respond(&request.id, Ok(connected));
            }
            (Command::Auth { username, password }, Some(settings)) => {
                let login =
                    self.log_in(settings.clone(), request.id.to_string(), username, password);
                self.login = Some(login.boxed_local());
            }
            _ => {}
        }
        Ok(())
    }

    fn log_in(
        &self,
        settings: Connect,
        request_id: String,
        user: String,
        password: String,
    ) -> impl Future<Output = (Vec<u8>, Option<Client>)> + use<> {
        let sessions = self.sessions.clone();
        let Self { id, peer, .. } = *self;
        async move {
            let connecting = async {
                let login = Client::log_in(&sessions, peer, &user, &password).await?;
                Client::connect(sessions.clone(), id, login, &settings.vhost).await
            };
            let client = connecting.await;
            let other_nodes = &other_nodes(&sessions.cluster);
            let answer = match &client {
                Ok(client) => Ok(Answer::Authenticated {
                    connection: id.number,
                    username: client.user(),
                    other_nodes,
                }),
                Err(error) => {
                    tracing::warn!(%peer, client = ?settings.client_name, vhost = ?settings.vhost, "refused a login");
                    Err(failure(Verb::Auth, error.clone()))
                }
            };
            let response = encoded_response(settings.frames.encoding, &request_id, answer);
            (response, client.ok())
        }
    }
}

fn other_nodes(cluster: &Cluster) -> Vec<String> {
    let catalog = cluster.catalog();
    let nodes = catalog.nodes().iter();
    let others = nodes.filter(|(id, _)| **id != cluster.node());
    others
        .filter_map(|(_, other)| other.native_address.clone())
        .collect()
}
