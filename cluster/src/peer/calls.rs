//! Calls to other nodes. Each has a connection to itself, so a slow one never delays a heartbeat.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::complaints::Complaints;
use super::handshake::{Role, shake};
use super::wire::{self, Call};
use super::{Link, PeerError, Request, Response};
use crate::{Identity, NodeId, Stream};

pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_IDLE_CONNECTIONS: usize = 64;

#[derive(Clone)]
pub struct PeerTls {
    pub acceptor: TlsAcceptor,
    pub connector: TlsConnector,
}

pub struct Peers {
    pub node: NodeId,
    /// These count over what is learned.
    configured: BTreeMap<NodeId, String>,
    learned: Mutex<BTreeMap<NodeId, String>>,
    pub secret: String,
    pub tls: Option<PeerTls>,
    /// Set as soon as this node has a data directory that belongs to a cluster.
    pub identity: OnceLock<Identity>,
    idle: Mutex<HashMap<NodeId, Vec<Stream>>>,
    complaints: Complaints,
}

impl Peers {
    pub fn new(
        node: NodeId,
        configured: BTreeMap<NodeId, String>,
        secret: String,
        tls: Option<PeerTls>,
    ) -> Self {
        let (learned, identity, idle, complaints) = Default::default();
        Self {
            node,
            configured,
            learned,
            secret,
            tls,
            identity,
            idle,
            complaints,
        }
    }

    pub fn learn(&self, addresses: impl IntoIterator<Item = (NodeId, String)>) {
        self.learned.lock().extend(addresses);
    }

    pub fn learned(&self) -> BTreeMap<NodeId, String> {
        self.learned.lock().clone()
    }

    /// Not all of them need still be members.
    pub fn others(&self) -> impl Iterator<Item = NodeId> {
        let all: BTreeSet<_> = self
            .learned
            .lock()
            .keys()
            .chain(self.configured.keys())
            .copied()
            .collect();
        all.into_iter().filter(|id| *id != self.node)
    }

    /// Has no deadline of its own. Dropping the future closes its connection.
    pub async fn call(&self, target: NodeId, request: Request) -> Result<Response, PeerError> {
        let answer = self.call_quietly(target, request).await;
        match &answer {
            Ok(_) => self.complaints.forget(target),
            Err(error) if self.complaints.is_due(target) => {
                tracing::warn!(node = target, address = self.address_of(target), %error, "cannot reach a node")
            }
            Err(_) => {}
        }
        answer
    }

    /// The second call is for a kept connection that had died.
    pub async fn probe(&self, target: NodeId) -> Result<(), PeerError> {
        let identify = || self.call(target, Request::Identify);
        if identify().await.is_err() {
            identify().await.map(drop)
        } else {
            Ok(())
        }
    }

    async fn call_quietly(&self, target: NodeId, request: Request) -> Result<Response, PeerError> {
        let idle = self.idle.lock().get_mut(&target).and_then(Vec::pop);
        let mut stream = match idle {
            Some(stream) => stream,
            None => self.dial(target).await?,
        };
        let answer = self.exchange(&mut stream, target, request).await;
        let mut idle = self.idle.lock();
        let idle = idle.entry(target).or_default();
        match answer {
            // Whatever broke this connection has most likely broken the others.
            Err(_) => idle.clear(),
            Ok(_) if idle.len() < MAX_IDLE_CONNECTIONS => idle.push(stream),
            Ok(_) => {}
        }
        answer
    }

    pub async fn open_link(&self, target: NodeId) -> Result<Link, PeerError> {
        let mut stream = self.dial(target).await?;
        match timeout(
            HANDSHAKE_TIMEOUT,
            self.exchange(&mut stream, target, Request::OpenLink),
        )
        .await??
        {
            Response::Done => Ok(Link::new(stream)),
            _ => Err(PeerError::Declined),
        }
    }

    async fn exchange(
        &self,
        stream: &mut Stream,
        to: NodeId,
        request: Request,
    ) -> Result<Response, PeerError> {
        wire::send(
            stream,
            &Call {
                from: self.node,
                to,
                identity: self.identity.get().copied(),
                request,
            },
        )
        .await?;
        match wire::receive(stream).await? {
            Response::OtherNode(other) => Err(PeerError::OtherNode(other)),
            response => Ok(response),
        }
    }

    fn address_of(&self, target: NodeId) -> Option<String> {
        self.configured
            .get(&target)
            .cloned()
            .or_else(|| self.learned.lock().get(&target).cloned())
    }

    async fn dial(&self, target: NodeId) -> Result<Stream, PeerError> {
        let address = self.address_of(target).ok_or(PeerError::Unlisted)?;
        let connect = async {
            let mut stream =
                Stream::connect(&address, self.tls.as_ref().map(|tls| &tls.connector)).await?;
            shake(&mut stream, &self.secret, Role::Dialer).await?;
            Ok(stream)
        };
        timeout(HANDSHAKE_TIMEOUT, connect).await?
    }
}
