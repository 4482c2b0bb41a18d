//! Accepts clients, and starts an actor for each.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use actix::Context;
use actix::dev::channel::channel;
use postern_cluster::Stream;
use prometheus::IntGauge;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Protocol;
use super::actor::Connection;
use super::registry::{Registration, ToConnection};
use crate::server::node::Node;

/// An accept fails when the process has no descriptor left, and would fail again at once.
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAILBOX_CAPACITY: usize = 4;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

pub async fn accept_clients<P: Protocol>(
    node: &Arc<Node>,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
) {
    let gauge = node.metrics.connections.with_label_values(&[P::NAME]);
    loop {
        let accepted = listener.accept().await;
        if let Err(error) = accepted
            .and_then(|(stream, peer)| start::<P>(node, stream, peer, tls.clone(), gauge.clone()))
        {
            tracing::warn!(%error, protocol = P::NAME, "cannot accept a client");
            sleep(ACCEPT_RETRY_PAUSE).await;
        }
    }
}

fn start<P: Protocol>(
    node: &Arc<Node>,
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
    gauge: IntGauge,
) -> io::Result<()> {
    notice_if_vanished(&stream, node.settings.write_timeout)?;
    let stream = stream.into_std()?;
    // The address exists before the actor does, so that a shutdown misses no connection.
    let (sender, mailbox) = channel::<Connection<P>>(MAILBOX_CAPACITY);
    let address = actix::Addr::new(sender);
    if let Some(obstacle) = node.obstacle_to_connecting() {
        address.do_send(ToConnection::Close(obstacle.into()));
    }
    let (registration, owner) = (
        Registration::new(node.clone(), address.recipient(), gauge),
        node.clone(),
    );
    node.arbiters.next().spawn(async move {
        let opening = async {
            timeout(
                owner.settings.login_timeout,
                Stream::accept(TcpStream::from_std(stream)?, tls.as_ref()),
            )
            .await?
        };
        match opening.await {
            Ok(stream) => {
                _ = Context::with_receiver(mailbox).run(Connection::<P>::new(
                    owner,
                    stream,
                    peer,
                    registration,
                ))
            }
            // A load balancer's check only connects.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            Err(error) => {
                tracing::warn!(%peer, %error, protocol = P::NAME, "cannot set up TLS with a client")
            }
        }
    });
    Ok(())
}

/// A client whose machine is gone would otherwise hold its queues, and fail their messages, for hours.
pub fn notice_if_vanished(stream: &impl AsFd, write_timeout: Duration) -> io::Result<()> {
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_keepintvl(stream, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_keepcnt(stream, KEEPALIVE_PROBES)?;
    limit_unacknowledged_time(
        stream,
        (2 * write_timeout).max(KEEPALIVE_INTERVAL * (KEEPALIVE_PROBES + 1)),
    )
}

/// Keepalive rests while sent data awaits its acknowledgement.
#[cfg(target_os = "linux")]
fn limit_unacknowledged_time(stream: &impl AsFd, limit: Duration) -> io::Result<()> {
    Ok(sockopt::set_tcp_user_timeout(
        stream,
        limit.as_millis().min(i32::MAX as u128) as u32,
    )?)
}

#[cfg(not(target_os = "linux"))]
fn limit_unacknowledged_time(_: &impl AsFd, _: Duration) -> io::Result<()> {
    Ok(())
}
