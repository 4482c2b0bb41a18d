//! Builds what each protocol is handed.

use std::sync::Arc;

use postern_protocol::http::{TopicSettings, WhenFull};

use super::admin::AdminParts;
use super::base::Base;
use super::engine::EngineParts;
use crate::frontends::amqp::AmqpResources;
use crate::frontends::connection::{Acceptor, ConnectionResources};
use crate::frontends::http::HttpResources;
use crate::frontends::management::{ClusterLimits, ManagementResources};
use crate::frontends::monitoring::Monitored;
use crate::frontends::mqtt::{MqttResources, MqttSessions};
use crate::frontends::native::NativeResources;
use crate::frontends::stomp::StompResources;
use crate::frontends::web::Gate;
use crate::server::settings::Settings;
use crate::session::Sessions;

pub struct Frontends {
    pub acceptor: Acceptor,
    pub amqp: Arc<AmqpResources>,
    pub native: Arc<NativeResources>,
    pub mqtt: Arc<MqttResources>,
    pub stomp: Arc<StompResources>,
    pub http: HttpResources,
    pub management: ManagementResources,
    pub monitored: Arc<Monitored>,
}

impl Frontends {
    pub fn new(
        settings: &Settings,
        base: &Base,
        engine: &EngineParts,
        sessions: &Arc<Sessions>,
        admin: &AdminParts,
    ) -> Self {
        let connection = ConnectionResources {
            cluster: base.cluster.clone(),
            reader: sessions.poller.reader.clone(),
            memory: base.memory.clone(),
            clock: base.clock.clone(),
            login_timeout: settings.login_timeout,
            write_timeout: settings.write_timeout,
        };
        let gate = Arc::new(Gate {
            cluster: base.cluster.clone(),
            stopping: base.stopping.clone(),
            ingress: base.memory.incoming.clone(),
            body_timeout: settings.write_timeout,
            is_local_mode: settings.is_local_mode(),
            origins: None,
        });
        let messaging_gate = Arc::new(Gate {
            origins: Some(settings.http_origins.clone()),
            ..Gate::clone(&gate)
        });
        Self {
            acceptor: Acceptor {
                resources: Arc::new(connection),
                connections: sessions.connections.clone(),
                readiness: admin.readiness.clone(),
                arbiters: engine.arbiters.clone(),
                gauges: base.metrics.connections.clone(),
                gate: messaging_gate.clone(),
            },
            amqp: Arc::new(AmqpResources {
                sessions: sessions.clone(),
                readiness: admin.readiness.clone(),
                ack_timeout: settings.amqp_ack_timeout,
                max_channels: settings.max_channels,
                login_from: settings.amqp_cert_login_from,
                started: admin.stats.started,
            }),
            native: Arc::new(NativeResources {
                sessions: sessions.clone(),
                ack_timeout: settings.native_ack_timeout,
            }),
            mqtt: Arc::new(MqttResources {
                all: Arc::new(MqttSessions::new(
                    sessions.clone(),
                    base.store.mqtt.clone(),
                    admin.stats.clone(),
                )),
                ack_timeout: settings.amqp_ack_timeout,
                max_session_expiry: settings.mqtt_max_session_expiry,
            }),
            stomp: Arc::new(StompResources {
                sessions: sessions.clone(),
                ack_timeout: settings.amqp_ack_timeout,
            }),
            http: HttpResources {
                gate: messaging_gate,
                sessions: sessions.clone(),
                tools: admin.tools.clone(),
                audit: admin.audit.clone(),
                readiness: admin.readiness.clone(),
                stats: admin.stats.clone(),
                topic_defaults: TopicSettings {
                    capacity: settings.http_topic_capacity,
                    when_full: WhenFull::Reject,
                    retain: None,
                },
                open_connections: base.metrics.connections.with_label_values(&["http"]),
                max_connections: settings.max_connections,
                login_timeout: settings.login_timeout,
            },
            management: ManagementResources {
                gate,
                sessions: sessions.clone(),
                tools: admin.tools.clone(),
                audit: admin.audit.clone(),
                readiness: admin.readiness.clone(),
                stats: admin.stats.clone(),
                limits: Arc::new(ClusterLimits {
                    quota: settings.quota(),
                    has_peers: !settings.peers.is_empty(),
                }),
            },
            monitored: Arc::new(Monitored {
                cluster: base.cluster.clone(),
                readiness: admin.readiness.clone(),
                queues: engine.queues.clone(),
                memory: base.memory.clone(),
                metrics: base.metrics.clone(),
                seats: sessions.seats.clone(),
                has_rabbitmq_series: settings.rabbitmq_metrics,
                clock: base.clock.clone(),
            }),
        }
    }
}
