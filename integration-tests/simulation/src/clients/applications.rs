//! The clients that use receipts, schedules and cancelling. Each returns when its connection fails.

use postern_checker::history::Outcome;
use postern_protocol::Timestamp;
use serde_json::json;
use tokio::time::sleep;

use super::client::Client;
use super::wire::{Event, Outgoing, Terms, Verdict, Wire};

/// Longer than two clocks can differ by.
const CANCELLED_DELAY_MILLIS: u32 = 30_000;

/// It acks in SQL, and only sometimes on its connection too. Now and then it gives a message back before it commits,
/// so that another worker has the same one.
pub async fn work_in_transactions(client: &Client, queue: &'static str) -> Option<()> {
    let (chance, application) = (&client.world.chance, client.application());
    let mut native = client.native().await?;
    native
        .consume(
            queue,
            Terms {
                prefetch: 3,
                wants_receipts: true,
                ..Terms::default()
            },
        )
        .await?;
    loop {
        let Event::Delivery(delivery) = native.next().await? else {
            continue;
        };
        let place = client.saw(queue, &delivery);
        // It may come again until its queue has heard of the ack.
        client.history().seen[place].is_requeued = true;
        let is_given_back = chance.one_in(5);
        if is_given_back {
            native.settle(&delivery.tag, Verdict::Requeue)?;
        }
        sleep(chance.millis(0..150)).await;
        let receipt = delivery.fields["headers"]["x-receipt"]
            .as_str()
            .expect("a delivery has its receipt");
        application
            .ack_and_work(receipt, delivery.number)
            .await
            .ok()?;
        if !is_given_back && chance.one_in(3) {
            native.settle(&delivery.tag, Verdict::Ack)?;
        }
    }
}

/// It puts its schedule at each start, as an application would.
pub async fn follow_schedule(client: &Client, queue: &'static str) -> Option<()> {
    let mut native = client.native().await?;
    let schedule = json!({ "name": queue, "interval": "1s", "grace": "1h", "routingKey": queue, "payload": "\"0 0\"" });
    native.call("SCHEDULE_PUT", schedule).await?;
    native
        .consume(
            queue,
            Terms {
                prefetch: 10,
                ..Terms::default()
            },
        )
        .await?;
    loop {
        if let Event::Delivery(delivery) = native.next().await? {
            let tick = delivery.fields["headers"]["x-scheduled-at"]
                .as_str()
                .and_then(Timestamp::parse);
            let id = delivery.fields["messageId"].to_string();
            client
                .history()
                .ticks
                .insert((tick.expect("a tick has its time").0 / 1000, id));
            client.note_served();
            native.settle(&delivery.tag, Verdict::Ack)?;
        }
    }
}

/// A message that it has cancelled counts as rolled back, and so must never be delivered.
pub async fn publish_and_cancel(client: &Client, queue: &'static [&'static str]) -> Option<()> {
    let mut native = client.native().await?;
    loop {
        let (id, cancels) = (client.sending(queue), client.world.chance.one_in(3));
        let delay_millis = Some(if cancels { CANCELLED_DELAY_MILLIS } else { 300 });
        native.publish(Outgoing {
            key: queue[0],
            number: id.body(),
            delay_millis,
            ..Outgoing::default()
        })?;
        let Event::Done(published) = native.next().await? else {
            return None;
        };
        let is_cancelled =
            cancels && native.call("CANCEL_DELAYED", published).await?["cancelled"] == true;
        client.answered(
            id,
            if is_cancelled {
                Outcome::RolledBack
            } else {
                Outcome::Confirmed(client.now())
            },
        );
        client.pause().await;
    }
}
