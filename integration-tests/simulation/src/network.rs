//! The network between the hosts, and its partitions.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use futures_util::stream::{self, StreamExt};
use parking_lot::Mutex;
use postern_cluster::{Accepted, Incoming, PeerStream, Transport};
use tokio::sync::{Notify, mpsc};

use crate::chance::Chance;
use crate::socket::{CLIENTS, Connection, Host, Socket};

/// `None` stands for every other node. No cut parts a client from its node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// What one sends to the other is held, until the cut is mended.
    OneWay {
        from: Option<Host>,
        to: Option<Host>,
    },
    /// The connections that others open to it are held.
    Uncallable(Host),
    /// A firewall resets its connections and refuses new ones, so that it seems to have died.
    Rejecting(Host),
}

impl Cut {
    fn holds(self, hosts: [Host; 2], side: usize) -> bool {
        let fits = |wanted: Option<Host>, host| wanted.is_none_or(|wanted| wanted == host);
        match self {
            _ if hosts.contains(&CLIENTS) => false,
            Self::OneWay { from, to } => fits(from, hosts[side]) && fits(to, hosts[1 - side]),
            Self::Uncallable(host) => hosts[1] == host,
            Self::Rejecting(_) => false,
        }
    }
}

pub struct Network {
    chance: Chance,
    state: Mutex<State>,
    mended: Notify,
}

#[derive(Default)]
struct State {
    listeners: BTreeMap<Host, mpsc::UnboundedSender<Socket>>,
    connections: Vec<Weak<Connection>>,
    cuts: Vec<Cut>,
}

impl State {
    fn holds(&self, hosts: [Host; 2], side: usize) -> bool {
        self.cuts.iter().any(|cut| cut.holds(hosts, side))
    }

    fn apply_cuts(&self) {
        for connection in self.connections.iter().filter_map(Weak::upgrade) {
            for side in [0, 1] {
                connection.hold(side, self.holds(connection.hosts, side));
            }
        }
    }
}

/// Only a key: nothing binds it.
pub fn address_of(node: Host) -> SocketAddr {
    ([127, 0, 0, 1], node as u16).into()
}

impl Network {
    pub fn new(chance: &Chance) -> Arc<Self> {
        Arc::new(Self {
            chance: chance.clone(),
            state: Mutex::default(),
            mended: Notify::new(),
        })
    }

    pub fn open(&self, hosts: [Host; 2]) -> [Socket; 2] {
        let (connection, sockets) = Connection::open(hosts, &self.chance);
        let connections = &mut self.state.lock().connections;
        connections.retain(|each| each.strong_count() > 0);
        connections.push(Arc::downgrade(&connection));
        sockets
    }

    pub fn cut(&self, cut: Cut) {
        if let Cut::Rejecting(node) = cut {
            self.reset_peers_of(node);
        }
        let mut state = self.state.lock();
        state.cuts.push(cut);
        state.apply_cuts();
    }

    pub fn mend(&self, cut: Cut) {
        let mut state = self.state.lock();
        let place = state.cuts.iter().position(|each| *each == cut);
        state
            .cuts
            .remove(place.expect("only a cut that was made is mended"));
        state.apply_cuts();
        self.mended.notify_waiters();
    }

    /// Both ends of each of the node's connections to other nodes.
    pub fn reset_peers_of(&self, node: Host) {
        for connection in self.connections_of(node) {
            if !connection.hosts.contains(&CLIENTS) {
                [0, 1].into_iter().for_each(|side| connection.abort(side));
            }
        }
    }

    /// What a host's kernel does when the process ends.
    pub fn close_all_of(&self, node: Host) {
        for connection in self.connections_of(node) {
            connection.abort(usize::from(connection.hosts[1] == node));
        }
        self.state.lock().listeners.remove(&node);
    }

    fn connections_of(&self, node: Host) -> Vec<Arc<Connection>> {
        let state = self.state.lock();
        let open = state.connections.iter().filter_map(Weak::upgrade);
        open.filter(|each| each.hosts.contains(&node)).collect()
    }

    async fn dial(&self, hosts: [Host; 2]) -> io::Result<Socket> {
        self.chance.lag().await;
        let is_held = || {
            [0, 1]
                .into_iter()
                .any(|side| self.state.lock().holds(hosts, side))
        };
        while is_held() {
            self.mended.notified().await;
        }
        let listener = {
            let state = self.state.lock();
            let is_rejected = hosts
                .iter()
                .any(|host| state.cuts.contains(&Cut::Rejecting(*host)));
            state
                .listeners
                .get(&hosts[1])
                .filter(|_| !is_rejected)
                .cloned()
        };
        let listener = listener.ok_or(ErrorKind::ConnectionRefused)?;
        let [near, far] = self.open(hosts);
        _ = listener.send(far);
        Ok(near)
    }
}

/// The network as one node has it.
pub struct Interface(pub Arc<Network>, pub Host);

impl Transport for Interface {
    fn connect(&self, address: String) -> BoxFuture<'_, io::Result<Box<dyn PeerStream>>> {
        Box::pin(async move {
            let address: SocketAddr = address.parse().map_err(io::Error::other)?;
            Ok(Box::new(self.0.dial([self.1, address.port().into()]).await?) as _)
        })
    }

    fn listen(&self, from: SocketAddr) -> BoxFuture<'_, io::Result<Incoming>> {
        let (sender, mut sockets) = mpsc::unbounded_channel();
        self.0.state.lock().listeners.insert(self.1, sender);
        let accept = move |socket| {
            Ok(Accepted {
                from,
                opening: Box::pin(async { Ok(Box::new(socket) as _) }),
            })
        };
        let incoming = stream::poll_fn(move |context| sockets.poll_recv(context));
        Box::pin(async move { Ok(incoming.map(accept).boxed()) })
    }
}
