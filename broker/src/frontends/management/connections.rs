//! Connections, with their channels and consumers.

use std::collections::BTreeMap;
use std::sync::Arc;

use postern_catalog::NodeId;
use postern_queue::Seq;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::answer::{add_fields, no_content, node_name};
use super::caller::{Caller, InVhost, Manager};
use super::input::in_json;
use super::listing::Listing;
use crate::admin::{ClusterStats, Entry};
use crate::engine::{Question, SoughtMessages};
use crate::frontends::web::{Answer, ApiError, Path, Query, Route, ok};
use crate::session::{ChannelReport, ConnectionReport, ConsumerReport};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/connections", list).like_rabbitmq("List the connections"),
        Route::get("/api/vhosts/{vhost}/connections", list)
            .like_rabbitmq("List a vhost's connections"),
        Route::get("/api/connections/username/{user}", list)
            .like_rabbitmq("List a user's connections"),
        Route::delete("/api/connections/username/{user}", close_of_user)
            .summary("Close all of a user's connections")
            .or(204, "Done"),
        Route::get("/api/connections/{name}", get).like_rabbitmq("Get one connection"),
        Route::delete("/api/connections/{name}", close).removes("Close a connection"),
        Route::get("/api/connections/{name}/channels", channels_of_one)
            .like_rabbitmq("List a connection's channels"),
        Route::get("/api/channels", list_channels).like_rabbitmq("List the channels"),
        Route::get("/api/vhosts/{vhost}/channels", list_channels)
            .like_rabbitmq("List a vhost's channels"),
        Route::get("/api/channels/{name}", get_channel).like_rabbitmq("Get one channel"),
        Route::get("/api/consumers", list_consumers).like_rabbitmq("List the consumers"),
        Route::get("/api/consumers/{vhost}", list_consumers)
            .like_rabbitmq("List a vhost's consumers"),
    ]
}

type Located = (NodeId, ConnectionReport);

/// The oldest first, and the nodes whose own are missing.
async fn gather(stats: &ClusterStats, question: Question) -> (Vec<Located>, Vec<NodeId>) {
    let reports = stats.ask_all(question).await;
    let silent = stats.silent_among(&reports);
    let mut all = Vec::new();
    for report in reports {
        let node = report.summary.node;
        all.extend(report.connections.into_iter().map(|each| (node, each)));
    }
    all.sort_by_key(|(_, connection)| connection.opened_at);
    (all, silent)
}

/// Without the monitoring tag, only the caller's own.
fn sees(caller: &Caller, (_, connection): &Located) -> bool {
    caller.has_tag("monitoring") || connection.client.user == caller.login.name
}

pub async fn visible(caller: &Caller, stats: &ClusterStats, vhost: Option<&str>) -> Vec<Located> {
    let (mut all, _) = gather(stats, Question::Connections(None)).await;
    all.retain(|each| sees(caller, each) && vhost.is_none_or(|vhost| each.1.client.vhost == vhost));
    all
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Holder {
    /// `consumer` or `get`.
    kind: &'static str,
    connection: String,
    user: String,
    channel: u16,
    consumer_tag: Option<String>,
}

/// No connection holds a message that an HTTP poll has taken.
pub async fn holders(stats: &ClusterStats, sought: SoughtMessages) -> BTreeMap<Seq, Holder> {
    let (connections, _) = gather(stats, Question::Holders(sought)).await;
    let held = channels(&connections).flat_map(|((_, connection), channel)| {
        channel.held.iter().map(move |(seq, tag)| {
            let holder = Holder {
                kind: if tag.is_some() { "consumer" } else { "get" },
                connection: connection.name(),
                user: connection.client.user.clone(),
                channel: channel.number,
                consumer_tag: tag.clone(),
            };
            (*seq, holder)
        })
    });
    held.collect()
}

async fn visible_in(
    caller: &Caller,
    stats: &ClusterStats,
    InVhost { vhost }: InVhost,
) -> Result<Vec<Located>, ApiError> {
    if let Some(vhost) = &vhost {
        caller.check_sees(vhost)?;
    }
    Ok(visible(caller, stats, vhost.as_deref()).await)
}

async fn named(caller: &Caller, stats: &ClusterStats, name: &str) -> Result<Located, ApiError> {
    let all = visible(caller, stats, None).await;
    let found = all.into_iter().find(|(_, each)| each.name() == name);
    found.ok_or_else(|| ApiError::no_such("connection", name))
}

pub async fn consumers(stats: &ClusterStats, vhosts: &[String], queue: Option<&str>) -> Vec<Value> {
    let only = vhosts.first().cloned().zip(queue.map(str::to_owned));
    let (mut connections, _) = gather(stats, Question::Connections(only)).await;
    connections.retain(|(_, each)| vhosts.contains(&each.client.vhost));
    let all = channels(&connections).flat_map(|(located, channel)| {
        let wanted = channel
            .consumers
            .iter()
            .filter(|each| queue.is_none_or(|queue| each.queue == queue));
        wanted.map(move |consumer| (located, channel, consumer))
    });
    let all: Vec<_> = all.collect();
    // Of a queue with a single active consumer, it is the one that was activated last.
    let mut last_activations = BTreeMap::new();
    for ((_, connection), _, consumer) in &all {
        let last = last_activations
            .entry((&connection.client.vhost, &consumer.queue))
            .or_insert(None);
        *last = consumer.activated.max(*last);
    }
    let show = |&(located, channel, consumer): &(&Located, &ChannelReport, &ConsumerReport)| {
        let status = match last_activations[&(&located.1.client.vhost, &consumer.queue)] {
            None => "up",
            last if last == consumer.activated => "single_active",
            _ => "waiting",
        };
        consumer_in_json(located, channel, consumer, status)
    };
    all.iter().map(show).collect()
}

fn state(connection: &ConnectionReport) -> &'static str {
    if connection.is_closing {
        "closing"
    } else {
        "running"
    }
}

fn given_name(connection: &ConnectionReport) -> Option<&str> {
    connection
        .client
        .properties
        .get("connection_name")?
        .as_text()
}

fn channel_name(connection: &ConnectionReport, channel: &ChannelReport) -> String {
    format!("{} ({})", connection.name(), channel.number)
}

fn connection_in_json((node, connection): &Located) -> Value {
    let ConnectionReport { peer, local, .. } = connection;
    let client = &connection.client;
    let mut shown = json!({
        "name": connection.name(), "node": node_name(*node), "vhost": client.vhost, "user": client.user,
        "protocol": client.protocol, "state": state(connection), "type": "network", "channels": client.channels.len(),
        "peer_host": peer.ip(), "peer_port": peer.port(), "host": local.ip(), "port": local.port(),
        "connected_at": connection.opened_at.0 / 1000, "client_properties": in_json(&client.properties),
        "user_provided_name": given_name(connection),
        "messages_unacknowledged": client.channels.iter().map(|channel| channel.unacked).sum::<usize>(),
        "ssl": connection.is_encrypted,
    });
    add_fields(&mut shown, in_json(&client.terms));
    shown
}

fn channel_in_json(&((node, connection), channel): &(&Located, &ChannelReport)) -> Value {
    let ConnectionReport { peer, client, .. } = connection;
    json!({
        "name": channel_name(connection, channel), "number": channel.number, "node": node_name(*node),
        "vhost": client.vhost, "user": client.user, "state": state(connection), "confirm": channel.confirms,
        "transactional": channel.is_transactional, "consumer_count": channel.consumers.len(),
        "prefetch_count": channel.prefetch, "global_prefetch_count": channel.shared_prefetch,
        "messages_unacknowledged": channel.unacked, "messages_unconfirmed": channel.unconfirmed,
        "connection_details": { "name": connection.name(), "peer_host": peer.ip(), "peer_port": peer.port() },
    })
}

fn consumer_in_json(
    (node, connection): &Located,
    channel: &ChannelReport,
    consumer: &ConsumerReport,
    status: &str,
) -> Value {
    json!({
        "consumer_tag": consumer.tag, "queue": { "name": consumer.queue, "vhost": connection.client.vhost },
        "prefetch_count": consumer.prefetch,
        "messages_unacknowledged": consumer.unacked, "ack_required": consumer.ack_timeout.is_some(),
        "consumer_timeout": consumer.ack_timeout.unwrap_or_default().as_millis() as u64,
        "exclusive": consumer.exclusive, "arguments": in_json(&consumer.arguments),
        "active": !connection.is_closing && status != "waiting", "activity_status": status,
        "channel_details": {
            "name": channel_name(connection, channel), "number": channel.number, "connection_name": connection.name(),
            "node": node_name(*node), "user": connection.client.user,
            "peer_host": connection.peer.ip(), "peer_port": connection.peer.port(),
        },
    })
}

fn channels(connections: &[Located]) -> impl Iterator<Item = (&Located, &ChannelReport)> {
    connections.iter().flat_map(|located| {
        let channels = located.1.client.channels.iter();
        channels.map(move |channel| (located, channel))
    })
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Text that its name, the name that its client gave it or its user must contain, in any letter case.
    #[serde(default)]
    search: String,
}

/// For a list that is served both with and without a vhost or a user in its path.
#[derive(Deserialize)]
struct Whose {
    vhost: Option<String>,
    user: Option<String>,
}

async fn list(
    caller: Manager,
    stats: Arc<ClusterStats>,
    Path(only): Path<Whose>,
    Query(listing): Query<Listing>,
    Query(Search { search }): Query<Search>,
) -> Answer {
    if let Some(vhost) = &only.vhost {
        caller.check_sees(vhost)?;
    }
    let wanted = search.to_lowercase();
    let (mut connections, silent) = gather(&stats, Question::Connections(None)).await;
    connections.retain(|located @ (_, each @ ConnectionReport { client, .. })| {
        let names = [
            &each.name(),
            given_name(each).unwrap_or_default(),
            &client.user,
        ]
        .map(str::to_lowercase);
        sees(&caller, located)
            && only
                .vhost
                .as_ref()
                .is_none_or(|vhost| client.vhost == *vhost)
            && only.user.as_ref().is_none_or(|user| client.user == *user)
            && names.iter().any(|name| name.contains(&wanted))
    });
    let mut shown = listing.select(connections, |(_, each)| each.name(), connection_in_json)?;
    if let Value::Object(page) = &mut shown {
        page.insert(
            "silent_nodes".into(),
            silent.into_iter().map(node_name).collect(),
        );
    }
    ok(shown)
}

async fn get(caller: Manager, stats: Arc<ClusterStats>, Path(name): Path<String>) -> Answer {
    ok(connection_in_json(&named(&caller, &stats, &name).await?))
}

async fn close(caller: Manager, stats: Arc<ClusterStats>, Path(name): Path<String>) -> Answer {
    let (node, ConnectionReport { number, client, .. }) = named(&caller, &stats, &name).await?;
    check_may_close(&caller, &client.user)?;
    let entry = Entry::new("connection.close", &client.vhost, &name);
    let detail = format!("of user {:?}", client.user);
    caller.auditor.record(entry.with(detail)).await?;
    let reason = closing_reason(&caller);
    stats
        .ask(node, Question::CloseConnection { number, reason })
        .await
        .ok_or_else(|| silent(node))?;
    no_content()
}

async fn close_of_user(
    caller: Manager,
    stats: Arc<ClusterStats>,
    Path(user): Path<String>,
) -> Answer {
    check_may_close(&caller, &user)?;
    let entry = Entry::new("connection.close", "", &user).with("all of this user's");
    caller.auditor.record(entry).await?;
    let reason = closing_reason(&caller);
    let reports = stats
        .ask_all(Question::CloseConnectionsOf { user, reason })
        .await;
    let catalog = caller.cluster.catalog();
    let mut up = catalog
        .nodes()
        .keys()
        .copied()
        .filter(|node| catalog.is_up(*node));
    match up.find(|node| reports.iter().all(|report| report.summary.node != *node)) {
        Some(node) => Err(silent(node)),
        None => no_content(),
    }
}

fn check_may_close(caller: &Caller, user: &str) -> Result<(), ApiError> {
    if user == caller.login.name || caller.is_administrator() {
        return Ok(());
    }
    Err(ApiError::Forbidden(
        "closing another user's connection needs the administrator tag".into(),
    ))
}

fn closing_reason(caller: &Caller) -> String {
    let reason = format!(
        "closed by an operator: {}",
        caller.auditor.reason.escape_debug()
    );
    reason.trim_end_matches([':', ' ']).to_owned()
}

fn silent(node: NodeId) -> ApiError {
    ApiError::Unavailable(format!("{} did not answer", node_name(node)))
}

async fn channels_of_one(
    caller: Manager,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
) -> Answer {
    let connection = [named(&caller, &stats, &name).await?];
    let shown = channels(&connection).map(|each| channel_in_json(&each));
    ok(shown.collect::<Value>())
}

async fn list_channels(
    caller: Manager,
    stats: Arc<ClusterStats>,
    place: InVhost,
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
    caller: Manager,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
) -> Answer {
    let connections = visible(&caller, &stats, None).await;
    let found =
        channels(&connections).find(|(located, channel)| channel_name(&located.1, channel) == name);
    let found = found.ok_or_else(|| ApiError::no_such("channel", &name))?;
    ok(channel_in_json(&found))
}

async fn list_consumers(caller: Manager, stats: Arc<ClusterStats>, place: InVhost) -> Answer {
    ok(consumers(&stats, &caller.vhosts(place)?, None).await)
}
