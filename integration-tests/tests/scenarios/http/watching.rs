//! Watching topics by server-sent events and over a WebSocket.

use postern_integration_tests::{Cluster, wait_until};
use serde_json::{Value, json};
use tungstenite::Message;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::watchers::{EventStream, Socket};
use super::{peek, publish, settle, take};

fn subscribe(topic: &str) -> Value {
    json!({ "action": "subscribe", "topic": topic })
}

#[test]
fn a_watcher_on_any_node_sees_each_arrival_once_and_takes_nothing() {
    let cluster = Cluster::start(3);
    let web = cluster[1].web();
    let mut all = EventStream::open(&cluster[2].web(), "shop.*");
    let mut one = EventStream::open(&cluster[3].web(), "shop.eu");
    let mut paid = EventStream::open(&web, "shop.*?filter_key=status&filter_val=paid");
    assert_eq!(
        all.connected.data,
        json!({ "status": "connected", "topic": "shop.*" })
    );

    publish(&web, "other", "unwatched");
    web.post("api/groups", json!({ "topic": "shop.us", "group": "g" }))
        .expect(201);
    publish(&web, "shop.us", "two\nlines");
    let first = all.next().unwrap();
    assert_eq!((first.name, first.id), (None, None));
    assert_eq!(first.data, web.get("consume/shop.us?peek=true").expect(200));
    settle(&web, "nack", &take(&web, "shop.us"), "?delay=1ms").expect(200);
    take(&web, "shop.us");

    let large = "é".repeat(1 << 20);
    let mut published = Vec::new();
    for (query, payload) in [
        ("", "makes the topic"),
        ("?delay=1h", ""),
        ("?broadcast=true", "all"),
        ("", &large),
        ("?delay=50ms", r#"{"status":"paid"}"#),
    ] {
        publish(
            &cluster[2].web(),
            &format!("shop.eu{query}"),
            if payload.is_empty() {
                "not due"
            } else {
                payload
            },
        );
        published.extend(Some(payload).filter(|payload| !payload.is_empty()));
    }
    for watcher in [&mut all, &mut one] {
        for payload in &published {
            let seen = watcher.text();
            assert!(seen == *payload, "{seen:.20} in place of {payload:.20}");
        }
    }
    assert_eq!(paid.text(), published[3]);
    cluster.wait_for_queue("shop.eu", "messages_ready", 3);
    assert_eq!(
        cluster.metrics().of_queue("shop.eu", "delivered_total"),
        Some(0)
    );

    assert_eq!(cluster.metrics().get("postern_watches"), 3);
    drop((all, one, paid));
    wait_until("the watches have ended", || {
        cluster.metrics().get("postern_watches") == 0
    });
}

#[test]
fn a_watcher_is_told_of_a_failover_goes_on_after_it_and_is_sent_away_by_a_stop() {
    let mut cluster = Cluster::start(3);
    publish(&cluster[1].web(), "t", "before");
    let owner = cluster.owner_of("t");
    let [here, _] = cluster.others(owner);
    let web = cluster[here].web();
    let (mut events, mut socket) = (EventStream::open(&web, "t"), Socket::open(&web, ""));
    socket.ask(subscribe("t"));

    cluster[owner].kill();
    assert_eq!(events.next().unwrap().name.unwrap(), "missed");
    assert_eq!(
        socket.read(),
        Ok(json!({ "status": "missed", "topic": "t" }))
    );
    publish(&web, "t", "after");
    assert_eq!(events.text(), "after");
    assert_eq!(socket.read().unwrap()["payload_text"], "after");

    cluster[owner].start();
    cluster[here].stop();
    let last = events.last().unwrap();
    assert_eq!(
        (last.name.unwrap(), &last.data["code"]),
        ("closed".to_owned(), &json!("unavailable"))
    );
    let close = std::iter::repeat_with(|| socket.read())
        .find_map(Result::err)
        .unwrap();
    assert_eq!(
        close,
        (1001, "this node is shutting down; use another".to_owned())
    );
    assert!(
        cluster[here]
            .process()
            .log()
            .contains("connections_closed=true")
    );
}

#[test]
fn a_stream_is_resumed_after_the_last_event_on_another_node() {
    let mut cluster = Cluster::start(3);
    let mut client = cluster[1].client();
    client.declare_with("log", json!({ "x-queue-type": "stream" }));
    let owner = cluster.owner_of("log");
    let [first, second] = cluster.others(owner).map(|id| cluster[id].web());
    let before_any = EventStream::open(&first, "log").connected.id.unwrap();
    client.publish_all("log", 0..600);

    let mut events = EventStream::after(&first, "log", &before_any);
    let last_seen = events.nth(299).unwrap();
    assert_eq!(
        (&last_seen.data["payload_text"], &last_seen.data["offset"]),
        (&json!("299"), &json!(299))
    );
    let mut resumed = EventStream::after(&second, "log?offset=first", &last_seen.id.unwrap());
    let mut from_now = EventStream::open(&second, "log");
    cluster[owner].kill();
    let large = "x".repeat(2 << 20);
    publish(&first, "log", &large);
    for watcher in [&mut events, &mut resumed] {
        (300..600).for_each(|number| assert_eq!(watcher.text(), number.to_string()));
        assert!(watcher.text() == large);
    }
    assert!(from_now.text() == large);

    let mut socket = Socket::open(&first, "");
    socket.ask(json!({ "action": "subscribe", "topic": "log", "offset": 599 }));
    assert_eq!(socket.read().unwrap()["offset"], 599);
    first
        .with("Last-Event-ID", "soon")
        .get("stream/log")
        .fails(400, "Last-Event-ID");
    first.delete("api/queues/delete?queue=log").expect(200);
    assert_eq!(
        events.last().unwrap().data["message"],
        "the queue was deleted"
    );
}

#[test]
fn a_streams_watcher_may_come_first_and_is_told_of_what_is_no_longer_there() {
    let cluster = Cluster::start(1);
    let (web, mut client) = (cluster[1].web(), cluster[1].client());
    let mut early = EventStream::open(&web, "log");
    client.declare_with("log", json!({ "x-queue-type": "stream" }));
    client.publish_all("log", 0..3);
    assert_eq!(
        [(); 3].map(|()| early.next().unwrap().id.unwrap()),
        ["0", "1", "2"]
    );

    let after_a_gap = |last_id: &str| {
        let mut events = EventStream::after(&web, "log", last_id);
        assert_eq!(events.next().unwrap().name.unwrap(), "missed");
        events.text()
    };
    assert_eq!(after_a_gap("7"), "0");
    let policy = json!({ "pattern": "log", "definition": { "max-length-bytes": 1 } });
    cluster[1]
        .api()
        .put("policies/%2F/short", policy)
        .expect(201);
    cluster.wait_for_queue("log", "messages_ready", 1);
    assert_eq!(after_a_gap("0"), "2");
}

#[test]
fn a_watcher_sees_what_it_may_read_masked_as_a_peek_is() {
    let cluster = Cluster::start_with(1, &[("admin_password", "guest")]);
    let (api, anybody) = (cluster[1].api(), cluster[1].web());
    let web = anybody.as_user("guest", "guest");
    let [looker, entitled] = ["looker", "entitled"].map(|user| {
        api.put(&format!("users/{user}"), json!({ "password": "p" }))
            .expect(201);
        api.put(
            &format!("permissions/%2F/{user}"),
            json!({ "configure": "", "write": "", "read": "^cards$" }),
        )
        .expect(201);
        api.post("keys", json!({ "user": user, "name": "k" }))
            .expect(201)
    });
    api.post(
        "grants",
        json!({ "user": "entitled", "right": "messages.read.unmasked" }),
    )
    .expect(201);
    let token = |key: &Value| format!("?token={}", key["key"].as_str().unwrap());
    anybody.get("stream/cards").expect(401);
    anybody.get("ws?token=wrong").expect(401);
    anybody
        .get(&format!("stream/closed{}", token(&looker)))
        .fails(403, "read");

    let mut masked = EventStream::open(&anybody, &format!("*{}", token(&looker)));
    let mut guessing = EventStream::open(
        &anybody,
        &format!("cards{}&filter_key=card&filter_val=4242", token(&looker)),
    );
    let mut unmasked = EventStream::open(&anybody, &format!("cards{}", token(&entitled)));
    let mut socket = Socket::open(&anybody, &token(&looker));
    socket.ask(subscribe("cards"));
    assert_eq!(
        socket.ask(json!({ "action": "publish", "topic": "cards", "payload": "m" }))["code"],
        "forbidden"
    );
    api.put(
        "masking-rules/%2F/cards",
        json!({ "queues": ["cards"], "fields": [{ "in": "json", "name": "card" }] }),
    )
    .expect(201);
    publish(&web, "closed", "not for them");
    for _ in 0..2 {
        publish(&web, "cards", r#"{"card":"4242"}"#);
        assert_eq!(masked.text(), r#"{"card":"••••"}"#);
        assert_eq!(
            socket.read().unwrap()["payload_text"],
            peek(&web, "cards")[0]
        );
        assert_eq!(unmasked.text(), r#"{"card":"4242"}"#);
    }
    assert_eq!(
        cluster
            .postgres
            .sql("SELECT object, outcome FROM postern.audit_trail WHERE action = 'read.unmasked'"),
        "cards|done"
    );

    api.put(
        "permissions/%2F/entitled",
        json!({ "configure": "", "write": "", "read": "" }),
    )
    .expect(204);
    assert_eq!(unmasked.last().unwrap().data["code"], "forbidden");
    api.delete(&format!("keys/{}", looker["id"].as_str().unwrap()))
        .expect(204);
    for watcher in [&mut masked, &mut guessing] {
        assert_eq!(watcher.next().unwrap().name.unwrap(), "closed");
        assert!(watcher.next().is_none());
    }
    assert_eq!(socket.read().unwrap_err().0, 1008);
}

#[test]
fn a_websocket_takes_tinymqs_commands() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    let (mut socket, mut watcher) = (Socket::open(&web, ""), Socket::open(&web, ""));
    let publishing = |topic: &str, payload: &str| json!({ "action": "publish", "topic": topic, "payload": payload });
    assert_eq!(
        socket.ask(json!({ "action": "ping" })),
        json!({ "status": "pong" })
    );
    socket.0.send(Message::Ping("data".into())).unwrap();
    assert_eq!(socket.0.read().unwrap(), Message::Pong("data".into()));
    assert_eq!(
        watcher.ask(subscribe("a.*")),
        json!({ "status": "subscribed", "topic": "a.*" })
    );
    watcher
        .ask(json!({ "action": "subscribe", "topic": "b", "filter_key": "n", "filter_val": "2" }));
    for (command, words) in [
        (subscribe("a.*"), "already subscribed"),
        (subscribe(""), "the topic must be"),
        (
            json!({ "action": "unsubscribe", "topic": "c" }),
            "not subscribed",
        ),
        (json!({ "action": "dance" }), "unknown action"),
        (json!({ "action": "publish", "delay": "1h" }), "delay"),
        (json!("no object"), "object"),
        (publishing("a.*", "m"), "wildcard"),
        (publishing("a", ""), "empty"),
    ] {
        let answer = watcher.ask(command);
        assert!(
            answer["status"] == "error" && answer["message"].as_str().unwrap().contains(words),
            "{answer}"
        );
    }

    let large = "l".repeat(1 << 20);
    let command = publishing("a.1", &large).to_string().into_bytes();
    for (part, kind, is_last) in [
        (&command[..9], Data::Text, false),
        (&command[9..], Data::Continue, true),
    ] {
        socket
            .0
            .send(Message::Frame(Frame::message(
                part.to_vec(),
                OpCode::Data(kind),
                is_last,
            )))
            .unwrap();
    }
    assert_eq!(
        socket.read(),
        Ok(json!({ "status": "published", "topic": "a.1" }))
    );
    let seen = watcher.read().unwrap();
    assert!(seen["topic"] == "a.1" && seen["payload_text"] == large && seen["status"].is_null());

    assert_eq!(
        watcher.ask(json!({ "action": "unsubscribe", "topic": "a.*" }))["status"],
        "unsubscribed"
    );
    for (topic, payload) in [
        ("a.1", "unwatched"),
        ("b", r#"{"n":1}"#),
        ("b", r#"{"n":2}"#),
    ] {
        socket.ask(publishing(topic, payload));
    }
    assert_eq!(watcher.read().unwrap()["payload"], "eyJuIjoyfQ==");
    assert_eq!(peek(&web, "b").as_array().unwrap().len(), 2);

    socket.send(publishing("a.1", &"l".repeat(2 << 20)));
    assert_eq!(socket.read().unwrap_err().0, 1009);
    watcher.0.close(None).unwrap();
    assert_eq!(watcher.read().unwrap_err().0, 1000);
    wait_until("nothing is held", || {
        let metrics = cluster.metrics();
        metrics.get("postern_watches") == 0
            && metrics.sum("postern_message_memory_bytes", "incoming") == Some(0.0)
    });
}

#[test]
fn a_watcher_that_does_not_read_holds_up_nobody_and_is_told_what_that_has_cost() {
    // The stalled watcher must stay connected, however long the publishes take.
    let cluster = Cluster::start_with(1, &[("write_timeout", "10m")]);
    let web = cluster[1].web();
    let [mut reading, stalled] = [(); 2].map(|()| EventStream::open(&web, "t"));
    let payload = "x".repeat(60_000);
    for _ in 0..200 {
        publish(&web, "t", &payload);
        assert!(reading.text() == payload);
    }
    assert!(
        cluster
            .metrics()
            .sum("postern_message_memory_bytes", "polls")
            .unwrap()
            <= f64::from(4 << 20)
    );
    publish(&web, "t", "last");
    let events = Vec::from_iter(
        stalled
            .take_while(|event| event.data["payload_text"] != "last")
            .map(|event| event.name),
    );
    assert!(events.len() < 200 && events.contains(&Some("missed".into())));
    assert!(cluster.metrics().get("postern_watch_gaps_total") > 0);
}

#[test]
fn only_the_pages_of_a_listed_origin_may_call_and_never_the_management_api() {
    let cluster = Cluster::start_with(
        1,
        &[(
            "http_origins",
            "HTTPS://App.example:443/, http://localhost:3000",
        )],
    );
    let from = |origin| {
        cluster[1]
            .web()
            .with("Origin", origin)
            .with("Sec-Fetch-Site", "cross-site")
    };
    let asking = |origin| {
        let browser = from(origin)
            .with("Access-Control-Request-Method", "POST")
            .with("Access-Control-Request-Headers", "authorization");
        browser.call("OPTIONS", "publish/t", "")
    };
    let allowed = asking("https://app.example");
    assert_eq!(
        ["origin", "methods", "headers"]
            .map(|name| allowed.header(&format!("access-control-allow-{name}"))),
        ["https://app.example", "POST", "authorization"].map(Some)
    );
    for (path, status) in [("publish/t", 202), ("publish/t*", 400)] {
        let answer = from("http://localhost:3000").post(path, "m");
        assert_eq!(
            (answer.status, answer.header("access-control-allow-origin")),
            (status, Some("http://localhost:3000"))
        );
    }
    for origin in ["http://app.example", "http://localhost:3001", "null"] {
        for answer in [
            asking(origin),
            from(origin).get("stream/t"),
            from(origin).get("ws"),
        ] {
            answer.fails(403, "http_origins");
            assert_eq!(answer.header("access-control-allow-origin"), None);
        }
    }
    cluster[1]
        .api()
        .with("Origin", "https://app.example")
        .get("overview")
        .fails(403, "Origin");
}
