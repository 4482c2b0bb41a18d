use super::{BATCH, Client, crowd};

/// A lease that ends repeats its message with no fault, so it must outlast a batch's acks on a slow machine.
const VISIBILITY: &str = "30s";

pub fn publish(client: &Client) -> Option<()> {
    for number in client.batches() {
        let id = client.sending(number, &["polled"]);
        client
            .web()
            .try_call("POST", "publish/polled", id.body().to_string())
            .filter(|answer| answer.status == 202)?;
        client.confirmed(id);
    }
    Some(())
}

pub fn consume(client: &Client) -> Option<()> {
    poll(
        client,
        "polled",
        &format!("timeout=200ms&limit={}", 2 * BATCH),
    )
}

pub fn join_crowd(client: &Client, queue: &crowd::Queue) -> Option<()> {
    poll(client, queue.name, "timeout=2s&limit=2")
}

fn poll(client: &Client, queue: &'static str, parameters: &str) -> Option<()> {
    for _ in client.batches() {
        client.begin_connection();
        let poll = format!("consume/{queue}?visibility={VISIBILITY}&{parameters}");
        let answer = client
            .web()
            .try_call("GET", &poll, "")
            .filter(|answer| answer.status < 300)?;
        client.subscribed(queue);
        let messages = answer.expect(answer.status);
        let see = |message: &serde_json::Value| {
            let body = message["payload_text"]
                .as_str()
                .unwrap()
                .trim_matches('"')
                .parse()
                .unwrap();
            (
                client.saw(queue, body, None, None),
                format!("ack/{queue}/{}", message["id"].as_str().unwrap()),
            )
        };
        for (place, ack) in Vec::from_iter(messages.as_array().into_iter().flatten().map(see)) {
            let status = client
                .web()
                .try_call("POST", &ack, "")
                .map(|answer| answer.status);
            if status != Some(200) {
                client.history().seen[place].failed_ack = Some((client.now(), status));
                return None;
            }
            client.ack_answered(place);
        }
    }
    Some(())
}
