//! Calls to other nodes. Each has a connection to itself, so a slow one never delays a heartbeat.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use postern_catalog::{Identity, NodeId, Release};
use tokio::sync::watch;
use tokio::time::timeout;

use super::error::PeerError;
use super::handshake::{HANDSHAKE_TIMEOUT, Role, handshake};
use super::link::Link;
use super::throttle::WarningThrottle;
use super::transport::{PeerStream, Transport};
use super::wire::{self, Call, FrameEncoding, Request, Response};
use crate::waiting::PROPOSAL_TIMEOUT;

const MAX_IDLE_CONNECTIONS: usize = 64;

pub struct Peers {
    node: NodeId,
    /// These addresses take precedence over the learned ones.
    configured: BTreeMap<NodeId, String>,
    learned: Mutex<BTreeMap<NodeId, String>>,
    secret: String,
    release: Release,
    transport: Arc<dyn Transport>,
    identity: OnceLock<Identity>,
    idle: Mutex<HashMap<NodeId, Vec<Box<dyn PeerStream>>>>,
    warnings: WarningThrottle,
    /// The nodes whose process seems to have ended. Each stays here until it is reached again.
    dead: watch::Sender<BTreeSet<NodeId>>,
}

impl Peers {
    pub fn new(
        node: NodeId,
        configured: BTreeMap<NodeId, String>,
        secret: String,
        release: Release,
        transport: Arc<dyn Transport>,
    ) -> Self {
        Self {
            node,
            configured,
            learned: Mutex::default(),
            secret,
            release,
            transport,
            identity: OnceLock::new(),
            idle: Mutex::default(),
            warnings: WarningThrottle::default(),
            dead: watch::Sender::default(),
        }
    }

    pub fn node(&self) -> NodeId {
        self.node
    }

    pub fn release(&self) -> &Release {
        &self.release
    }

    /// `None` until this node has a data directory that belongs to a cluster.
    pub fn identity(&self) -> Option<Identity> {
        self.identity.get().copied()
    }

    pub fn set_identity(&self, identity: Identity) {
        _ = self.identity.set(identity);
    }

    pub fn learn(&self, addresses: impl IntoIterator<Item = (NodeId, String)>) {
        self.learned.lock().extend(addresses);
    }

    pub fn learned(&self) -> BTreeMap<NodeId, String> {
        self.learned.lock().clone()
    }

    /// Not all of them need still be members.
    pub fn others(&self) -> impl Iterator<Item = NodeId> {
        let mut all: BTreeSet<_> = self.learned.lock().keys().copied().collect();
        all.extend(self.configured.keys());
        all.into_iter().filter(|id| *id != self.node)
    }

    pub fn is_dead(&self, node: NodeId) -> bool {
        self.dead.borrow().contains(&node)
    }

    /// Changes whenever [`Self::is_dead`] does.
    pub fn deaths(&self) -> watch::Receiver<BTreeSet<NodeId>> {
        self.dead.subscribe()
    }

    pub(super) fn note_dead(&self, node: NodeId) {
        self.idle.lock().remove(&node);
        self.dead.send_if_modified(|dead| dead.insert(node));
    }

    /// Has no deadline of its own. Dropping the future closes its connection.
    pub async fn call(&self, target: NodeId, request: Request) -> Result<Response, PeerError> {
        let answer = self.call_quietly(target, request).await;
        match &answer {
            Ok(_) => self.warnings.forget(target),
            Err(error) if self.warnings.is_due(target) => {
                tracing::warn!(node = target, address = self.address_of(target), %error, "cannot reach a node")
            }
            Err(_) => {}
        }
        answer
    }

    /// A call in which a failure counts as a refusal.
    pub async fn ask(&self, target: NodeId, request: Request) -> Response {
        let answer = self.call(target, request).await;
        answer.unwrap_or(Response::Declined)
    }

    /// The second call is for a kept connection that had died.
    pub async fn probe(&self, target: NodeId) -> Result<(), PeerError> {
        let identify = || self.call(target, Request::Identify);
        if identify().await.is_err() {
            identify().await?;
        }
        Ok(())
    }

    async fn call_quietly(&self, target: NodeId, request: Request) -> Result<Response, PeerError> {
        let idle = self.idle.lock().get_mut(&target).and_then(Vec::pop);
        let mut stream = match idle {
            Some(stream) => stream,
            None => self.dial(target).await?.0,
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
        let (mut stream, encoding) = self.dial(target).await?;
        let opening = self.exchange(&mut stream, target, Request::OpenLink);
        match timeout(HANDSHAKE_TIMEOUT, opening).await?? {
            Response::Done => Ok(Link { stream, encoding }),
            _ => Err(PeerError::Declined),
        }
    }

    async fn exchange(
        &self,
        stream: &mut Box<dyn PeerStream>,
        to: NodeId,
        request: Request,
    ) -> Result<Response, PeerError> {
        let call = Call {
            from: self.node,
            to,
            identity: self.identity(),
            request,
        };
        wire::send(stream, &self.release, &call).await?;
        match wire::receive(stream).await? {
            Response::OtherNode(other) => Err(PeerError::OtherNode(other)),
            response => Ok(response),
        }
    }

    fn address_of(&self, target: NodeId) -> Option<String> {
        let configured = self.configured.get(&target).cloned();
        configured.or_else(|| self.learned.lock().get(&target).cloned())
    }

    pub(super) async fn dial(
        &self,
        target: NodeId,
    ) -> Result<(Box<dyn PeerStream>, FrameEncoding), PeerError> {
        let address = self.address_of(target).ok_or(PeerError::Unlisted)?;
        let connect = async {
            let mut stream = self.transport.connect(address).await?;
            let encoding =
                handshake(&mut stream, &self.secret, &self.release, Role::Dialer).await?;
            self.dead.send_if_modified(|dead| dead.remove(&target));
            Ok((stream, encoding))
        };
        timeout(HANDSHAKE_TIMEOUT, connect).await?
    }
}

/// Makes the calls at once, and returns the first answer that is no refusal.
pub async fn first_answer(calls: impl Iterator<Item = impl Future<Output = Response>>) -> Response {
    let calls: FuturesUnordered<_> = calls.collect();
    let mut answers =
        calls.filter(|response| std::future::ready(!matches!(response, Response::Declined)));
    let first = timeout(PROPOSAL_TIMEOUT, answers.next()).await;
    first.ok().flatten().unwrap_or(Response::Declined)
}
