use base64::prelude::{BASE64_STANDARD, Engine};
use postern_integration_tests::amqp::{headers, with_headers};
use postern_integration_tests::{Cluster, each};
use serde_json::{Value, json};

use super::{peek, publish, take};

#[test]
fn a_message_from_each_protocol_reaches_each_protocol_intact() {
    const BODY: &str = r#"{"big": 9007199254740993, "text":"é\n"}"#;
    let cluster = Cluster::start(3);
    let (mut native, amqp, web) = (
        cluster[1].client(),
        cluster[2].amqp().confirming(),
        cluster[3].web(),
    );
    let sent = json!({ "X-Mq-Trace": "a b" });
    for queue in ["to-native", "to-amqp", "to-http"] {
        web.with("X-MQ-TRACE", "a b")
            .with("X-Other", "dropped")
            .post(&format!("publish/{queue}"), BODY)
            .expect(202);
        amqp.publish(queue, BODY, with_headers(sent.clone()));
        let payload = format!(
            r#"{{"exchangeName":"","routingKey":"{queue}","headers":{sent},"message":{BODY}}}"#
        );
        let frame = format!(
            r#"{{"version":1,"type":"COMMAND","command":"PUBLISH","requestId":"0","payload":{payload}}}"#
        );
        native.write(&postern_integration_tests::framed(frame.as_bytes()));
        native.response(0).unwrap();
    }
    native.consume("to-native", 3);
    let mut deliveries = amqp.consume("to-amqp", 3, json!({}));
    for _ in 0..3 {
        let delivery = native.delivery();
        assert_eq!(
            (&delivery["body"], &delivery["headers"]),
            (&BODY.parse::<Value>().unwrap(), &sent)
        );
        let delivery = deliveries.take();
        assert_eq!(
            (&delivery.data[..], &headers(&delivery)["X-Mq-Trace"]),
            (BODY.as_bytes(), &sent["X-Mq-Trace"])
        );
        let message = take(&web, "to-http");
        assert_eq!(
            (&message["payload_text"], &message["headers"]),
            (&json!(BODY), &sent)
        );
    }
}

#[test]
fn a_payload_is_kept_byte_for_byte_under_any_name() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    let large: Vec<u8> = (0..2 << 20).map(|_| rand::random()).collect();
    for payload in [&b"\xef\xbb\xbf {}\r\n"[..], b"\0\xff", &large] {
        let answer = web
            .call("POST", "publish/eu/orders:1/", payload)
            .expect(202);
        assert_eq!(
            answer,
            json!({ "status": "accepted", "topic": "eu/orders:1" })
        );
        let message = take(&web, "eu%2Forders:1");
        assert_eq!(
            BASE64_STANDARD
                .decode(message["payload"].as_str().unwrap())
                .unwrap(),
            payload
        );
        assert_eq!(message["payload_text"], json!(str::from_utf8(payload).ok()));
        assert_eq!(
            (&message["payload_encoding"], &message["retry_count"]),
            (&json!("base64"), &json!(0))
        );
        assert_eq!(
            super::settle(&web, "ack", &message, "").expect(200),
            json!({ "status": "success" })
        );
    }
}

#[test]
fn a_bad_request_is_refused_with_its_cause_and_changes_nothing() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    cluster[1]
        .client()
        .declare_with("log", json!({ "x-queue-type": "stream" }));
    let (long, huge) = (
        format!("publish/{}", "t".repeat(256)),
        "x".repeat((2 << 20) + 1),
    );
    for (request, body, status, words) in [
        ("POST publish/t", "", 400, "empty"),
        ("POST publish/t", &*huge, 413, "2097152"),
        ("POST publish/a%20b", "m", 400, "letters"),
        ("POST publish/", "m", 400, "letters"),
        (&format!("POST {long}"), "m", 400, "255"),
        ("POST publish/t?ttl=5", "m", 400, "ttl must be a duration"),
        (
            "POST publish/t?delay=-1s",
            "m",
            400,
            "delay must be a duration",
        ),
        ("POST publish/t?delay=9000h", "m", 400, "366 days"),
        (
            "POST publish/t?ttl=1s&delay=2s",
            "m",
            400,
            "ttl must be longer than delay",
        ),
        ("POST publish/t?ttl=1s&ttl=2s", "m", 400, "twice"),
        (
            "POST publish/t?priority=urgent",
            "m",
            400,
            "priority must be one of low, normal, high",
        ),
        (
            "POST publish/t?broadcast=yes",
            "m",
            400,
            "broadcast must be true or false",
        ),
        (
            "POST publish/t?broadcast=true&delay=1s",
            "m",
            400,
            "broadcast",
        ),
        ("POST publish/t?token=secret", "m", 400, "not offered"),
        ("GET publish/t", "", 405, "POST"),
        ("POST publish/t*", "m", 400, "wildcard"),
        ("GET consume/t*?peek=true", "", 400, "wildcard"),
        (
            "GET consume/t?group=g&filter_val=a",
            "",
            400,
            "needs a filter_key",
        ),
        ("GET consume/t?filter_key=a", "", 400, "not offered"),
        (
            "GET consume/t?limit=1001",
            "",
            400,
            "limit must be from 1 to 1000",
        ),
        (
            "GET consume/t?limit=many",
            "",
            400,
            "limit must be a whole number",
        ),
        ("GET consume/t?timeout=2h", "", 400, "timeout"),
        ("GET consume/t?visibility=0s", "", 400, "visibility"),
        ("GET consume/t?peek=true", "", 404, "no queue"),
        ("GET consume/log", "", 400, "stream"),
        ("GET consume/log?peek=true", "", 400, "stream"),
        ("POST ack/t/7", "", 404, "UUID"),
        ("POST requeue", "{", 400, "JSON"),
        (
            "POST requeue",
            r#"{"id":"7","topic":"t","payload":"bQ=="}"#,
            400,
            "id must be",
        ),
        ("POST api/topics", "{}", 400, "name"),
        (
            "POST api/topics",
            r#"{"name":"t","policy":"lifo"}"#,
            400,
            "policy must be one of",
        ),
        (
            "POST api/topics",
            r#"{"name":"t","retain":"1d"}"#,
            400,
            "retain must be a duration",
        ),
        (
            "POST api/groups",
            r#"{"topic":"t","group":"a b"}"#,
            400,
            "group must be",
        ),
        ("DELETE api/queues/purge?queue=t", "", 404, "no queue"),
        ("DELETE api/queues/delete", "", 400, "queue"),
        ("GET ws", "", 400, "WebSocket"),
        ("GET stream/a%20b", "", 400, "the topic must be"),
        ("GET stream/t?offset=first", "", 400, "not a stream"),
        ("GET stream/log?offset=soon", "", 400, "offset must be"),
        ("POST webhook/t", "{}", 400, "url"),
        (
            "POST webhook/t",
            r#"{"url":"ftp://127.0.0.1"}"#,
            400,
            "url must",
        ),
        (
            "POST webhook/t",
            r#"{"url":"http://127.0.0.1","secert":"s"}"#,
            400,
            "secert",
        ),
        (
            "POST webhook/t",
            r#"{"url":"http://127.0.0.1","concurrency":0}"#,
            400,
            "concurrency must",
        ),
        (
            "POST webhook/t",
            r#"{"url":"http://127.0.0.1","timeout":"2m"}"#,
            400,
            "timeout must",
        ),
        (
            "DELETE webhook/t?url=http://127.0.0.1",
            "",
            404,
            "no webhook",
        ),
    ] {
        let (method, path) = request.split_once(' ').unwrap();
        web.call(method, path, body).fails(status, words);
    }
    for (header, value) in [
        ("Origin", "http://localhost:3000"),
        ("Host", "shop.example"),
        ("Sec-Fetch-Site", "cross-site"),
    ] {
        assert_eq!(
            web.with(header, value).get("consume/t").expect(403)["code"],
            "forbidden"
        );
    }
    web.with("Origin", &web.url)
        .get("consume/t?peek=true")
        .expect(404);
}

#[test]
fn ttl_and_delay_count_from_the_publish_and_priorities_go_first() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    for (query, payload) in [
        ("priority=low", "low"),
        ("", "normal"),
        ("priority=HIGH", "high"),
        ("ttl=1ms", "stale"),
    ] {
        publish(&web, &format!("t?{query}"), payload);
    }
    cluster[1].client().publish("t", 7);
    publish(&web, "t?delay=1h&ttl=1h30m", "later");
    cluster.wait_for_queue("t", "dropped_total", 1);
    assert_eq!(
        peek(&web, "t"),
        json!(["high", "normal", "7", "low", "later"])
    );
    let later = &web.get("consume/t?peek=true&limit=5").expect(200)[4];
    let minute = |field: &str| {
        let time = later[field].as_str().unwrap();
        time[11..13].parse::<i32>().unwrap() * 60 + time[14..16].parse::<i32>().unwrap()
    };
    let after_publish = |field| (minute(field) - minute("timestamp")).rem_euclid(24 * 60);
    assert_eq!(
        (after_publish("deliver_at"), after_publish("expires_at")),
        (60, 90)
    );
    let batch = web.get("consume/t?limit=10&auto_ack=true").expect(200);
    assert_eq!(
        each(&batch, "payload_text"),
        json!(["high", "normal", "7", "low"])
    );
    cluster.wait_for_queue("t", "acked_total", 4);

    publish(&web, "t?delay=300ms&ttl=400ms", "brief");
    cluster.wait_for_queue("t", "dropped_total", 2);
    web.get("consume/t").expect(204);
    web.get("consume/t.dlq?peek=true").expect(404);
}

#[test]
fn a_repeated_key_is_ignored_on_any_node() {
    let cluster = Cluster::start(3);
    let ignored = json!({ "status": "ignored", "reason": "idempotency_key_exists", "topic": "t" });
    publish(&cluster[1].web().with("Idempotency-Key", "k"), "t", "first");
    assert_eq!(
        cluster[2]
            .web()
            .with("Idempotency-Key", "k")
            .post("publish/t", "other")
            .expect(200),
        ignored
    );
    publish(&cluster[2].web(), "t?idempotency=auto", "same");
    publish(&cluster[2].web(), "t?idempotency=auto", "differs");
    assert_eq!(
        cluster[3]
            .web()
            .post("publish/t?idempotency=auto", "same")
            .expect(200),
        ignored
    );
    assert_eq!(
        peek(&cluster[3].web(), "t"),
        json!(["first", "same", "differs"])
    );

    let leader = cluster.leader();
    let status = cluster[1].web().get("api/cluster/status").expect(200);
    assert_eq!(
        (&status["clustering_enabled"], &status["leader_http"]),
        (&json!(true), &json!(cluster[leader].settings["http_addr"]))
    );
    assert_eq!(each(&status["peers"], "alive"), json!([true, true]));
    assert_eq!(cluster[1].web().get("healthz").expect(200)["status"], "ok");
}

#[test]
fn the_openapi_document_describes_the_routes_that_answer() {
    let cluster = Cluster::start(1);
    let document = cluster[1].web().get("openapi.json").expect(200);
    let parameters = each(
        &document["paths"]["/consume/{topic}"]["get"]["parameters"],
        "name",
    );
    assert_eq!(
        parameters,
        json!([
            "topic",
            "auto_ack",
            "group",
            "limit",
            "peek",
            "receipts",
            "timeout",
            "visibility",
            "filter_key",
            "filter_val"
        ])
    );
    assert!(document["components"]["schemas"]["Message"]["properties"]["retry_count"].is_object());
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let response = cluster[1].web().call(
                &method.to_uppercase(),
                // A watch of a valid topic would never end.
                &path[1..].replace("{topic}", "%20").replace(['{', '}'], ""),
                "",
            );
            assert!(
                response.status != 405 && !response.body.contains("no such route"),
                "{method} {path}"
            );
        }
    }
}
