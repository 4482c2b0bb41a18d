//! Connections, with their channels and consumers.

use postern_catalog::NodeId;
use serde_json::{Value, json};

use super::caller::{Caller, InVhost, Manager};
use super::listing::Listing;
use super::{no_content, node_name, ok};
use crate::admin::{ClusterStats, Report};
use crate::engine::Question;
use std::sync::Arc;

use crate::frontends::web::{Answer, ApiError, Path, Query, Route};
use crate::session::{ChannelReport, ConnectionReport, ConsumerReport};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/connections", "List the connections", list).like_rabbitmq(),
        Route::get(
            "/api/vhosts/{vhost}/connections",
            "List a vhost's connections",
            list,
        )
        .like_rabbitmq(),
        Route::get("/api/connections/{name}", "One connection", get).like_rabbitmq(),
        Route::delete("/api/connections/{name}", "Close a connection", close).removes(),
        Route::get(
            "/api/connections/{name}/channels",
            "List a connection's channels",
            channels_of_one,
        )
        .like_rabbitmq(),
        Route::get("/api/channels", "List the channels", list_channels).like_rabbitmq(),
        Route::get(
            "/api/vhosts/{vhost}/channels",
            "List a vhost's channels",
            list_channels,
        )
        .like_rabbitmq(),
        Route::get("/api/channels/{name}", "One channel", get_channel).like_rabbitmq(),
        Route::get("/api/consumers", "List the consumers", list_consumers).like_rabbitmq(),
        Route::get(
            "/api/consumers/{vhost}",
            "List a vhost's consumers",
            list_consumers,
        )
        .like_rabbitmq(),
    ]
}

type Located = (NodeId, ConnectionReport);

async fn gather(stats: &ClusterStats, queue: Option<(String, String)>) -> Vec<Located> {
    let locate = |Report {
                      summary,
                      connections,
                      ..
                  }| {
        connections
            .into_iter()
            .map(move |each| (summary.node, each))
    };
    let mut all: Vec<_> = stats
        .ask_all(Question::Connections(queue))
        .await
        .into_iter()
        .flat_map(locate)
        .collect();
    all.sort_by_key(|(_, connection)| connection.opened_at);
    all
}

/// Without the monitoring tag, only the caller's own.
pub async fn visible(caller: &Caller, stats: &ClusterStats, vhost: Option<&str>) -> Vec<Located> {
    let mut all = gather(stats, None).await;
    all.retain(|(_, ConnectionReport { client, .. })| {
        vhost.is_none_or(|vhost| client.vhost == vhost)
            && (caller.has_tag("monitoring") || client.user == caller.login.name)
    });
    all
}

async fn visible_in(
    caller: &Caller,
    stats: &ClusterStats,
    InVhost { vhost }: InVhost,
) -> Result<Vec<Located>, ApiError> {
    vhost
        .as_ref()
        .map(|vhost| caller.check_sees(vhost))
        .transpose()?;
    Ok(visible(caller, stats, vhost.as_deref()).await)
}

async fn named(caller: &Caller, stats: &ClusterStats, name: &str) -> Result<Located, ApiError> {
    let found = visible(caller, stats, None)
        .await
        .into_iter()
        .find(|(_, connection)| connection.name() == name);
    found.ok_or_else(|| ApiError::no_such("connection", name))
}

pub async fn consumers(stats: &ClusterStats, vhosts: &[String], queue: Option<&str>) -> Vec<Value> {
    let mut shown = Vec::new();
    for located in gather(stats, vhosts.first().cloned().zip(queue.map(str::to_owned))).await {
        for channel in located
            .1
            .client
            .channels
            .iter()
            .filter(|_| vhosts.contains(&located.1.client.vhost))
        {
            let wanted = channel
                .consumers
                .iter()
                .filter(|consumer| queue.is_none_or(|queue| consumer.queue == queue));
            shown.extend(wanted.map(|consumer| consumer_in_json(&located, channel, consumer)));
        }
    }
    shown
}

fn state(connection: &ConnectionReport) -> &'static str {
    if connection.is_closing {
        "closing"
    } else {
        "running"
    }
}

fn channel_name(connection: &ConnectionReport, channel: &ChannelReport) -> String {
    format!("{} ({})", connection.name(), channel.number)
}

fn connection_in_json(
    (
        node,
        connection @ ConnectionReport {
            peer,
            local,
            client,
            ..
        },
    ): &Located,
) -> Value {
    json!({
        "name": connection.name(), "node": node_name(*node), "vhost": client.vhost, "user": client.user,
        "protocol": client.protocol, "state": state(connection), "type": "network", "channels": client.channels.len(),
        "peer_host": peer.ip(), "peer_port": peer.port(), "host": local.ip(), "port": local.port(),
        "connected_at": connection.opened_at.0 / 1000, "client_properties": client.properties,
        "user_provided_name": client.properties.get("connection_name"),
    })
}

fn channel_in_json(&((node, connection), channel): &(&Located, &ChannelReport)) -> Value {
    let ConnectionReport { peer, client, .. } = connection;
    json!({
        "name": channel_name(connection, channel), "number": channel.number, "node": node_name(*node),
        "vhost": client.vhost, "user": client.user, "state": state(connection), "confirm": channel.confirms,
        "transactional": channel.is_transactional, "consumer_count": channel.consumers.len(),
        "prefetch_count": channel.consumers.last().map_or(0, |consumer| consumer.prefetch),
        "messages_unacknowledged": channel.unacked, "messages_unconfirmed": channel.unconfirmed,
        "connection_details": { "name": connection.name(), "peer_host": peer.ip(), "peer_port": peer.port() },
    })
}

fn consumer_in_json(
    (node, connection): &Located,
    channel: &ChannelReport,
    consumer: &ConsumerReport,
) -> Value {
    json!({
        "consumer_tag": consumer.tag, "queue": { "name": consumer.queue, "vhost": connection.client.vhost },
        "prefetch_count": consumer.prefetch, "ack_required": consumer.ack_timeout.is_some(),
        "consumer_timeout": consumer.ack_timeout.unwrap_or_default().as_millis() as u64,
        "exclusive": consumer.exclusive, "active": !connection.is_closing, "arguments": {},
        "channel_details": {
            "name": channel_name(connection, channel), "number": channel.number, "connection_name": connection.name(),
            "node": node_name(*node), "user": connection.client.user,
            "peer_host": connection.peer.ip(), "peer_port": connection.peer.port(),
        },
    })
}

fn channels(connections: &[Located]) -> impl Iterator<Item = (&Located, &ChannelReport)> {
    connections.iter().flat_map(|located| {
        located
            .1
            .client
            .channels
            .iter()
            .map(move |channel| (located, channel))
    })
}

async fn list(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(place): Path<InVhost>,
    Query(listing): Query<Listing>,
) -> Answer {
    listing.answer(
        visible_in(&caller, &stats, place).await?,
        |(_, connection)| connection.name(),
        connection_in_json,
    )
}

async fn get(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
) -> Answer {
    ok(connection_in_json(&named(&caller, &stats, &name).await?))
}

async fn close(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
) -> Answer {
    let (node, ConnectionReport { number, client, .. }) = named(&caller, &stats, &name).await?;
    if client.user != caller.login.name && !caller.is_administrator() {
        return Err(ApiError::Forbidden(
            "closing another user's connection needs the administrator tag".into(),
        ));
    }
    caller
        .auditor
        .record(
            "connection.close",
            &client.vhost,
            &name,
            format!("of user {:?}", client.user),
        )
        .await?;
    let reason = format!(
        "closed by an operator: {}",
        caller.auditor.reason.escape_debug()
    );
    let question = Question::CloseConnection {
        number,
        reason: reason.trim_end_matches([':', ' ']).to_owned(),
    };
    let silent = || ApiError::Unavailable(format!("{} did not answer", node_name(node)));
    stats
        .ask(node, question)
        .await
        .ok_or_else(silent)
        .and_then(|_| no_content())
}

async fn channels_of_one(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
) -> Answer {
    ok(channels(&[named(&caller, &stats, &name).await?])
        .map(|each| channel_in_json(&each))
        .collect::<Value>())
}

async fn list_channels(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(place): Path<InVhost>,
    Query(listing): Query<Listing>,
) -> Answer {
    let connections = visible_in(&caller, &stats, place).await?;
    listing.answer(
        channels(&connections).collect(),
        |(located, channel)| channel_name(&located.1, channel),
        channel_in_json,
    )
}

async fn get_channel(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
) -> Answer {
    let connections = visible(&caller, &stats, None).await;
    let found =
        channels(&connections).find(|(located, channel)| channel_name(&located.1, channel) == name);
    ok(channel_in_json(
        &found.ok_or_else(|| ApiError::no_such("channel", &name))?,
    ))
}

async fn list_consumers(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(place): Path<InVhost>,
) -> Answer {
    ok(consumers(&stats, &caller.vhosts(place)?, None).await)
}
