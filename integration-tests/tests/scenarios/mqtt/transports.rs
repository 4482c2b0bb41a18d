//! MQTT is off until it has an address, and takes TLS, the PROXY protocol and WebSockets there.

use std::io::Write;

use postern_integration_tests::mqtt::{CONNACK, Device, PINGREQ, PINGRESP, Packet};
use postern_integration_tests::{Cluster, Wire, each, scratch_folder};
use serde_json::json;
use tungstenite::{ClientRequestBuilder, Error, HandshakeError, Message};

use super::named;
use crate::tls::{issue, secured};

#[test]
fn it_is_off_without_an_address() {
    let cluster = Cluster::start_with(1, &[("mqtt_addr", ""), ("stomp_addr", "")]);
    let listeners = &cluster[1].api().get("overview").expect(200)["listeners"];
    assert!(listeners.to_string().contains("amqp") && !listeners.to_string().contains("mqtt"));
    assert!(!listeners.to_string().contains("stomp"));
}

#[test]
fn a_client_comes_through_a_balancer_and_tls() {
    let folder = scratch_folder();
    let [authority, certificate, key] = issue(folder.path(), "node");
    let settings = [
        ("tls_cert_file", &*certificate),
        ("tls_key_file", &key),
        ("plain_listeners", "management,metrics"),
        ("proxy_protocol", "mqtt"),
    ];
    let cluster = Cluster::start_with(1, &settings);
    let proxied = || {
        let Wire(mut socket) = Wire::connect(cluster[1].mqtt_address());
        socket
            .write_all(b"PROXY TCP4 192.0.2.7 192.0.2.1 12345 8883\r\n")
            .map(|()| socket)
            .unwrap()
    };
    assert!(Device::over(proxied(), named("plain")).is_none());

    let mut device = Device::over(secured(proxied(), &authority), named("secure")).unwrap();
    device.subscribe("t", 1);
    let listed = cluster[1].api().get("connections").expect(200);
    assert_eq!(
        [each(&listed, "peer_host"), each(&listed, "ssl")],
        [json!(["192.0.2.7"]), json!([true])]
    );
}

#[test]
fn a_websocket_is_only_for_listed_origins_and_may_cut_packets_anywhere() {
    let cluster = Cluster::start_with(1, &[("http_origins", "https://app.example.com")]);
    let address = cluster[1].mqtt_address();
    let open = |origin: &str, subprotocol: &str| {
        let request = ClientRequestBuilder::new(format!("ws://{address}/mqtt").parse().unwrap());
        match tungstenite::client(
            request
                .with_header("Origin", origin)
                .with_sub_protocol(subprotocol),
            Wire::connect(address).0,
        ) {
            Ok((socket, _)) => Ok(socket),
            Err(HandshakeError::Failure(Error::Http(response))) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    };
    assert_eq!(open("https://other.example.com", "mqtt").err(), Some(403));
    assert_eq!(open("https://app.example.com", "chat").err(), Some(400));

    let mut socket = open("https://app.example.com", "mqtt").unwrap();
    let bytes = [Packet::connect(named("page")).encoded(), vec![PINGREQ, 0]].concat();
    socket.send(Message::Ping("still there?".into())).unwrap();
    assert_eq!(socket.read().unwrap(), Message::Pong("still there?".into()));
    bytes
        .chunks(3)
        .for_each(|piece| socket.send(Message::binary(piece.to_vec())).unwrap());
    let mut answers = Vec::new();
    while !answers.ends_with(&[PINGRESP, 0]) {
        answers.extend(socket.read().unwrap().into_data());
    }
    assert_eq!((answers[0], answers[3]), (CONNACK, 0));
    socket.close(None).unwrap();
    assert!(socket.read().unwrap().is_close());
}
