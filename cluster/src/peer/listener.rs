//! Accepts connections from other nodes and answers their calls.

use std::io::ErrorKind;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout};

use super::calls::HANDSHAKE_TIMEOUT;
use super::handshake::{Role, shake};
use super::wire::{self, Call};
use super::{IncomingLink, PeerError, Peers, Request, Response};
use crate::{Cluster, Stream};

const MAX_UNPROVEN_CONNECTIONS: usize = 256;
const WARNING_INTERVAL: Duration = Duration::from_secs(1);
/// Ends connections whose other end vanished without closing them.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Listener {
    pub peers: Arc<Peers>,
    /// Unset while Raft must not hear from this node.
    pub cluster: OnceLock<Cluster>,
    pub links: mpsc::Sender<IncomingLink>,
}

impl Listener {
    pub async fn run(self: Arc<Self>, socket: TcpListener) {
        let unproven = Arc::new(Semaphore::new(MAX_UNPROVEN_CONNECTIONS));
        let next_warning = Arc::new(Mutex::new(Instant::now()));
        while let Ok(permit) = unproven.clone().acquire_owned().await {
            let Ok((stream, address)) = socket.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (listener, next_warning) = (self.clone(), next_warning.clone());
            tokio::spawn(async move {
                match listener.serve(stream, permit).await {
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
        socket: TcpStream,
        unproven: OwnedSemaphorePermit,
    ) -> Result<(), PeerError> {
        let tls = self.peers.tls.as_ref().map(|tls| &tls.acceptor);
        let mut stream = timeout(HANDSHAKE_TIMEOUT, Stream::accept(socket, tls)).await??;
        timeout(
            HANDSHAKE_TIMEOUT,
            shake(&mut stream, &self.peers.secret, Role::Listener),
        )
        .await??;
        drop(unproven);
        loop {
            let Call {
                from,
                to,
                identity,
                request,
            } = timeout(IDLE_TIMEOUT, wire::receive(&mut stream)).await??;
            let ours = self.peers.identity.get().copied();
            let cluster = self.cluster.get().filter(|_| identity == ours);
            let response = match (request, cluster) {
                _ if to != self.peers.node => Response::OtherNode(self.peers.node),
                (Request::Identify, _) => Response::Identity(ours, self.peers.learned()),
                (Request::Evict, None) if identity.is_none() => match self.cluster.get() {
                    Some(cluster) => cluster.answer(from, Request::Evict).await,
                    None => Response::Declined,
                },
                (_, None) => Response::Declined,
                (Request::OpenLink, Some(_)) => {
                    wire::send(&mut stream, &Response::Done).await?;
                    _ = self.links.send(IncomingLink { peer: from, stream }).await;
                    return Ok(());
                }
                (request, Some(cluster)) => cluster.answer(from, request).await,
            };
            wire::send(&mut stream, &response).await?;
        }
    }
}
