//! Clients that break the protocol. Each is told why, and pays with its own connection alone.

use std::io::{self, Write};
use std::net::Shutdown;
use std::thread;

use postern_integration_tests::{Client, Cluster, framed, wait_until};
use serde_json::json;

#[track_caller]
fn assert_closed(client: &mut Client, code: &str, cause: &str) {
    let frame = client.read_frame().expect("closed without a reason");
    let error = if frame["type"] == "RESPONSE" {
        &frame["error"]
    } else {
        &frame["payload"]
    };
    assert!(
        error["code"] == code && error["message"].as_str().unwrap().contains(cause),
        "{frame}"
    );
    assert_eq!(client.read_frame(), None);
}

#[test]
fn a_bad_frame_ends_the_connection_and_loses_nothing() {
    let cluster = Cluster::start(1);
    let mut bystander = cluster[1].client();
    bystander.ok(
        "QUEUE_DECLARE",
        json!({ "name": "held", "maxDeliveryCount": 100 }),
    );
    bystander.declare("q");
    bystander.publish("held", "m");
    let envelope = |key: &str, value| {
        let mut envelope = Client::envelope(1, "HEARTBEAT", json!({}));
        envelope[key] = value;
        framed(envelope.to_string().as_bytes())
    };
    let deep = format!(
        r#"{{"requestId":"1","payload":{}{}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let cases = [
        (vec![0; 4], "says 0"),
        (
            [&((1_u32 << 20) + 1).to_be_bytes()[..], &[b' '; 100_000]].concat(),
            "says 1048577",
        ),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "1 to 1048576 bytes"),
        (framed(b"{\"a\":\"\xff\"}"), "UTF-8"),
        (framed(b"{\"version\":1,"), "cannot be read"),
        (framed(b"[]"), "must be an object"),
        (framed(deep.as_bytes()), "nest"),
        (envelope("version", json!(2)), "version"),
        (envelope("type", json!("EVENT")), "type"),
        (envelope("requestId", json!(7)), "requestId"),
        (envelope("payload", json!("text")), "payload"),
        (framed(b"torn off")[..7].to_vec(), "middle of a frame"),
    ];
    for (index, (bytes, cause)) in cases.iter().enumerate() {
        let mut client = cluster[1].client();
        client.consume("held", 1);
        assert_eq!(client.delivery()["body"], "m");
        client.begin_publish("q", index);
        client.write(bytes);
        client.stream().shutdown(Shutdown::Write).unwrap();
        assert_eq!(client.read_frame().unwrap()["success"], true);
        assert_closed(&mut client, "ERR_INVALID_PROTOCOL", cause);
    }
    assert_eq!(bystander.drain("held"), ["m"]);
    assert_eq!(bystander.drain("q"), (0..cases.len()).collect::<Vec<_>>());
}

#[test]
fn a_client_that_stalls_is_closed() {
    let cluster = Cluster::start_with(1, &[("login_timeout", "2s"), ("write_timeout", "1s")]);
    let (mut mute, torn) = (Client::open(cluster[1].address()), &mut cluster[1].client());
    let (mut idle, mut silent) = (
        cluster[1].client(),
        Client::with_options(cluster[1].address(), json!({ "heartbeat": 1 })),
    );
    torn.write(&[0, 0, 0, 9, b'{']);
    assert_closed(&mut mute, "ERR_CONNECTION_CLOSED", "did not log in");
    assert_closed(torn, "ERR_INVALID_PROTOCOL", "middle of a frame");
    assert_closed(&mut silent, "ERR_CONNECTION_CLOSED", "heartbeat");
    idle.ok("HEARTBEAT", json!({}));
}

#[test]
fn a_client_that_never_reads_is_closed_and_its_messages_return() {
    let mut cluster = Cluster::start_with(1, &[("write_timeout", "1s")]);
    let (mut client, mut deaf) = (cluster[1].client(), cluster[1].client());
    client.declare("q");
    client.publish_all("q", vec!["x".repeat(100_000); 200]);
    deaf.consume("q", 65_535);
    wait_until("it is closed", || {
        cluster[1].process().log().contains("read nothing")
    });
    cluster.wait_for_queue("q", "messages_ready", 200);
    assert!(
        cluster.metrics().of_queue("q", "delivered_total") < Some(150),
        "deliveries piled up in the node"
    );
    assert_eq!(client.drain("q").len(), 200);
}

#[test]
fn a_client_that_never_stops_sending_must_still_log_in() {
    let mut cluster = Cluster::start_with(1, &[("login_timeout", "2s")]);
    let client = Client::open(cluster[1].address());
    let frames = framed(
        Client::envelope(1, "HEARTBEAT", json!({}))
            .to_string()
            .as_bytes(),
    )
    .repeat(2000);
    let (mut writer, mut reader) = (
        client.stream().try_clone().unwrap(),
        client.stream().try_clone().unwrap(),
    );
    thread::spawn(move || while writer.write_all(&frames).is_ok() {});
    thread::spawn(move || io::copy(&mut reader, &mut io::sink()));
    wait_until("it is closed", || {
        cluster[1].process().log().contains("did not log in")
    });
}
