//! Behind a balancer that speaks the PROXY protocol, a node knows its real clients.

use std::io::Write;

use postern_integration_tests::{Cluster, Wire, each};
use serde_json::json;

const VERSION_2: &[u8] =
    b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0f\xc0\0\x02\x08\xc0\0\x02\x01\x30\x39\x16\x28\x04\0\0";

#[test]
fn a_header_names_the_client_and_is_required_only_where_it_is_turned_on() {
    let cluster = Cluster::start_with(1, &[("proxy_protocol", "amqp")]);
    let connect = |header: &[u8]| {
        let mut wire = Wire::connect(cluster[1].amqp_address());
        wire.0.write_all(header).unwrap();
        wire.log_in_as("guest", "guest")
    };
    let headers: [&[u8]; 4] = [
        b"PROXY TCP4 192.0.2.7 192.0.2.1 12345 5672\r\n",
        b"PROXY TCP6 2001:db8::7 2001:db8::1 1 2\r\n",
        VERSION_2,
        b"PROXY UNKNOWN\r\n",
    ];
    let _open = headers.map(|header| connect(header).unwrap());
    let _native = cluster[1].client();
    let listed = cluster[1].api().get("connections").expect(200);
    assert_eq!(
        each(&listed, "peer_host"),
        json!([
            "192.0.2.7",
            "2001:db8::7",
            "192.0.2.8",
            "127.0.0.1",
            "127.0.0.1"
        ])
    );
    assert_eq!(listed[2]["name"], "192.0.2.8:12345 -> 192.0.2.1:5672");

    for wrong in [
        &b""[..],
        b"PROXY TCP4 nonsense\r\n",
        &[&b"PROXY"[..], &[b' '; 200]].concat(),
    ] {
        assert!(connect(wrong).is_err());
    }
}
