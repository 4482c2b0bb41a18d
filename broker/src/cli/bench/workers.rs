//! One publisher and one consumer.

use std::collections::VecDeque;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_protocol::encoding::{Binary, Encoding};
use postern_protocol::native::Verb;
use tokio::time::{Instant, sleep_until};

use super::Run;
use super::tally::STAMP_BYTES;
use crate::cli::CliError;
use crate::cli::client::{Client, Heard, was_routed};

impl Run<'_> {
    pub(super) async fn publish(&self, publisher: u32, mut client: Client) -> Result<(), CliError> {
        // Random, so that PostgreSQL cannot compress it.
        let mut body: Vec<u8> = rand::random_iter().take(self.args.size as usize).collect();
        let (started, is_json) = (self.tally.borrow().started, self.args.encoding == Encoding::Json);
        let (mut unconfirmed, mut number) = (VecDeque::new(), 0);
        loop {
            let elapsed = started.elapsed();
            let next_due = loop {
                let due = self
                    .due(publisher, number, elapsed)
                    .filter(|_| unconfirmed.len() < usize::from(self.args.window));
                let Some(due) = due.filter(|due| *due <= elapsed) else { break due };
                self.tally.borrow_mut().stamp(&mut body, publisher, number, due);
                client.outbox.send(Verb::Publish, number, |payload| {
                    payload
                        .field("exchangeName", "")
                        .field("routingKey", self.queue)
                        .field("message", Binary(&body));
                    if is_json {
                        payload.field("bodyEncoding", "base64");
                    }
                });
                unconfirmed.push_back(due);
                number += 1;
            };
            if unconfirmed.is_empty() && next_due.is_none() {
                self.tally.borrow_mut().active_publishers -= 1;
                return Ok(());
            }
            tokio::select! {
                biased;
                transferred = client.transfer() => transferred?,
                () = sleep_until(started + next_due.unwrap_or_default()), if next_due.is_some() => {}
            }
            let (now, mut tally) = (Instant::now(), self.tally.borrow_mut());
            while let Some(Heard::Response { result, .. }) = client.inbox.next()? {
                if !was_routed(result?) {
                    return Err(CliError::Check(format!("there is no queue {:?}", self.queue)));
                }
                let due = unconfirmed.pop_front().ok_or(CliError::NotPostern)?;
                tally.confirm_latency.saturating_record((now - (started + due)).as_micros() as u64);
                (tally.confirmed, tally.last_progress) = (tally.confirmed + 1, now);
            }
        }
    }

    /// When a message is to be sent, if at all. Latency counts from here, so that a stall cannot hide.
    fn due(&self, publisher: u32, number: u64, elapsed: Duration) -> Option<Duration> {
        let overall = number * u64::from(self.args.publishers) + u64::from(publisher);
        let due = self.args.rate.map_or(elapsed, |rate| Duration::from_secs(overall) / rate);
        let is_wanted = match self.args.messages {
            Some(messages) => overall < messages,
            None => due.max(elapsed) < self.args.duration,
        };
        is_wanted.then_some(due)
    }

    pub(super) async fn consume(&self, mut client: Client) -> Result<(), CliError> {
        loop {
            self.take_deliveries(&mut client)?;
            client.transfer().await?;
        }
    }

    fn take_deliveries(&self, client: &mut Client) -> Result<(), CliError> {
        let (now, mut tally) = (Instant::now(), self.tally.borrow_mut());
        let (elapsed, is_json) = (now - tally.started, self.args.encoding == Encoding::Json);
        while let Some(heard) = client.inbox.next()? {
            tally.last_progress = now;
            match heard {
                Heard::Response { result, .. } => tally.unanswered_acks -= result.map(|_| 1)?,
                Heard::Delivery { tag, body } => {
                    let decoded = is_json.then(|| decode_stamp(body)).flatten();
                    tally.arrive(decoded.as_deref().unwrap_or(body), elapsed).ok_or_else(|| {
                        CliError::Check("a message arrived that this run did not send".into())
                    })?;
                    tally.unanswered_acks += 1;
                    client.outbox.ack(tag);
                }
            }
        }
        Ok(())
    }
}

/// From a base64 string in its quotes.
fn decode_stamp(quoted: &[u8]) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(quoted.get(1..=STAMP_BYTES / 3 * 4)?).ok()
}
