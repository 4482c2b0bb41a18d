//! What RabbitMQ's clients cannot show of STOMP and AMQP 1.0: bad input, limits, TLS, and nodes that die.

use std::io::{Read, Write};

use postern_integration_tests::pipelined::{Amqp1, Dialect, Event, Pipelined, Purpose, Stomp};
use postern_integration_tests::{Cluster, Node, Wire, each};
use postern_protocol::amqp1::encode::{Binary, Described, encoded};
use postern_protocol::amqp1::{SASL_HEADER, Sender};
use serde_json::json;

use crate::proxy_protocol::BehindBalancer;

const PUBLISH: Purpose = Purpose::Publish { queue: "q" };
const SMALL: [(&str, &str); 2] = [("max_message_size", "64KiB"), ("max_header_size", "1KiB")];

fn stomp(node: &Node, purpose: Purpose) -> Pipelined<Stomp> {
    Pipelined::connect(&node.settings["stomp_addr"], purpose)
        .unwrap()
        .ready()
}

fn amqp1(node: &Node, purpose: Purpose) -> Pipelined<Amqp1> {
    Pipelined::connect(node.amqp_address(), purpose)
        .unwrap()
        .ready()
}

/// Returns how many messages are confirmed before the refusal, and that.
fn refusal<D: Dialect>(mut client: Pipelined<D>) -> (usize, String) {
    let mut confirmed = 0;
    loop {
        for event in client.next_events().unwrap() {
            match event {
                Event::Confirmed(numbers) => confirmed += numbers.count(),
                Event::Ended(frame) => return (confirmed, frame),
                _ => {}
            }
        }
    }
}

fn refuses_and_keeps_what_came_before<D: Dialect>(
    node: &Node,
    connect: fn(&Node, Purpose) -> Pipelined<D>,
    cases: &[(Vec<u8>, &str)],
) {
    let mut native = node.client();
    native.declare("q");
    for (number, (bytes, cause)) in cases.iter().enumerate() {
        let mut client = connect(node, PUBLISH);
        client.publish(number.to_string().as_bytes());
        client.output.extend(bytes);
        let (confirmed, frame) = refusal(client);
        assert!(
            confirmed == 1 && frame.contains(cause),
            "{confirmed} and {frame:?}, not {cause}"
        );
    }
    assert_eq!(native.drain("q").len(), cases.len());
}

#[test]
fn a_wrong_stomp_frame_is_refused_with_its_cause_and_loses_nothing_before_it() {
    let cluster = Cluster::start_with(1, &SMALL);
    let send = |rest: &str| format!("SEND\ndestination:/queue/q\n{rest}").into_bytes();
    let cases = [
        (b"HELLO\n\n\0".to_vec(), "must begin with a command"),
        (b"CONNECT\n\n\0".to_vec(), "logged in already"),
        (send("content-length:65537\n\n"), "larger than the max size 65536"),
        (send(&format!("\n{}", "x".repeat(65537))), "larger than the max size 65536"),
        (send(&"k:v\n".repeat(300)), "1024"),
        (send("priority:high\nreceipt:mine\n\n\0"), "receipt-id:mine"),
        (send("expiration:soon\n\n\0"), "invalid expiration"),
        (send("x-max-length:7\n\n\0"), "x-max-length"),
        (b"SEND\ndestination:/queue/amq.q\n\n\0".to_vec(), "access_refused"),
        (b"SUBSCRIBE\ndestination:/queue/q\nack:later\n\n\0".to_vec(), "client-individual"),
        (b"BEGIN\ntransaction:unused\n\n\0".to_vec(), "has begun already"),
        ([send("transaction:unused\n\n\0"), b"SEND\ndestination:/exchange/none\ntransaction:unused\n\n\0COMMIT\ntransaction:unused\n\n\0".to_vec()].concat(), "no exchange"),
    ];
    refuses_and_keeps_what_came_before(&cluster[1], stomp, &cases);
}

#[test]
fn a_wrong_amqp1_frame_is_refused_with_its_cause_and_loses_nothing_before_it() {
    let cluster = Cluster::start_with(1, &SMALL);
    let transfer = |channel, handle, sections: &[u8]| {
        let mut frames = Vec::new();
        Sender {
            output: &mut frames,
            channel,
            max_frame_size: 8192,
        }
        .transfer(handle, 1, false, &[sections]);
        frames
    };
    let data = |size| encoded(&Described(0x75, &Binary(&vec![0; size])));
    let cases = [
        (
            b"\x7f\0\0\0\x02\0\0\0".to_vec(),
            "larger than max-frame-size",
        ),
        (b"\0\0\0\x09\x02\0\0\0\x41".to_vec(), "amqp:decode-error"),
        (
            transfer(3, 0, &data(1)),
            "no session has begun on channel 3",
        ),
        (transfer(0, 5, &data(1)), "no link has the handle 5"),
        (transfer(0, 0, b"plain"), "amqp:decode-error"),
        (
            transfer(0, 0, &data(65537)),
            "larger than the max size 65536",
        ),
        (
            transfer(0, 0, &data(70_000)),
            "larger than max-message-size",
        ),
    ];
    refuses_and_keeps_what_came_before(&cluster[1], amqp1, &cases);

    let (Wire(mut socket), mut answer) = (Wire::connect(cluster[1].amqp_address()), Vec::new());
    socket
        .write_all(b"AMQP\0\x01\0\0")
        .and_then(|()| socket.read_to_end(&mut answer))
        .unwrap();
    assert_eq!(answer, SASL_HEADER);
}

#[test]
fn no_stomp_receipt_follows_a_message_that_a_full_queue_refuses() {
    let cluster = Cluster::start(1);
    cluster[1].client().declare_with(
        "q",
        json!({ "x-max-length": 2, "x-overflow": "reject-publish" }),
    );
    let mut client = stomp(&cluster[1], PUBLISH);
    (0..3).for_each(|_| client.publish(b"0"));
    client
        .output
        .extend(b"SEND\ndestination:/topic/t\nreceipt:3\n\n\0DISCONNECT\nreceipt:4\n\n\0");
    let (confirmed, frame) = refusal(client);
    assert!(
        confirmed == 2 && frame.contains("receipt-id:2") && frame.contains("full"),
        "{confirmed} and {frame}"
    );
}

#[test]
fn a_stomp_commit_is_told_of_a_message_that_a_full_queue_refuses() {
    let cluster = Cluster::start(1);
    cluster[1].client().declare_with(
        "q",
        json!({ "x-max-length": 0, "x-overflow": "reject-publish" }),
    );
    let mut client = stomp(&cluster[1], PUBLISH);
    client.output.extend(b"SEND\ndestination:/queue/q\ntransaction:unused\n\n\0COMMIT\ntransaction:unused\nreceipt:7\n\n\0");
    assert!(refusal(client).1.contains("receipt-id:7"));
}

/// A flow of a client that has had `seen` messages of one frame each.
fn flow(seen: u32, window: u32, credit: u32) -> Vec<u8> {
    Amqp1::frame(
        0x13,
        &[&seen, &window, &0_u32, &0_u32, &0_u32, &seen, &credit],
    )
}

fn numbers(client: &mut Pipelined<Amqp1>, count: usize) -> Vec<usize> {
    let mut numbers = Vec::new();
    while numbers.len() < count {
        for event in client.next_events().unwrap() {
            let Event::Delivery { body, .. } = event else {
                panic!("{event:?}")
            };
            numbers.push(String::from_utf8(body).unwrap().parse().unwrap());
        }
    }
    numbers
}

#[test]
fn a_streams_reader_that_takes_its_credit_back_skips_nothing() {
    let cluster = Cluster::start(1);
    let mut native = cluster[1].client();
    native.declare_with("q", json!({ "x-queue-type": "stream" }));
    let mut reader = amqp1(
        &cluster[1],
        Purpose::Consume {
            queue: "q",
            prefetch: 0,
        },
    );
    reader.output.extend(flow(0, 5, 100));
    native.publish_all("q", 0..100);
    assert_eq!(numbers(&mut reader, 5), [0, 1, 2, 3, 4]);
    reader.output.extend(flow(5, 1000, 0));
    // It was on its way.
    assert_eq!(numbers(&mut reader, 1), [5]);
    reader.output.extend(flow(6, 1000, 94));
    assert_eq!(numbers(&mut reader, 94), Vec::from_iter(6..100));
}

#[test]
fn an_amqp1_consumer_whose_window_stays_closed_loses_its_messages_to_others() {
    let cluster = Cluster::start_with(1, &[("amqp_ack_timeout", "1s")]);
    let mut native = cluster[1].client();
    native.declare("q");
    native.publish_all("q", 0..10);
    let mut reader = amqp1(
        &cluster[1],
        Purpose::Consume {
            queue: "q",
            prefetch: 0,
        },
    );
    reader.output.extend(flow(0, 0, 10));
    assert!(refusal(reader).1.contains("window stayed closed"));
    cluster.wait_for_queue("q", "messages_ready", 10);
}

#[test]
fn open_stomp_transactions_are_bounded() {
    let cluster = Cluster::start(1);
    let mut client = stomp(&cluster[1], PUBLISH);
    client.output = format!(
        "SEND\ndestination:/topic/t\ntransaction:unused\n\n{}\0",
        "x".repeat(1 << 20)
    )
    .repeat(64)
    .into();
    assert!(
        refusal(client)
            .1
            .contains("open transactions may hold at most")
    );
}

fn outlives_the_owner<D: Dialect>(connect: fn(&Node, Purpose) -> Pipelined<D>, protocol: &str) {
    const COUNT: usize = 200;
    let mut cluster = Cluster::start(3);
    cluster[1].client().declare("q");
    let owner = cluster.owner_of("q");
    let [first, second] = cluster.others(owner);
    let (mut writer, mut reader) = (
        connect(&cluster[first], PUBLISH),
        connect(
            &cluster[second],
            Purpose::Consume {
                queue: "q",
                prefetch: 7,
            },
        ),
    );
    assert_eq!(
        each(
            &cluster[first].api().get("connections").expect(200),
            "protocol"
        ),
        json!([protocol, protocol])
    );
    (0..COUNT).for_each(|number| writer.publish(number.to_string().as_bytes()));
    writer.next_events().unwrap();
    let mut bodies = Vec::new();
    while bodies.len() < COUNT {
        let is_first = bodies.is_empty();
        for event in reader.next_events().unwrap() {
            let Event::Delivery {
                body,
                is_redelivered,
            } = event
            else {
                panic!("{event:?}")
            };
            assert!(is_redelivered || !bodies.contains(&body));
            bodies.extend(Some(body).filter(|body| !bodies.contains(body)));
        }
        if is_first {
            cluster[owner].kill();
        }
        reader.acknowledge();
    }
    assert_eq!(
        bodies,
        Vec::from_iter((0..COUNT).map(|number| number.to_string().into_bytes()))
    );
    reader.stream.write_all(&reader.output).unwrap();
    postern_integration_tests::wait_until("every message is acknowledged", || {
        cluster
            .postgres
            .number("SELECT messages FROM postern.queue_summaries WHERE queue = 'q'")
            == 0
    });
}

#[test]
fn a_stomp_subscription_outlives_its_queues_owner() {
    outlives_the_owner(stomp, "STOMP 1.2");
}

#[test]
fn an_amqp1_link_outlives_its_queues_owner() {
    outlives_the_owner(amqp1, "AMQP 1-0");
}

#[test]
fn a_stomp_client_comes_through_a_balancer_and_tls() {
    let node = BehindBalancer::start("stomp");
    let _open = Pipelined::<Stomp, _>::over(node.connect(), PUBLISH).ready();
    node.assert_lists_one_client_with_tls_and_its_real_address();
}
