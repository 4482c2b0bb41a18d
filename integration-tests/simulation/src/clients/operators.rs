//! The clients that change the catalog, or work on whole queues. Each returns when its connection fails.

use std::time::Duration;

use actix_web::http::Method;
use postern_catalog::Command;
use postern_checker::history::Probe;
use serde_json::json;
use tokio::time::sleep;

use super::client::{Client, Protocol};
use super::native::Native;
use super::wire::{Event, Terms, Verdict};

/// Binds and unbinds on one node, and publishes on another to see that it counts there.
pub async fn change_catalog(client: &Client) -> Option<()> {
    let world = &client.world;
    let mut here = client.native().await?;
    let mut there = Native::connect(world, world.any_machine()).await?;
    for number in 0.. {
        let name = format!("probe-{}-{number}", client.connection());
        let binding =
            json!({ "exchangeName": "amq.direct", "queueName": name, "routingKey": name });
        here.call(
            "QUEUE_DECLARE",
            json!({ "name": name, "arguments": { "x-max-length": 0 } }),
        )
        .await?;
        for (command, payload, routed) in [
            ("BIND", binding.clone(), 1),
            ("UNBIND", binding.clone(), 0),
            ("BIND", binding, 1),
            ("QUEUE_DELETE", json!({ "queueName": name }), 0),
        ] {
            here.call(command, payload).await?;
            let answer = there
                .call(
                    "PUBLISH",
                    json!({ "exchangeName": "amq.direct", "routingKey": name, "message": 0 }),
                )
                .await?;
            let probe = Probe {
                change: format!("{command} {name}"),
                was_visible: answer["routedQueues"] == routed,
            };
            client.history().probes.push(probe);
            client.note_served();
            client.pause().await;
        }
    }
    None
}

/// One move after another. A move that is refused finds the last still under way.
pub async fn move_messages(client: &Client, from: &str, to: &str) -> Option<()> {
    loop {
        let order = json!({ "vhost": "/", "queue": from, "to_queue": to, "name": from, "reason": "simulated" });
        let answer = client
            .http(Method::POST, "/api/moves".into(), order.to_string())
            .await;
        answer.filter(|(status, _)| *status < 500)?;
        client.note_served();
        sleep(Duration::from_millis(400)).await;
        client.pause().await;
    }
}

/// Hides a message that no consumer has had, and takes all once that is ready again. Only its liveness is judged.
pub async fn peek_and_hide(client: &Client, queue: &str) -> Option<()> {
    let call = async |method, path| {
        let answer = client.http(method, path, String::new()).await;
        answer
            .filter(|(status, _)| *status < 500)
            .map(|(_, body)| body)
    };
    loop {
        let peeked = call(Method::GET, format!("/consume/{queue}?peek=true&limit=100")).await?;
        if let Some(last) = peeked.as_array().and_then(|all| all.last()) {
            let path = format!("/extend/{queue}/{}?visibility=20ms", last["id"].as_str()?);
            call(Method::POST, path).await?;
        }
        client.pause().await;
        call(
            Method::GET,
            format!("/consume/{queue}?auto_ack=true&limit=100&visibility=3s"),
        )
        .await?;
        client.note_served();
        client.pause().await;
    }
}

/// Works on a queue whose messages may go at any time, so that only its liveness and its counts are judged.
pub async fn churn(client: &Client, queue: &'static str) -> Option<()> {
    let chance = &client.world.chance;
    let mut wire = client.connect(Protocol::Either).await?;
    wire.consume(
        queue,
        Terms {
            prefetch: 2,
            ..Terms::default()
        },
    )
    .await?;
    loop {
        let Event::Delivery(delivery) = wire.next().await? else {
            continue;
        };
        client.note_served();
        sleep(chance.millis(0..200)).await;
        wire.settle(
            &delivery.tag,
            chance.pick(&[Verdict::Ack, Verdict::Ack, Verdict::Requeue]),
        )?;
        let (method, path, body) = match chance.among(0..30) {
            0 => (
                Method::DELETE,
                format!("/api/queues/%2F/{queue}/contents"),
                String::new(),
            ),
            1 => {
                let definition = json!({ "message-ttl": chance.among(500..5000) });
                let policy = json!({ "pattern": format!("^{queue}$"), "definition": definition });
                (
                    Method::PUT,
                    format!("/api/policies/%2F/{queue}"),
                    policy.to_string(),
                )
            }
            2 => {
                client.world.operate(Command::Rebalance).await;
                continue;
            }
            _ => continue,
        };
        let (status, answer) = client.http(method, path, body).await?;
        assert!(!(300..500).contains(&status), "{answer}");
    }
}
