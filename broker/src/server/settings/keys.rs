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
            /// A TOML file of settings
            #[arg(long, value_name = "FILE")]
            pub config: Option<PathBuf>,
            $(
                #[arg(long, value_name = $placeholder)]
                #[arg(help = concat!($help $(, " [default: ", $default, "]")?).trim_start())]
                $name: Option<Secret>,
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
    /// Folder for the Raft log and the private database
    data_dir "FOLDER" = "./postern-data" => folder -> PathBuf;
    /// PostgreSQL to use; without it, Postern runs a private one under data_dir
    database_url "URL" => database_url -> Option<Secret>;
    /// This node's number, from 1 to 65535
    node_id "ID" = "1" => node_id -> u64;
    /// The founding members, the same on each: 1=host:port,2=host:port,3=host:port
    peers "LIST" => peers -> BTreeMap<u64, String>;
    /// The name that clients are given for this node; by default its host in peers, else in native_addr
    advertised_host "HOST" => advertised_host -> String;
    /// What nodes prove to each other; required with peers
    cluster_secret "SECRET" => secret -> Option<Secret>;
    /// Name of the first administrator
    admin_user "NAME" = "guest" => user_name -> String;
    /// Password of the first administrator; without it, Postern is in local mode
    admin_password "SECRET" => secret -> Option<Secret>;
    /// Address for the native protocol
    native_addr "ADDRESS" = "127.0.0.1:5678" => listen_address -> SocketAddr;
    /// Address for AMQP 0-9-1 and 1.0
    amqp_addr "ADDRESS" = "127.0.0.1:5672" => listen_address -> SocketAddr;
    /// Address for MQTT, also over WebSocket, such as 127.0.0.1:1883; without it, MQTT is off
    mqtt_addr "ADDRESS" => optional_address -> Option<SocketAddr>;
    /// Address for STOMP, also over WebSocket, such as 127.0.0.1:61613; without it, STOMP is off
    stomp_addr "ADDRESS" => optional_address -> Option<SocketAddr>;
    /// Address for HTTP messaging
    http_addr "ADDRESS" = "127.0.0.1:7800" => listen_address -> SocketAddr;
    /// Address for the management API
    management_addr "ADDRESS" = "127.0.0.1:15672" => listen_address -> SocketAddr;
    /// Address for /metrics, /healthz and /readyz
    metrics_addr "ADDRESS" = "127.0.0.1:15692" => listen_address -> SocketAddr;
    /// Address for Raft and forwarding between nodes
    peer_addr "ADDRESS" = "127.0.0.1:25672" => listen_address -> SocketAddr;
    /// The node's certificate chain, in PEM; with it, every listener takes only TLS
    tls_cert_file "FILE" => file -> Option<PathBuf>;
    /// Its private key, in PEM
    tls_key_file "FILE" => file -> Option<PathBuf>;
    /// Who may vouch for other nodes' certificates, in PEM; by default the system's authorities
    tls_ca_file "FILE" => file -> Option<PathBuf>;
    /// Listeners that do without TLS even so: native, amqp, mqtt, stomp, http, management, metrics, peer
    plain_listeners "LIST" => choices -> Vec<Listener>;
    /// Listeners whose clients come through a balancer that sends the PROXY protocol's header: native, amqp, mqtt, stomp
    proxy_protocol "LIST" => choices -> Vec<Listener>;
    /// Who may vouch for AMQP clients' certificates, in PEM; with it, such a client may log in by EXTERNAL
    amqp_client_ca_file "FILE" => file -> Option<PathBuf>;
    /// Whether an AMQP client without such a certificate is refused
    amqp_requires_client_cert "BOOLEAN" = "false" => boolean -> bool;
    /// The part of that certificate that names the user: distinguished_name, common_name, dns, email or uri
    amqp_cert_login_from "PART" = "distinguished_name" => choice -> LoginFrom;
    /// This broker's name in OAuth 2 tokens; with it, a token counts as a password
    oauth_resource_server_id "NAME" => text -> Option<String>;
    /// The provider of those tokens, whose OpenID configuration names its keys
    oauth_issuer "LOCATION" => web_address -> Option<String>;
    /// Where the provider's keys are, in place of oauth_issuer
    oauth_jwks_url "LOCATION" => web_address -> Option<String>;
    /// The provider's keys, as a JSON Web Key Set or one public key in PEM, in place of oauth_issuer
    oauth_key_file "FILE" => file -> Option<PathBuf>;
    /// Who may vouch for the provider's certificate, in PEM; by default the system's authorities
    oauth_ca_file "FILE" => file -> Option<PathBuf>;
    /// Whether a token's audience must include oauth_resource_server_id
    oauth_verifies_audience "BOOLEAN" = "true" => boolean -> bool;
    /// What this broker's scopes start with, or '' for nothing; by default oauth_resource_server_id and a dot
    oauth_scope_prefix "TEXT" => text -> Option<String>;
    /// Claims that hold scopes beside scope, such as roles or realm_access.roles
    oauth_scope_claims "LIST" => texts -> Vec<String>;
    /// Scopes that stand for others: admin=rabbitmq.tag:administrator rabbitmq.read:*/*
    oauth_scope_aliases "LIST" => aliases -> BTreeMap<String, String>;
    /// Claims that name the user, tried before sub and client_id
    oauth_username_claims "LIST" => texts -> Vec<String>;
    /// The origins whose web pages may use HTTP messaging and WebSockets, such as https://app.example.com
    http_origins "LIST" => origins -> Vec<String>;
    /// The only names, addresses and ranges that webhooks may reach, such as hooks.example.com or 10.0.0.0/8
    outbound_hosts "LIST" => outbound_hosts -> OutboundHosts;
    /// Who may vouch for webhooks' certificates, in PEM; by default the system's authorities
    outbound_ca_file "FILE" => file -> Option<PathBuf>;
    /// A definitions file, or a folder of .json ones, to import at each start
    load_definitions "FILE" => file -> Option<PathBuf>;
    /// Whether /metrics also has the rabbitmq_ series that RabbitMQ's queue alerts and dashboards read
    rabbitmq_metrics "BOOLEAN" = "false" => boolean -> bool;
    /// How long audit records are kept, such as 90d; without it, for ever
    audit_retention "DURATION" => retention -> Option<Duration>;
    /// How long after a delivery postern.ack can judge its receipt
    receipt_lifetime "DURATION" = "1h" => duration -> Duration;
    /// Longest that an MQTT session outlasts its connection, or '' for no limit
    mqtt_max_session_expiry "DURATION" = "1d" => retention -> Option<Duration>;
    /// Time a native consumer has to settle a delivery
    native_ack_timeout "DURATION" = "30s" => duration -> Duration;
    /// Time an AMQP, MQTT or STOMP consumer has to settle a delivery
    amqp_ack_timeout "DURATION" = "30m" => duration -> Duration;
    /// Time an HTTP consumer has to settle a message, unless it asks for another
    http_ack_timeout "DURATION" = "5m" => duration -> Duration;
    /// Most ready messages in a topic that HTTP creates
    http_topic_capacity "COUNT" = "1000000" => count -> u64;
    /// Time a client has to log in
    login_timeout "DURATION" = "10s" => duration -> Duration;
    /// A client that reads nothing for this long is closed
    write_timeout "DURATION" = "30s" => duration -> Duration;
    /// Deadline on each database call
    database_timeout "DURATION" = "10s" => duration -> Duration;
    /// Most sessions that this node has on the database, at least 5
    max_database_sessions "COUNT" = "6" => database_connections -> usize;
    /// Whether to create Postern's tables in a database that has a publication FOR ALL TABLES
    allow_all_tables_publication "BOOLEAN" = "false" => boolean -> bool;
    /// Raft log entries between snapshots
    raft_snapshot_interval "COUNT" = "5000" => count -> u64;
    /// Most client connections that this node accepts
    max_connections "COUNT" = "10000" => count -> usize;
    /// Most channels on an AMQP connection
    max_channels "COUNT" = "2047" => channels -> u16;
    /// Most queues in the cluster
    max_queues "COUNT" = "100000" => count -> usize;
    /// Most bindings in the cluster
    max_bindings "COUNT" = "500000" => count -> usize;
    /// Largest body of a message, up to 32MiB
    max_message_size "SIZE" = "16MiB" => size -> usize;
    /// Memory for messages wherever they wait in this node, incoming_memory included
    message_memory "SIZE" = "512MiB" => total_memory -> usize;
    /// Memory for messages over 64KiB between their first byte and their commit; further ones wait
    incoming_memory "SIZE" = "64MiB" => memory -> usize;
    /// Most that a message's headers and properties take together
    max_header_size "SIZE" = "1MiB" => size -> usize;
    /// Most levels of tables and arrays in a message's headers
    max_header_depth "COUNT" = "64" => count -> usize;
    /// Different wrong passwords for one user from one address, after which its logins are slowed
    max_wrong_passwords "COUNT" = "5" => wrong_passwords -> usize;
    /// error, warn, info, debug or trace
    log_level "LEVEL" = "info" => choice -> LogLevel;
    /// text or json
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
