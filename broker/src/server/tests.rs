//! What cannot be caused from outside, so the node runs inside the test, on a real database.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Barrier};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use postern_catalog::{Command, ConnectionId, QueueDeclaration, QueueId};
use postern_protocol::amqp::frame::PROTOCOL_HEADER;
use postern_protocol::{Draft, Message, MessageId, QueueOptions};
use postern_queue::*;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::private_database::PrivateDatabase;
use super::settings::{Settings, SettingsArgs, Sources};
use super::wiring::Parts;
use crate::engine::OwnerHandle;
use crate::frontends::amqp::Amqp;
use crate::frontends::connection::{Addresses, ByteStream};
use crate::frontends::native::Native;

async fn attach(node: &Parts, queue: QueueId) -> (OwnerHandle, UnboundedReceiver<Reply>) {
    loop {
        let (sender, mut replies) = unbounded_channel();
        let hear = move |event: QueueEvent| _ = sender.send(event.reply);
        let owner = node.engine.owners.attach(queue, 1, hear);
        if let Some(Reply::Attached) = replies.recv().await {
            return (owner, replies);
        }
        sleep(Duration::from_millis(10)).await;
    }
}

async fn survive_a_panic(node: Parts) {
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
        .base
        .cluster
        .propose(Command::DeclareQueue(declaration))
        .await
        .unwrap()
        .id()
        .unwrap();

    let message = Message::new(
        MessageId::from_random(1),
        node.base.clock.now(),
        Draft::default(),
    );
    let (owner, mut replies) = attach(&node, queue).await;
    owner.perform(Operation::publish(vec![Arrival {
        message: message.clone(),
        handoff: None,
        may_row_return: false,
        is_body_stored: false,
    }]));
    assert!(matches!(replies.recv().await, Some(Reply::Done(_))));

    let panics = |event: QueueEvent| {
        assert!(
            !matches!(event.reply, Reply::Attached),
            "on the actor's thread"
        )
    };
    node.engine.owners.attach(queue, 1, panics);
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
            node.base.metrics.queue_reloads.get()
        ),
        (Some(&message), 1)
    );
}

fn on_a_node(test: impl AsyncFnOnce(Parts) + 'static) {
    let folder = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o755))
        .tempdir()
        .unwrap();
    let environment = [("POSTERN_DATA_DIR".into(), folder.path().into())];
    let sources = Sources::gather(&SettingsArgs::default(), environment).unwrap();
    actix_rt::System::new().block_on(async {
        let database = PrivateDatabase::start(folder.path()).await.unwrap();
        let (settings, url) = (Settings::from_sources(&sources).unwrap(), database.url());
        let outcome = actix_rt::spawn(async move {
            let testing = async {
                test(
                    Parts::start(
                        &settings,
                        postern_store::ReleaseManifest::THIS,
                        &url,
                        [0, 0],
                        None,
                    )
                    .await
                    .unwrap(),
                )
                .await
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
        let address = listener.local_addr().unwrap();
        let acceptor = node.frontends.acceptor.clone();
        let amqp = node.frontends.amqp.clone();
        actix_rt::spawn(async move {
            acceptor
                .listen::<Amqp>(
                    &amqp,
                    listener,
                    crate::frontends::connection::Entrance {
                        expects_proxy_header: false,
                        tls: Box::new(|| None),
                    },
                )
                .await
        });
        let mut victim = TcpStream::connect(address).await.unwrap();
        assert!(!greet(&mut victim).await.is_empty());

        // The actor is held up, so that it answers only once the answer is awaited by a waker that panics.
        let (release, threads) = hold_arbiters(&node);
        let mut reports = Box::pin(node.sessions.connections.reports(None));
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
        while node.sessions.connections.count() != threads {
            sleep(Duration::from_millis(10)).await;
        }
    });
}

/// Until the barrier is waited at. Also returns how many there are.
fn hold_arbiters(node: &Parts) -> (Arc<Barrier>, usize) {
    let threads = std::thread::available_parallelism().unwrap().get();
    let barrier = Arc::new(Barrier::new(threads + 1));
    for barrier in std::iter::repeat_n(barrier.clone(), threads) {
        node.engine
            .arbiters
            .next()
            .spawn(async move { _ = (barrier.wait(), barrier.wait()) });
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
        assert!(node.base.cluster.holds_lease());
        release.wait();
    });
}

impl ByteStream for tokio::io::DuplexStream {}

#[test]
fn a_client_is_served_over_a_stream_that_is_no_socket() {
    on_a_node(async |node| {
        // So narrow that every frame is cut, in both directions.
        let (mut client, stream) = tokio::io::duplex(7);
        let nowhere = ([192, 0, 2, 1], 1).into();
        let addresses = Addresses {
            peer: nowhere,
            local: nowhere,
        };
        let frontends = &node.frontends;
        frontends
            .acceptor
            .serve::<Native, _>(frontends.native.clone(), addresses, async { Ok(stream) });
        let mut exchange = async |request: Option<serde_json::Value>| {
            if let Some(text) = request.map(|request| request.to_string()) {
                client.write_u32(text.len() as u32).await.unwrap();
                client.write_all(text.as_bytes()).await.unwrap();
            }
            let mut frame = vec![0; client.read_u32().await.unwrap() as usize];
            client.read_exact(&mut frame).await.unwrap();
            String::from_utf8(frame).unwrap()
        };
        for (command, payload) in [
            ("CONNECT", json!({ "clientName": "pipe" })),
            ("AUTH", json!({ "username": "guest", "password": "guest" })),
            ("QUEUE_DECLARE", json!({ "name": "q" })),
            (
                "PUBLISH",
                json!({ "exchangeName": "", "routingKey": "q", "message": "over a pipe" }),
            ),
            ("CONSUME", json!({ "queueName": "q" })),
        ] {
            let request = json!({ "version": 1, "type": "COMMAND", "requestId": "1", "command": command, "payload": payload });
            let answer = exchange(Some(request)).await;
            assert!(answer.contains(r#""success":true"#), "{answer}");
        }
        let delivery = exchange(None).await;
        assert!(delivery.contains("over a pipe"), "{delivery}");
    });
}
