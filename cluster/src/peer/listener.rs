//! Accepts connections from other nodes and answers their calls.

use std::io::ErrorKind;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use postern_catalog::NodeId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use super::calls::Peers;
use super::error::PeerError;
use super::handshake::{HANDSHAKE_TIMEOUT, Role, handshake};
use super::link::IncomingLink;
use super::transport::{Accepted, Incoming};
use super::wire::{self, Call, Request, Response};

const MAX_UNPROVEN_CONNECTIONS: usize = 256;
const WARNING_INTERVAL: Duration = Duration::from_secs(1);
/// Ends connections whose other end vanished without closing them.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

type Answer = Box<dyn Fn(NodeId, Request) -> BoxFuture<'static, Response> + Send + Sync>;

pub struct Listener {
    peers: Arc<Peers>,
    secret: String,
    links: mpsc::Sender<IncomingLink>,
    /// Unset while Raft must not hear from this node.
    answer: OnceLock<Answer>,
}

impl Listener {
    pub fn new(peers: Arc<Peers>, secret: String, links: mpsc::Sender<IncomingLink>) -> Arc<Self> {
        Arc::new(Self {
            peers,
            secret,
            links,
            answer: OnceLock::new(),
        })
    }

    /// Until this is called, the node only says who it is.
    pub fn answer_with(&self, answer: Answer) {
        _ = self.answer.set(answer);
    }

    pub async fn run(self: Arc<Self>, incoming: Incoming) {
        let mut incoming = incoming.fuse();
        let unproven = Arc::new(Semaphore::new(MAX_UNPROVEN_CONNECTIONS));
        let next_warning = Arc::new(Mutex::new(Instant::now()));
        while let Ok(permit) = unproven.clone().acquire_owned().await {
            let Some(Ok(accepted)) = incoming.next().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let listener = self.clone();
            let next_warning = next_warning.clone();
            spawn_local(async move {
                let address = accepted.from;
                match listener.serve(accepted, permit).await {
                    // Invalid data is how TLS fails.
                    Err(PeerError::Io(error)) if error.kind() != ErrorKind::InvalidData => {}
                    Ok(()) | Err(PeerError::Silent) => {}
                    Err(_) if Instant::now() < *next_warning.lock() => {}
                    Err(error) => {
                        *next_warning.lock() = Instant::now() + WARNING_INTERVAL;
                        tracing::warn!(%address, %error, "refused a connection to peer_addr");
                    }
                }
            });
        }
    }

    async fn serve(
        &self,
        accepted: Accepted,
        unproven: OwnedSemaphorePermit,
    ) -> Result<(), PeerError> {
        let mut stream = timeout(HANDSHAKE_TIMEOUT, accepted.opening).await??;
        let release = self.peers.release();
        let proving = handshake(&mut stream, &self.secret, release, Role::Listener);
        let encoding = timeout(HANDSHAKE_TIMEOUT, proving).await??;
        drop(unproven);
        loop {
            let call: Call = timeout(IDLE_TIMEOUT, wire::receive(&mut stream)).await??;
            let peer = call.from;
            let ours = self.peers.identity();
            let response = match (call.request, self.answer.get()) {
                _ if call.to != self.peers.node() => Response::OtherNode(self.peers.node()),
                (Request::Identify, _) => Response::Identity(ours, self.peers.learned()),
                (_, None) => Response::Declined,
                // A node without a log belongs to no cluster yet.
                (Request::Evict, Some(answer)) if call.identity.is_none() => {
                    answer(peer, Request::Evict).await
                }
                _ if call.identity != ours => Response::Declined,
                (Request::OpenLink, _) => {
                    wire::send(&mut stream, release, &Response::Done).await?;
                    _ = self
                        .links
                        .send(IncomingLink {
                            peer,
                            encoding,
                            stream,
                        })
                        .await;
                    return Ok(());
                }
                (request, Some(answer)) => answer(peer, request).await,
            };
            wire::send(&mut stream, release, &response).await?;
        }
    }
}
