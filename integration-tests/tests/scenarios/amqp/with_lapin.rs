//! What holds for RabbitMQ too. Node 1 owns the queues, node 2 publishes and node 3 consumes.

use lapin::options::*;
use lapin::types::{AMQPValue, DecimalValue};
use lapin::{Confirmation, ExchangeKind};
use postern_integration_tests::amqp::{
    Amqp, Wait, field_table, headers, plain, text, with_headers,
};
use postern_integration_tests::{Cluster, wait_for, wait_until};
use serde_json::json;

/// A new cluster, or else the broker that `AMQP_NODES` names. Scenarios share that one, so their names differ.
struct Broker {
    addresses: Vec<String>,
    _cluster: Option<Cluster>,
}

impl Broker {
    fn start() -> Self {
        if let Ok(nodes) = std::env::var("AMQP_NODES") {
            return Self {
                addresses: nodes.split(',').map(str::to_owned).collect(),
                _cluster: None,
            };
        }
        let cluster = Cluster::start(3);
        let addresses = cluster
            .nodes
            .iter()
            .map(|node| node.amqp_address().to_owned())
            .collect();
        Self {
            addresses,
            _cluster: Some(cluster),
        }
    }

    fn node(&self, id: usize) -> Amqp {
        Amqp::connect(&self.addresses[id - 1])
    }

    /// An owner, a publisher and a consumer.
    fn clients(&self) -> [Amqp; 3] {
        [self.node(1), self.node(2).confirming(), self.node(3)]
    }
}

#[test]
fn messages_keep_their_bytes_and_are_confirmed_or_returned() {
    let broker = Broker::start();
    let [owner, publisher, consumer] = broker.clients();
    owner.declare("content", json!({ "x-queue-type": "quorum" }));
    let mut table = field_table(
        json!({ "t": true, "l": -1, "d": 0.5, "S": "text", "A": [null], "F": { "a": 1 } }),
    );
    for (key, value) in [
        ("b", AMQPValue::ShortShortInt(-1)),
        ("B", AMQPValue::ShortShortUInt(255)),
        ("s", AMQPValue::ShortInt(-300)),
        ("u", AMQPValue::ShortUInt(60_000)),
        ("I", AMQPValue::LongInt(-70_000)),
        ("i", AMQPValue::LongUInt(4_000_000_000)),
        ("f", AMQPValue::Float(1.5)),
        (
            "D",
            AMQPValue::DecimalValue(DecimalValue {
                scale: 2,
                value: 1234,
            }),
        ),
        ("T", AMQPValue::Timestamp(1_700_000_000)),
        ("x", AMQPValue::ByteArray(vec![0, 255].into())),
    ] {
        table.insert(key.into(), value);
    }
    let properties = plain()
        .with_headers(table)
        .with_user_id("guest".into())
        .with_delivery_mode(2);
    let mut deliveries = consumer.consume("content", 10, json!({}));
    for size in [0, 1, 1_000_000] {
        let body: Vec<_> = (0..size).map(|index| (index % 251) as u8).collect();
        publisher.publish("content", &body, properties.clone());
        let delivery = deliveries.take_acked();
        assert!(delivery.data == body);
        assert_eq!(delivery.properties, properties);
    }

    let mandatory = BasicPublishOptions {
        mandatory: true,
        immediate: false,
    };
    let unroutable = publisher
        .basic_publish("".into(), "nowhere".into(), mandatory, b"back", plain())
        .wait();
    let Confirmation::Ack(Some(returned)) = unroutable.wait() else {
        panic!("no return came before the ack")
    };
    assert_eq!((returned.reply_code, text(&returned)), (312, "back".into()));
    assert_eq!(
        publisher
            .send("", "content", "", plain().with_user_id("another".into()))
            .refusal()
            .0,
        406
    );
    assert_eq!(
        Amqp::log_in(&broker.addresses[1], "guest", "wrong")
            .refusal()
            .0,
        403
    );
}

#[test]
fn exchanges_route_through_cycles_alternates_and_copies() {
    let broker = Broker::start();
    let [owner, publisher, consumer] = broker.clients();
    ["routed", "spare", "copied"]
        .into_iter()
        .for_each(|queue| owner.declare(queue, json!({})));
    owner
        .try_declare_exchange("fallback", "fanout", json!({}))
        .wait();
    owner
        .try_declare_exchange(
            "front",
            "topic",
            json!({ "alternate-exchange": "fallback" }),
        )
        .wait();
    let hidden = ExchangeDeclareOptions {
        internal: true,
        auto_delete: true,
        ..Default::default()
    };
    owner
        .exchange_declare(
            "back".into(),
            ExchangeKind::Fanout,
            hidden,
            Default::default(),
        )
        .wait();
    for (destination, source) in [("back", "front"), ("front", "back")] {
        owner
            .exchange_bind(
                destination.into(),
                source.into(),
                "eu.#".into(),
                Default::default(),
                Default::default(),
            )
            .wait();
    }
    owner.bind("routed", "back", "");
    owner.bind("spare", "fallback", "");
    for key in ["eu.new", "us.new"] {
        assert!(publisher.send("front", key, key, plain()).wait().is_ack());
    }
    assert_eq!(
        [consumer.drain("routed"), consumer.drain("spare")],
        [["eu.new"], ["us.new"]]
    );

    publisher.publish(
        "routed",
        "m",
        with_headers(json!({ "CC": ["spare"], "BCC": ["copied"] })),
    );
    for queue in ["routed", "spare", "copied"] {
        assert_eq!(
            headers(&consumer.get(queue).unwrap()),
            json!({ "CC": ["spare"] })
        );
    }
    assert_eq!(publisher.send("back", "", "", plain()).refusal().0, 403);
    assert_eq!(
        broker
            .node(2)
            .try_declare_exchange("front", "direct", json!({}))
            .refusal()
            .0,
        406
    );
    assert_eq!(
        broker
            .node(2)
            .try_declare_exchange("amq.mine", "direct", json!({}))
            .refusal()
            .0,
        403
    );
}

#[test]
fn queues_are_compared_locked_and_deleted_with_their_users() {
    let broker = Broker::start();
    let [owner, _, consumer] = broker.clients();
    owner.declare("compared", json!({ "x-max-length": 7 }));
    let mut narrow = field_table(json!({}));
    narrow.insert("x-max-length".into(), AMQPValue::ShortShortUInt(7));
    consumer
        .queue_declare("compared".into(), QueueDeclareOptions::durable(), narrow)
        .wait();
    assert_eq!(
        broker
            .node(2)
            .try_declare("compared", json!({ "x-max-length": 8 }))
            .refusal()
            .0,
        406
    );

    let private = owner
        .queue_declare(
            "".into(),
            QueueDeclareOptions::exclusive(),
            Default::default(),
        )
        .wait();
    let private = private.name().as_str();
    assert!(private.starts_with("amq.gen-"));
    assert_eq!(broker.node(2).look_up(private).refusal().0, 405);
    owner
        .queue_declare(
            "passing".into(),
            QueueDeclareOptions::default().auto_delete(),
            Default::default(),
        )
        .wait();
    owner.declare("idle", json!({ "x-expires": 100 }));
    owner.connection.close(200, "".into()).wait();
    assert_eq!(broker.node(2).look_up(private).refusal().0, 404);

    let deliveries = consumer.consume("passing", 1, json!({}));
    consumer
        .basic_cancel(deliveries.0.tag(), Default::default())
        .wait();
    for queue in ["passing", "idle"] {
        // A declaration is a use of the queue, and a publish is not.
        let (publisher, mandatory) = (
            broker.node(2).confirming(),
            BasicPublishOptions {
                mandatory: true,
                immediate: false,
            },
        );
        wait_until("the queue is gone", || {
            let confirm = publisher
                .basic_publish("".into(), queue.into(), mandatory, b"", plain())
                .wait();
            confirm.wait().take_message().is_some()
        });
    }
}

#[test]
fn deliveries_are_settled_recovered_and_purged() {
    let broker = Broker::start();
    let [owner, publisher, consumer] = broker.clients();
    owner.declare("settled", json!({}));
    publisher.publish_all("settled", 1..=6, plain());
    let mut deliveries = consumer.consume("settled", 4, json!({}));
    let held = [(); 4].map(|()| deliveries.take());
    owner.wait_for_ready("settled", 2);
    consumer
        .basic_cancel(deliveries.0.tag(), Default::default())
        .wait();
    held[1].ack(BasicAckOptions { multiple: true }).wait();
    held[3]
        .nack(BasicNackOptions {
            multiple: true,
            requeue: true,
        })
        .wait();
    owner.wait_for_ready("settled", 4);
    let again = consumer.get("settled").unwrap();
    assert_eq!((text(&again), again.redelivered), ("3".into(), true));
    consumer
        .basic_recover(BasicRecoverOptions { requeue: true })
        .wait();
    owner.wait_for_ready("settled", 4);
    assert_eq!(
        owner
            .queue_purge("settled".into(), Default::default())
            .wait(),
        4
    );

    let no_ack = BasicConsumeOptions {
        no_ack: true,
        ..Default::default()
    };
    let mut deliveries = consumer.try_consume("settled", no_ack, json!({})).wait();
    publisher.publish("settled", "last", plain());
    assert_eq!(text(&deliveries.take()), "last");
    assert_eq!(
        owner
            .queue_delete("settled".into(), Default::default())
            .wait(),
        0
    );
    assert!(
        deliveries.upcoming().wait().is_none(),
        "the deletion cancels the consumer"
    );
}

#[test]
fn consumers_are_exclusive_ranked_or_active_one_at_a_time() {
    let broker = Broker::start();
    let [owner, publisher, consumer] = broker.clients();
    owner.declare("ranked", json!({}));
    let mut low = owner.consume("ranked", 1, json!({}));
    let mut high = consumer.consume("ranked", 2, json!({ "x-priority": 5 }));
    publisher.publish_all("ranked", 1..=3, plain());
    assert_eq!(
        [high.take(), high.take(), low.take()].each_ref().map(text),
        ["1", "2", "3"]
    );
    let exclusive = BasicConsumeOptions {
        exclusive: true,
        ..Default::default()
    };
    let (code, cause) = broker
        .node(2)
        .try_consume("ranked", exclusive, json!({}))
        .refusal();
    assert!(code == 403 && cause.contains("exclusive"), "{cause}");

    owner.declare("single", json!({ "x-single-active-consumer": true }));
    let mut first = consumer.consume("single", 10, json!({}));
    let mut second = owner.consume("single", 10, json!({}));
    publisher.publish_all("single", 1..=3, plain());
    assert_eq!(first.bodies(3), ["1", "2", "3"]);
    consumer
        .basic_cancel(first.0.tag(), Default::default())
        .wait();
    publisher.publish("single", "4", plain());
    assert_eq!(second.bodies(1), ["4"]);
}

#[test]
fn arguments_order_limit_and_dead_letter_messages() {
    let broker = Broker::start();
    let [owner, publisher, consumer] = broker.clients();
    owner.declare("graveyard", json!({}));
    let mut dead = consumer.consume("graveyard", 10, json!({}));
    let mut assert_death = |queue: &str, reason: &str| {
        let delivery = dead.take_acked();
        let death = &headers(&delivery)["x-death"][0];
        assert_eq!(
            json!([
                text(&delivery),
                death["queue"],
                death["reason"],
                death["count"]
            ]),
            json!(["m", queue, reason, 1])
        );
    };
    let declare = |queue, mut arguments: serde_json::Value| {
        (
            arguments["x-dead-letter-exchange"],
            arguments["x-dead-letter-routing-key"],
        ) = (json!(""), json!("graveyard"));
        owner.declare(queue, arguments);
    };

    declare("brief", json!({ "x-message-ttl": 600_000 }));
    publisher.publish("brief", "m", plain().with_expiration("20".into()));
    assert_death("brief", "expired");
    publisher.publish("brief", "m", plain());
    consumer
        .get("brief")
        .unwrap()
        .reject(Default::default())
        .wait();
    assert_death("brief", "rejected");

    declare("short", json!({ "x-max-length-bytes": 1 }));
    publisher.publish_all("short", ["m", "n"], plain());
    assert_death("short", "maxlen");
    declare(
        "full",
        json!({ "x-max-length": 1, "x-overflow": "reject-publish-dlx" }),
    );
    publisher.publish("full", "kept", plain());
    assert!(publisher.send("", "full", "m", plain()).wait().is_nack());
    assert_death("full", "maxlen");

    declare(
        "poison",
        json!({ "x-queue-type": "quorum", "x-delivery-limit": 1 }),
    );
    publisher.publish("poison", "m", plain());
    for count in [json!(null), json!(1)] {
        let delivery = wait_for("it is back", || consumer.get("poison"));
        assert_eq!(headers(&delivery)["x-delivery-count"], count);
        delivery.reject(BasicRejectOptions { requeue: true }).wait();
    }
    assert_death("poison", "delivery_limit");

    owner.declare("urgent", json!({ "x-max-priority": 5 }));
    for priority in [0, 9, 3, 5] {
        publisher.publish(
            "urgent",
            priority.to_string(),
            plain().with_priority(priority),
        );
    }
    assert_eq!(consumer.drain("urgent"), ["9", "5", "3", "0"]);

    owner.declare("hasty", json!({ "x-consumer-timeout": 200 }));
    publisher.publish("hasty", "m", plain());
    let mut hasty = consumer.consume("hasty", 1, json!({}));
    hasty.take();
    assert_eq!(hasty.upcoming().refusal().0, 406);
}

#[test]
fn a_transaction_answers_a_direct_request() {
    let broker = Broker::start();
    let [owner, client, server] = broker.clients();
    ["requests", "journal"]
        .into_iter()
        .for_each(|queue| owner.declare(queue, json!({})));
    let no_ack = BasicConsumeOptions {
        no_ack: true,
        ..Default::default()
    };
    let mut replies = client
        .try_consume("amq.rabbitmq.reply-to", no_ack, json!({}))
        .wait();
    client.publish(
        "requests",
        "question",
        plain().with_reply_to("amq.rabbitmq.reply-to".into()),
    );

    server.tx_select().wait();
    server.send("", "journal", "rolled back", plain());
    server.tx_rollback().wait();
    let request = server.get("requests").unwrap();
    server.send("", "journal", "answered", plain());
    server.send(
        "",
        request.properties.reply_to().as_ref().unwrap().as_str(),
        "answer",
        plain(),
    );
    request.ack(Default::default()).wait();
    assert!(owner.get("journal").is_none());
    server.tx_commit().wait();
    server.connection.close(200, "".into()).wait();
    assert_eq!(text(&replies.take()), "answer");
    assert_eq!(
        [owner.drain("journal"), owner.drain("requests")],
        [&["answered"][..], &[]]
    );
}
