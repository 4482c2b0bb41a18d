//! Faults that cannot be caused from outside, so the node runs inside the test, on a real database.

use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use postern_catalog::{Command, QueueDeclaration};
use postern_catalog::{ConnectionId, QueueId};
use postern_protocol::amqp::frame::PROTOCOL_HEADER;
use postern_protocol::{Draft, Message, MessageId, QueueOptions, Timestamp};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::*;
use crate::engine::links::OwnerHandle;
use crate::engine::queue::*;
use crate::frontends::amqp::Amqp;
use crate::frontends::connection::accept_clients;
use postern_queue::*;

use crate::server::private_database::PrivateDatabase;
use crate::server::settings::{Layers, Settings, SettingsArgs};
use crate::server::start_node;

async fn attach(node: &Arc<Node>, queue: QueueId) -> (OwnerHandle, UnboundedReceiver<Reply>) {
    loop {
        let (sender, mut replies) = unbounded_channel();
        let reply_to = ReplyTo::new(AttachmentId(node.unique_number()), move |event| {
            _ = sender.send(event.reply)
        });
        let owner = OwnerHandle::attach(node, queue, 1, reply_to);
        if let Some(Reply::Attached) = replies.recv().await {
            return (owner, replies);
        }
        sleep(Duration::from_millis(10)).await;
    }
}

async fn survive_a_panic(node: Arc<Node>) {
    let options = QueueOptions {
        durable: true,
        ..QueueOptions::default()
    };
    let connection = ConnectionId { node: 1, number: 0 };
    let declaration = QueueDeclaration {
        vhost: "/".into(),
        name: "q".into(),
        options,
        connection,
    };
    let queue = node
        .cluster
        .propose(Command::DeclareQueue(declaration))
        .await
        .unwrap()
        .id()
        .unwrap();

    let message = Message::new(
        MessageId::from_random(1),
        Timestamp::now(),
        Draft::default(),
    );
    let (owner, mut replies) = attach(&node, queue).await;
    owner.perform(Operation::Publish(vec![Arrival {
        message: message.clone(),
        handoff: None,
    }]));
    assert!(matches!(replies.recv().await, Some(Reply::Done(_))));

    let panics = |event: QueueEvent| {
        assert!(
            !matches!(event.reply, Reply::Attached),
            "on the actor's thread"
        )
    };
    OwnerHandle::attach(&node, queue, 1, ReplyTo::new(AttachmentId(0), panics));
    assert!(matches!(replies.recv().await, Some(Reply::Lost)));

    let (owner, mut replies) = attach(&node, queue).await;
    owner.perform(Operation::Subscribe(Subscription {
        consumer: 1,
        credit: 1,
        is_resumed: false,
        terms: Terms {
            prefetch: 1,
            ..Terms::default()
        },
    }));
    assert!(matches!(replies.recv().await, Some(Reply::Done(_))));
    let Some(Reply::Deliveries(deliveries)) = replies.recv().await else {
        panic!("nothing was delivered")
    };
    assert_eq!(
        (
            deliveries[0].message.whole(),
            node.metrics.queue_reloads.get()
        ),
        (Some(&message), 1)
    );
}

fn on_a_node(test: impl AsyncFnOnce(Arc<Node>) + 'static) {
    let folder = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o755))
        .tempdir()
        .unwrap();
    let environment = [("POSTERN_DATA_DIR".into(), folder.path().into())];
    let layers = Layers::gather(&SettingsArgs::default(), environment).unwrap();
    actix_rt::System::new().block_on(async {
        let database = PrivateDatabase::start(folder.path()).await.unwrap();
        let (settings, url) = (Settings::from_layers(&layers).unwrap(), database.url());
        let outcome = actix_rt::spawn(async move {
            let testing = async {
                let (node, _duties) = start_node(settings, &url, [0, 0], None).await.unwrap();
                test(node).await
            };
            timeout(Duration::from_secs(60), testing).await
        })
        .await;
        database.stop().await;
        outcome.unwrap().unwrap();
    });
}

#[test]
fn a_queue_whose_actor_panics_is_loaded_again_from_its_rows() {
    on_a_node(survive_a_panic);
}

/// Returns the broker's first words.
async fn greet(stream: &mut TcpStream) -> Vec<u8> {
    stream.write_all(PROTOCOL_HEADER).await.unwrap();
    let mut answer = Vec::with_capacity(4096);
    _ = stream.read_buf(&mut answer).await;
    answer
}

#[test]
fn a_connection_whose_actor_panics_is_closed_and_no_other() {
    struct Panics;
    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            panic!("on the actor's thread");
        }
    }
    on_a_node(async |node| {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, accepting) = (listener.local_addr().unwrap(), node.clone());
        actix_rt::spawn(async move { accept_clients::<Amqp>(&accepting, listener, None).await });
        let mut victim = TcpStream::connect(address).await.unwrap();
        assert!(!greet(&mut victim).await.is_empty());

        // The actor is held up, so that it answers only once the answer is awaited by a waker that panics.
        let (release, threads) = hold_arbiters(&node);
        let mut reports = Box::pin(node.connections.reports());
        let waker = Waker::from(Arc::new(Panics));
        assert!(
            reports
                .as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
        let mut others = Vec::new();
        for _ in 0..threads {
            others.push(TcpStream::connect(address).await.unwrap());
        }
        release.wait();

        assert_eq!(victim.read(&mut [0]).await.unwrap(), 0);
        for other in &mut others {
            assert!(!greet(other).await.is_empty());
        }
        while node.connections.count() != threads {
            sleep(Duration::from_millis(10)).await;
        }
    });
}

/// Until the barrier is waited at. Also returns how many there are.
fn hold_arbiters(node: &Node) -> (Arc<Barrier>, usize) {
    let threads = std::thread::available_parallelism().unwrap().get();
    let barrier = Arc::new(Barrier::new(threads + 1));
    for barrier in std::iter::repeat_n(barrier.clone(), threads) {
        node.arbiters
            .next()
            .spawn_fn(move || _ = (barrier.wait(), barrier.wait()));
    }
    barrier.wait();
    (barrier, threads)
}

#[test]
fn raft_keeps_the_lease_while_every_thread_of_the_broker_is_blocked() {
    on_a_node(async |node| {
        let (release, _) = hold_arbiters(&node);
        // Blocking is the fault here, and it lasts two leases.
        std::thread::sleep(Duration::from_secs(3));
        assert!(node.cluster.holds_lease());
        release.wait();
    });
}
