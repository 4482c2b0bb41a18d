//! MQTT is off until it has an address, and takes TLS, the PROXY protocol and WebSockets there.

use postern_integration_tests::mqtt::{CONNACK, Device, PINGREQ, PINGRESP, Packet};
use postern_integration_tests::{Cluster, Wire};
use tungstenite::{ClientRequestBuilder, Error, HandshakeError, Message};

use super::named;
use crate::proxy_protocol::BehindBalancer;

#[test]
fn it_is_off_without_an_address() {
    let cluster = Cluster::start_with(1, &[("mqtt_addr", ""), ("stomp_addr", "")]);
    let listeners = &cluster[1].api().get("overview").expect(200)["listeners"];
    assert!(listeners.to_string().contains("amqp") && !listeners.to_string().contains("mqtt"));
    assert!(!listeners.to_string().contains("stomp"));
}

#[test]
fn a_client_comes_through_a_balancer_and_tls() {
    let node = BehindBalancer::start("mqtt");
    assert!(Device::over(node.connect_without_tls(), named("plain")).is_none());

    let mut device = Device::over(node.connect(), named("secure")).unwrap();
    device.subscribe("t", 1);
    node.assert_lists_one_client_with_tls_and_its_real_address();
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
