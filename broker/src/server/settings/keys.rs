//! The table of keys. Each row becomes a field of `Settings`, a flag, a variable and a key of the file.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use postern_catalog::Quota;
use postern_protocol::MessageLimits;

use super::texts::Texts;
use super::{Listener, LogFormat, LogLevel, Secret, SettingsError, parse};
use crate::frontends::amqp::LoginFrom;
use crate::session::OutboundHosts;

pub(super) struct Key {
    pub name: &'static str,
    /// A key without a default is `None` or empty until it is set.
    pub default: Option<&'static str>,
    placeholder: &'static str,
}

impl Key {
    /// Finds a key however it is capitalised, with hyphens or underscores.
    pub fn find(spelling: &str) -> Option<&'static Key> {
        let name = spelling.trim().to_ascii_lowercase().replace('-', "_");
        KEYS.iter().find(|key| key.name == name)
    }

    pub fn is_boolean(&self) -> bool {
        self.placeholder == "BOOLEAN"
    }

    pub fn is_list(&self) -> bool {
        self.placeholder == "LIST"
    }

    pub fn is_secret(&self) -> bool {
        matches!(self.placeholder, "SECRET" | "URL")
    }
}

macro_rules! keys {
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
    ($(#[doc = $help:literal] $name:ident $placeholder:literal $(= $default:literal)? => $parser:ident -> $type:ty;)*) => {
        pub(super) const KEYS: &[Key] = &[$(
            Key { name: stringify!($name), default: keys!(@default $($default)?), placeholder: $placeholder }
        ),*];

        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(#[doc = $help] pub $name: $type,)*
            /// What looked wrong but was not an error, to be logged once logging has started.
            pub warnings: Vec<String>,
        }

        // Flags stay unparsed here, so that every source gets the same checks and messages.
        #[derive(clap::Args, Clone, Debug, Default)]
        #[command(next_help_heading = "Settings (each also a key of the file and a POSTERN_<KEY> variable)")]
        pub struct SettingsArgs {
            /// TOML file of settings; environment variables and flags override it
            #[arg(long, value_name = "FILE")]
            pub config: Option<PathBuf>,
            $(
                #[arg(long, value_name = $placeholder)]
                #[arg(help = concat!($help $(, " [default: ", $default, "]")?).trim_start())]
                pub(crate) $name: Option<Secret>,
            )*
        }

        impl SettingsArgs {
            pub(super) fn given(&self) -> impl Iterator<Item = (&'static str, &str)> {
                [$((stringify!($name), &self.$name)),*]
                    .into_iter()
                    .filter_map(|(name, flag)| Some((name, flag.as_ref()?.expose())))
            }
        }

        impl Settings {
            pub(super) fn parse_each_key(texts: &Texts) -> Result<Self, SettingsError> {
                let is_secret = |name| Key::find(name).is_some_and(Key::is_secret);
                Ok(Self {
                    $($name: texts.parse(stringify!($name), is_secret(stringify!($name)), parse::$parser)?,)*
                    warnings: Vec::new(),
                })
            }
        }
    };
}

keys! {
    /// Directory for this node's Raft log, and for the private PostgreSQL if there is one
    data_dir "FOLDER" = "./postern-data" => folder -> PathBuf;
    /// PostgreSQL URL, such as postgres://user:password@host:5432/database; if unset, Postern runs a private PostgreSQL under data_dir
    database_url "URL" => database_url -> Option<Secret>;
    /// This node's id, from 1 to 65535, unique in the cluster
    node_id "ID" = "1" => node_id -> u64;
    /// Ids and peer addresses of the cluster's initial members, the same on each of them: 1=host:port,2=host:port,3=host:port
    peers "LIST" => peers -> BTreeMap<u64, String>;
    /// Host name that clients are told to use for this node; by default, this node's host in peers, or else in native_addr
    advertised_host "HOST" => advertised_host -> String;
    /// Shared secret with which the nodes authenticate each other; required if peers is set
    cluster_secret "SECRET" => secret -> Option<Secret>;
    /// Name of the administrator that is created at the first start
    admin_user "NAME" = "guest" => user_name -> String;
    /// Password of that first administrator; if unset, Postern runs in local mode: guest/guest can log in, and it listens only on loopback
    admin_password "SECRET" => secret -> Option<Secret>;
    /// Listen address for the native protocol (JSON or MessagePack over TCP)
    native_addr "ADDRESS" = "127.0.0.1:5678" => listen_address -> SocketAddr;
    /// Listen address for AMQP 0-9-1 and 1.0
    amqp_addr "ADDRESS" = "127.0.0.1:5672" => listen_address -> SocketAddr;
    /// Listen address for MQTT and MQTT over WebSocket, such as 127.0.0.1:1883; if unset, MQTT is off
    mqtt_addr "ADDRESS" => optional_address -> Option<SocketAddr>;
    /// Listen address for STOMP and STOMP over WebSocket, such as 127.0.0.1:61613; if unset, STOMP is off
    stomp_addr "ADDRESS" => optional_address -> Option<SocketAddr>;
    /// Listen address for publishing and consuming over HTTP
    http_addr "ADDRESS" = "127.0.0.1:7800" => listen_address -> SocketAddr;
    /// Listen address for the management API and the web console
    management_addr "ADDRESS" = "127.0.0.1:15672" => listen_address -> SocketAddr;
    /// Listen address for /metrics, /healthz and /readyz
    metrics_addr "ADDRESS" = "127.0.0.1:15692" => listen_address -> SocketAddr;
    /// Listen address for traffic between nodes (Raft and forwarded requests)
    peer_addr "ADDRESS" = "127.0.0.1:25672" => listen_address -> SocketAddr;
    /// PEM file with this node's certificate chain; if set, every listener requires TLS unless it is in plain_listeners
    tls_cert_file "FILE" => file -> Option<PathBuf>;
    /// PEM file with the unencrypted private key for tls_cert_file
    tls_key_file "FILE" => file -> Option<PathBuf>;
    /// PEM file of CA certificates for verifying other nodes; by default, the system's trust store
    tls_ca_file "FILE" => file -> Option<PathBuf>;
    /// Comma-separated listeners that do not use TLS even if tls_cert_file is set: native, amqp, mqtt, stomp, http, management, metrics, peer
    plain_listeners "LIST" => choices -> Vec<Listener>;
    /// Comma-separated listeners that require a PROXY protocol header from a load balancer: native, amqp, mqtt, stomp
    proxy_protocol "LIST" => choices -> Vec<Listener>;
    /// PEM file of CA certificates for verifying AMQP clients; a client with a valid certificate can log in with the EXTERNAL mechanism
    amqp_client_ca_file "FILE" => file -> Option<PathBuf>;
    /// Whether to refuse AMQP clients that have no certificate signed by a CA in amqp_client_ca_file
    amqp_requires_client_cert "BOOLEAN" = "false" => boolean -> bool;
    /// Field of a client certificate to use as the user name: distinguished_name, common_name, dns, email or uri
    amqp_cert_login_from "PART" = "distinguished_name" => choice -> LoginFrom;
    /// This broker's resource server id in OAuth 2 tokens; if set, clients can give a token as their password
    oauth_resource_server_id "NAME" => text -> Option<String>;
    /// URL of the OAuth 2 issuer, whose signing keys are found by OpenID Connect discovery
    oauth_issuer "LOCATION" => web_address -> Option<String>;
    /// URL of the token signing keys (a JSON Web Key Set), as an alternative to oauth_issuer
    oauth_jwks_url "LOCATION" => web_address -> Option<String>;
    /// File with the token signing keys (a JSON Web Key Set, or one PEM public key), as an alternative to oauth_issuer
    oauth_key_file "FILE" => file -> Option<PathBuf>;
    /// PEM file of CA certificates for verifying the OAuth 2 provider; by default, the system's trust store
    oauth_ca_file "FILE" => file -> Option<PathBuf>;
    /// Whether a token's audience (aud) must include oauth_resource_server_id
    oauth_verifies_audience "BOOLEAN" = "true" => boolean -> bool;
    /// Prefix of the token scopes that apply to this broker, or '' for none; by default, oauth_resource_server_id followed by a dot
    oauth_scope_prefix "TEXT" => text -> Option<String>;
    /// Comma-separated token claims to read scopes from, in addition to scope, such as roles or realm_access.roles
    oauth_scope_claims "LIST" => texts -> Vec<String>;
    /// Comma-separated aliases that each expand to one or more scopes, such as 'admin=rabbitmq.tag:administrator rabbitmq.read:*/*'
    oauth_scope_aliases "LIST" => aliases -> BTreeMap<String, String>;
    /// Comma-separated token claims to take the user name from, tried before sub and client_id
    oauth_username_claims "LIST" => texts -> Vec<String>;
    /// Comma-separated origins whose web pages may use HTTP messaging and WebSockets (CORS), such as https://app.example.com
    http_origins "LIST" => origins -> Vec<String>;
    /// Comma-separated host names, addresses and ranges that webhooks may call, such as hooks.example.com or 10.0.0.0/8; all others are refused
    outbound_hosts "LIST" => outbound_hosts -> OutboundHosts;
    /// PEM file of CA certificates for verifying webhook endpoints; by default, the system's trust store
    outbound_ca_file "FILE" => file -> Option<PathBuf>;
    /// Definitions file, or directory of .json definitions files, to import at every start
    load_definitions "FILE" => file -> Option<PathBuf>;
    /// Whether /metrics also exports the rabbitmq_ series that RabbitMQ's queue alerts and dashboards use
    rabbitmq_metrics "BOOLEAN" = "false" => boolean -> bool;
    /// How long to keep audit records, such as 90d; if unset, they are never deleted
    audit_retention "DURATION" => retention -> Option<Duration>;
    /// How long after a delivery its receipt can be used with postern.ack in SQL; an older receipt may be refused
    receipt_lifetime "DURATION" = "1h" => duration -> Duration;
    /// Maximum time to keep an MQTT session after its client disconnects, or '' for no limit
    mqtt_max_session_expiry "DURATION" = "1d" => retention -> Option<Duration>;
    /// How long a native protocol consumer has to acknowledge or reject a message
    native_ack_timeout "DURATION" = "30s" => duration -> Duration;
    /// How long an AMQP, MQTT or STOMP consumer has to acknowledge or reject a message before its channel or connection is closed
    amqp_ack_timeout "DURATION" = "30m" => duration -> Duration;
    /// How long an HTTP consumer has to acknowledge or reject a message, unless its request sets visibility
    http_ack_timeout "DURATION" = "5m" => duration -> Duration;
    /// Maximum number of ready messages in a topic that is created over HTTP
    http_topic_capacity "COUNT" = "1000000" => count -> u64;
    /// How long a client has to log in after it connects
    login_timeout "DURATION" = "10s" => duration -> Duration;
    /// Close a client's connection if the client reads nothing that is sent to it for this long
    write_timeout "DURATION" = "30s" => duration -> Duration;
    /// Timeout for each database call
    database_timeout "DURATION" = "10s" => duration -> Duration;
    /// Maximum number of connections that this node opens to PostgreSQL, from 5 to 100
    max_database_sessions "COUNT" = "6" => database_connections -> usize;
    /// Whether Postern may create its tables in a database that has a logical replication publication FOR ALL TABLES
    allow_all_tables_publication "BOOLEAN" = "false" => boolean -> bool;
    /// Number of Raft log entries between snapshots
    raft_snapshot_interval "COUNT" = "5000" => count -> u64;
    /// Maximum number of client connections to this node
    max_connections "COUNT" = "10000" => count -> usize;
    /// Maximum number of channels on an AMQP connection
    max_channels "COUNT" = "2047" => channels -> u16;
    /// Maximum number of queues in the cluster
    max_queues "COUNT" = "100000" => count -> usize;
    /// Maximum number of bindings in the cluster
    max_bindings "COUNT" = "500000" => count -> usize;
    /// Maximum size of a message body, up to 32MiB
    max_message_size "SIZE" = "16MiB" => size -> usize;
    /// Total memory that this node may use to hold messages, including incoming_memory
    message_memory "SIZE" = "512MiB" => total_memory -> usize;
    /// Memory for receiving messages larger than 64KiB until they are committed; when it is used up, further large messages wait
    incoming_memory "SIZE" = "64MiB" => memory -> usize;
    /// Maximum combined size of a message's headers and properties
    max_header_size "SIZE" = "1MiB" => size -> usize;
    /// Maximum nesting depth of tables and arrays in a message's headers
    max_header_depth "COUNT" = "64" => count -> usize;
    /// Number of different wrong passwords for one user from one address before further logins are throttled
    max_wrong_passwords "COUNT" = "5" => wrong_passwords -> usize;
    /// Least severe level to log: error, warn, info, debug or trace
    log_level "LEVEL" = "info" => choice -> LogLevel;
    /// Log format: text or json
    log_format "FORMAT" = "text" => choice -> LogFormat;
}

impl Settings {
    /// Every listening address, with its key.
    pub(crate) fn addresses(&self) -> Vec<(&'static str, SocketAddr)> {
        let optional = [
            ("mqtt_addr", self.mqtt_addr),
            ("stomp_addr", self.stomp_addr),
        ]
        .into_iter()
        .filter_map(|(key, address)| Some((key, address?)));
        let always = [
            ("native_addr", self.native_addr),
            ("amqp_addr", self.amqp_addr),
            ("http_addr", self.http_addr),
            ("management_addr", self.management_addr),
            ("metrics_addr", self.metrics_addr),
            ("peer_addr", self.peer_addr),
        ];
        always.into_iter().chain(optional).collect()
    }

    /// With no administrator's password, `guest`/`guest` logs in and only loopback is served.
    pub fn is_local_mode(&self) -> bool {
        self.admin_password.is_none()
    }

    pub(crate) fn message_limits(&self) -> MessageLimits {
        MessageLimits {
            body_bytes: self.max_message_size,
            header_bytes: self.max_header_size,
            header_depth: self.max_header_depth,
        }
    }

    pub(crate) fn quota(&self) -> Quota {
        Quota {
            queues: self.max_queues,
            bindings: self.max_bindings,
        }
    }

    pub(super) fn own_peer_host(&self) -> Option<&str> {
        let (host, _port) = parse::host_and_port(self.peers.get(&self.node_id)?)?;
        Some(host)
    }
}
