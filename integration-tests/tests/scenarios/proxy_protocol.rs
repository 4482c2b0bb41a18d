//! Behind a balancer that speaks the PROXY protocol, a node knows its real clients.

use std::io::Write;
use std::net::TcpStream;

use postern_integration_tests::{Cluster, Wire, each, scratch_folder};
use rustls::{ClientConnection, StreamOwned};
use serde_json::json;
use tempfile::TempDir;

use crate::tls::{issue, secured};

const VERSION_2: &[u8] =
    b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0f\xc0\0\x02\x08\xc0\0\x02\x01\x30\x39\x16\x28\x04\0\0";

/// A node that wants a PROXY header and then TLS from the clients of one protocol.
pub struct BehindBalancer {
    cluster: Cluster,
    address: String,
    authority: String,
    _certificates: TempDir,
}

impl BehindBalancer {
    pub fn start(protocol: &str) -> Self {
        let folder = scratch_folder();
        let [authority, certificate, key] = issue(folder.path(), "node");
        let settings = [
            ("tls_cert_file", &*certificate),
            ("tls_key_file", &key),
            ("plain_listeners", "management,metrics"),
            ("proxy_protocol", protocol),
        ];
        let cluster = Cluster::start_with(1, &settings);
        Self {
            address: cluster[1].settings[&*format!("{protocol}_addr")].clone(),
            cluster,
            authority,
            _certificates: folder,
        }
    }

    pub fn connect_without_tls(&self) -> TcpStream {
        let Wire(mut socket) = Wire::connect(&self.address);
        let header = b"PROXY TCP4 192.0.2.7 192.0.2.1 12345 443\r\n";
        socket.write_all(header).unwrap();
        socket
    }

    pub fn connect(&self) -> StreamOwned<ClientConnection, TcpStream> {
        secured(self.connect_without_tls(), &self.authority)
    }

    #[track_caller]
    pub fn assert_lists_one_client_with_tls_and_its_real_address(&self) {
        let listed = self.cluster[1].api().get("connections").expect(200);
        assert_eq!(
            [each(&listed, "peer_host"), each(&listed, "ssl")],
            [json!(["192.0.2.7"]), json!([true])]
        );
    }
}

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
