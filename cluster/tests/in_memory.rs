//! Runs three nodes on one thread, with a network and a database that exist only in memory.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use futures_util::stream::{self, StreamExt};
use parking_lot::Mutex;
use postern_catalog::{Command, Quota, Record};
use postern_cluster::{
    Accepted, CatalogCopy, Cluster, Config, CopyStatus, CopyWrite, Id, Identity, Incoming, NodeId,
    PeerStream, Transport,
};
use postern_seams::Random;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::timeout;

#[derive(Default)]
struct Network(Mutex<HashMap<String, UnboundedSender<Accepted>>>);

impl Transport for Network {
    fn connect(&self, address: String) -> BoxFuture<'_, io::Result<Box<dyn PeerStream>>> {
        let (near, far) = tokio::io::duplex(4096);
        let accepted = Accepted {
            from: address_of(0),
            opening: Box::pin(async { Ok(Box::new(far) as _) }),
        };
        Box::pin(async move {
            match self.0.lock().get(&address) {
                Some(listener) if listener.send(accepted).is_ok() => Ok(Box::new(near) as _),
                _ => Err(io::ErrorKind::ConnectionRefused.into()),
            }
        })
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Incoming>> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        self.0.lock().insert(address.to_string(), sender);
        let incoming = stream::poll_fn(move |context| receiver.poll_recv(context));
        Box::pin(async { Ok(incoming.map(Ok).boxed()) })
    }
}

/// It starts empty, and is founded once.
#[derive(Default)]
struct Database {
    status: Mutex<Option<CopyStatus>>,
    written: Mutex<Vec<Record>>,
}

impl CatalogCopy for Database {
    type Error = Infallible;

    fn is_away(&self) -> bool {
        false
    }

    fn may_pass(_: &Infallible) -> bool {
        false
    }

    async fn find_primary(&self) -> Result<(), Infallible> {
        Ok(())
    }

    async fn status(&self) -> Result<Option<CopyStatus>, Infallible> {
        Ok(*self.status.lock())
    }

    async fn found(&self, cluster: u64) -> Result<Identity, Infallible> {
        let identity = Identity {
            cluster,
            generation: 1,
        };
        *self.status.lock() = Some(CopyStatus {
            identity,
            position: 0,
        });
        Ok(identity)
    }

    async fn records(&self) -> Result<Vec<(Id, Record)>, Infallible> {
        Ok(Vec::new())
    }

    async fn write(&self, write: CopyWrite) -> Result<bool, Infallible> {
        let mut status = self.status.lock();
        let status = status.as_mut().unwrap();
        if status.position != write.expected.position {
            return Ok(false);
        }
        status.position = write.position;
        let records = write.changes.into_iter().filter_map(|(_, record)| record);
        self.written.lock().extend(records);
        Ok(true)
    }
}

/// Only a key in [`Network`]: nothing binds it.
fn address_of(node: NodeId) -> SocketAddr {
    ([127, 0, 0, 1], node as u16).into()
}

#[tokio::test]
async fn three_nodes_apply_a_proposal_and_a_link_carries_a_frame() {
    let network = Arc::<Network>::default();
    let database = Arc::<Database>::default();
    let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let (link_sender, mut links) = mpsc::channel(1);
    let start = |node: NodeId| {
        let config = Config {
            node,
            run_id: node,
            data_dir: folders[node as usize - 1].path().into(),
            peers: [1, 2, 3].map(|id| (id, address_of(id).to_string())).into(),
            peer_addr: address_of(node),
            secret: "secret".into(),
            transport: network.clone(),
            runtime: Some(Handle::current()),
            quota: Quota {
                queues: 1,
                bindings: 1,
            },
            native_address: String::new(),
            http_address: String::new(),
            snapshot_interval: 1000,
            random: Random::seeded(node),
        };
        Cluster::start(config, database.clone(), link_sender.clone())
    };
    let started = timeout(Duration::from_secs(60), join_all([1, 2, 3].map(start))).await;
    let nodes: Vec<_> = started.unwrap().into_iter().map(Result::unwrap).collect();

    let name = "shop".to_owned();
    let record = Record::Vhost(name.clone());
    let command = Command::PutVhost {
        name,
        creator: None,
    };
    nodes[2].propose(command).await.unwrap();
    assert!(database.written.lock().contains(&record));
    for node in &nodes {
        node.leased().await;
        assert!(node.catalog().vhost("shop").is_ok());
    }

    let near = nodes[0].open_link(2).await.unwrap();
    let incoming = links.recv().await.unwrap();
    assert_eq!(incoming.peer, 1);
    let far = incoming.accept().unwrap();
    let (sender, mut outgoing) = mpsc::unbounded_channel();
    let (_no_sender, mut no_answers) = mpsc::unbounded_channel::<()>();
    let (on_frame, mut received) = mpsc::unbounded_channel::<String>();
    sender.send("hello").unwrap();
    tokio::select! {
        broken = near.run(&mut outgoing, |()| {}) => panic!("{broken:?}"),
        broken = far.run(&mut no_answers, |frame| on_frame.send(frame).unwrap()) => panic!("{broken:?}"),
        frame = received.recv() => assert_eq!(frame.unwrap(), "hello"),
    }
}
