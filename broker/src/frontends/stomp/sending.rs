//! A client's SEND, and the queues that must be made before it.

use std::collections::{BTreeMap, BTreeSet};

use postern_protocol::stomp::{Declaration, Destination, Failure, Frame};

use super::awaited::{Awaited, Driver, Made, change};
use super::errors::failure;
use super::subscriptions::declare;
use super::transactions::Step;
use crate::frontends::amqp::topology::make_private_queue;

const MAX_KNOWN_QUEUES: usize = 1024;

#[derive(Default)]
pub struct Sending {
    /// Only the first SEND to a queue declares it.
    known_queues: BTreeSet<String>,
    /// By what the client calls them.
    pub reply_queues: BTreeMap<String, String>,
}

impl Sending {
    pub fn note_queue(&mut self, name: String) {
        if self.known_queues.len() == MAX_KNOWN_QUEUES {
            self.known_queues.clear();
        }
        self.known_queues.insert(name);
    }

    /// `None` while the frame waits for a queue.
    pub fn step(
        &self,
        frame: &Frame<'_>,
        receipt: Option<String>,
        driver: &mut Driver,
    ) -> Result<Option<Step>, Failure> {
        let (destination, client) = (Destination::of(frame)?, driver.session.client());
        let new_queue = match &destination {
            Destination::Queue(name)
                if !self.known_queues.contains(name) || !client.has_destination(name) =>
            {
                Some(Declaration::of_queue(name, frame)?)
            }
            _ => None,
        };
        let reply_id = frame
            .short("reply-to")?
            .filter(|id| id.starts_with(Destination::TEMPORARY));
        let new_reply_id = reply_id
            .filter(|id| !self.reply_queues.contains_key(*id))
            .map(str::to_owned);
        if new_queue.is_some() || new_reply_id.is_some() {
            if driver.session.is_idle() {
                let mut client = client.clone();
                change(driver, receipt, async move {
                    client
                        .check_publish(destination.route().0)
                        .map_err(failure)?;
                    Ok(match (new_queue, new_reply_id) {
                        (Some(queue), _) => declare(&mut client, &queue)
                            .await
                            .map(|()| Made::Queue(queue.name))?,
                        (None, id) => Made::ReplyQueue {
                            id: id.unwrap_or_default(),
                            name: make_private_queue(client).await.map_err(failure)?,
                        },
                    })
                });
            }
            return Ok(None);
        }
        if frame
            .header("user-id")
            .is_some_and(|id| !client.may_claim_user(id.as_bytes()))
        {
            return Err(Failure::new(
                "precondition_failed",
                format_args!(
                    "user-id is not {:?}, the user that has logged in",
                    client.user()
                ),
            ));
        }
        let reply_queue = reply_id
            .and_then(|id| self.reply_queues.get(id))
            .map(String::as_str);
        let message = frame.to_message(
            &destination,
            reply_queue,
            client.new_message_id(),
            client.now(),
        )?;
        Ok(Some(Step::Send(
            message,
            Awaited {
                receipt,
                needs_queue: matches!(destination, Destination::Queue(_)),
                commit_receipt: None,
            },
        )))
    }
}
