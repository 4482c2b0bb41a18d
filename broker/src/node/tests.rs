//! Faults that cannot be caused from outside, so the node runs inside the test, on a real database.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use postern_cluster::catalog::{Command, QueueDeclaration};
use postern_cluster::{ConnectionId, QueueId};

use postern_protocol::{Draft, Message, MessageId, QueueOptions, Timestamp};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::*;
use crate::forward::Conduit;
use crate::queue::*;

use crate::private_database::PrivateDatabase;
use crate::serve::start_node;
use crate::settings::{Layers, Settings, SettingsArgs};

async fn attach(node: &Arc<Node>, queue: QueueId) -> (Conduit, UnboundedReceiver<Reply>) {
    loop {
        let (sender, mut replies) = unbounded_channel();
        let reply_to =
            ReplyTo::new(AttachmentId(node.unique_number()), move |event| _ = sender.send(event.reply));
        let conduit = Conduit::attach(node, queue, 1, reply_to);
        if let Some(Reply::Attached) = replies.recv().await {
            return (conduit, replies);
        }
        sleep(Duration::from_millis(10)).await;
    }
}

async fn survive_a_panic(node: Arc<Node>) {
    let options = QueueOptions { durable: true, ..QueueOptions::default() };
    let connection = ConnectionId { node: 1, number: 0 };
    let declaration = QueueDeclaration { vhost: "/".into(), name: "q".into(), options, connection };
    let queue = node.cluster.propose(Command::DeclareQueue(declaration)).await.unwrap().id().unwrap();

    let message = Message::new(MessageId::from_random(1), Timestamp::now(), Draft::default());
    let (conduit, mut replies) = attach(&node, queue).await;
    conduit.perform(Operation::Publish(vec![Arrival { message: message.clone(), handoff: None }]));
    assert!(matches!(replies.recv().await, Some(Reply::Done(_))));

    let panics =
        |event: QueueEvent| assert!(!matches!(event.reply, Reply::Attached), "on the actor's thread");
    Conduit::attach(&node, queue, 1, ReplyTo::new(AttachmentId(0), panics));
    assert!(matches!(replies.recv().await, Some(Reply::Lost)));

    let (conduit, mut replies) = attach(&node, queue).await;
    conduit.perform(Operation::Subscribe(Subscription {
        consumer: 1,
        credit: 1,
        is_resumed: false,
        terms: Terms { prefetch: 1, ..Terms::default() },
    }));
    assert!(matches!(replies.recv().await, Some(Reply::Done(_))));
    let Some(Reply::Deliveries(deliveries)) = replies.recv().await else { panic!("nothing was delivered") };
    assert_eq!((&deliveries[0].message, node.metrics.queue_reloads.get()), (&message, 1));
}

fn on_a_node(test: impl AsyncFnOnce(Arc<Node>) + 'static) {
    let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir().unwrap();
    let environment = [("POSTERN_DATA_DIR".into(), folder.path().into())];
    let layers = Layers::gather(&SettingsArgs::default(), environment).unwrap();
    actix_rt::System::new().block_on(async {
        let database = PrivateDatabase::start(folder.path()).await.unwrap();
        let (settings, url) = (Settings::from_layers(&layers).unwrap(), database.url());
        let outcome = actix_rt::spawn(async move {
            let testing = async { test(start_node(settings, &url, [0, 0]).await.unwrap().0).await };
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

#[test]
fn raft_keeps_the_lease_while_every_thread_of_the_broker_is_blocked() {
    on_a_node(async |node| {
        // Blocking is the fault here, and it lasts two leases.
        let block = || std::thread::sleep(Duration::from_secs(3));
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            node.arbiters.next().spawn_fn(block);
        }
        block();
        assert!(node.cluster.holds_lease());
    });
}
