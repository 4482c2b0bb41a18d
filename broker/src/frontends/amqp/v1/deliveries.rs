//! Writes a session's deliveries, and turns the client's dispositions into verdicts.

use std::collections::BTreeMap;

use postern_protocol::Message;
use postern_protocol::amqp1::{
    Condition, Disposition, Failure, Outbound, Outcome, Sender, Standing, Window,
};
use postern_queue::Verdict;

use super::awaited::Awaited;
use super::consumer::Consumer;
use super::errors::failure;
use crate::frontends::connection::Outlet;
use crate::session::{ClientDelivery, DeliveryTag, SentFlag, Session, Tags};

#[derive(Default)]
pub struct Deliveries {
    next_id: u32,
    /// Each with its link's handle.
    unsettled: BTreeMap<u32, (DeliveryTag, u32)>,
    /// It takes more frames than the client's window has room for.
    pub blocked: Option<Box<ClientDelivery>>,
    /// Those that are to be acked without a word from the client, each with its link's handle.
    pub finished: Vec<(u32, DeliveryTag, Option<SentFlag>)>,
    /// Those that their links can no longer take.
    pub unwanted: Vec<DeliveryTag>,
}

impl Deliveries {
    pub fn take_id(&mut self, frames: u32, window: &mut Window) -> u32 {
        window.remaining -= frames;
        window.next_outgoing_id = window.next_outgoing_id.wrapping_add(frames);
        let id = self.next_id;
        self.next_id = id.wrapping_add(1);
        id
    }

    /// An error ends the link.
    pub fn write(
        &mut self,
        handed: ClientDelivery,
        (handle, link): (u32, &mut Consumer),
        window: &mut Window,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
    ) -> Result<(), Failure> {
        let (tag, delivery) = (handed.info.tag, &handed.info.delivery);
        let standing = Standing {
            is_redelivered: delivery.redelivered,
            failures: delivery.count - 1,
            offset: delivery.offset(),
            receipt: handed.info.receipt.as_ref().map(ToString::to_string),
        };
        let outbound = Outbound::of(&handed.message, &standing);
        let (size, limit) = (outbound.size(), link.max_message_size);
        if !link.filters.admit(&outbound) {
            self.finished.push((handle, tag, None));
            return Ok(());
        } else if limit > 0 && size as u64 > limit {
            self.unwanted.push(tag);
            return Err(Condition::MessageSizeExceeded.because(format_args!(
                "the next message takes {size} bytes, and the link's max-message-size is {limit}"
            )));
        } else if link.credit.left == 0 {
            // A broadcast takes no heed of credit, and a client may take credit back.
            self.unwanted.push(tag);
            return Ok(());
        } else if sender.frames_for(size) > window.remaining {
            self.blocked = Some(handed.into());
            return Ok(());
        }
        let (id, is_settled) = (
            self.take_id(sender.frames_for(size), window),
            link.is_presettled,
        );
        link.credit.spend(1);
        match is_settled {
            true => self.finished.push((
                handle,
                tag,
                handed.large_send.as_ref().map(|large| large.sent.clone()),
            )),
            false => _ = self.unsettled.insert(id, (tag, handle)),
        }
        let Some(large_send) = handed.large_send else {
            sender.transfer(handle, id, is_settled, &outbound.parts());
            return Ok(());
        };
        let Sender {
            channel,
            max_frame_size,
            ..
        } = *sender;
        let encode = move |message: &Message, output: &mut Vec<u8>| {
            Sender {
                output,
                channel,
                max_frame_size,
            }
            .transfer(
                handle,
                id,
                is_settled,
                &Outbound::of(message, &standing).parts(),
            );
        };
        outlet.send_large(sender.output, &handed.message, large_send, encode);
        Ok(())
    }

    pub fn take(
        &mut self,
        disposition: &Disposition,
        session: &mut Session<Awaited>,
        sender: &Sender<'_>,
    ) -> Result<(), Failure> {
        let &Disposition {
            first,
            last,
            is_settled,
            ..
        } = disposition;
        // A source's default outcome is released.
        let verdict = match disposition
            .outcome
            .or(is_settled.then_some(Outcome::Released))
        {
            None => return Ok(()),
            Some(Outcome::Accepted) => Verdict::Ack,
            Some(
                Outcome::Rejected
                | Outcome::Modified {
                    is_undeliverable: true,
                    ..
                },
            ) => Verdict::Reject,
            Some(Outcome::Modified {
                has_failed: true, ..
            }) => Verdict::Requeue,
            Some(Outcome::Released | Outcome::Modified { .. }) => Verdict::Release,
        };
        // Ids go round.
        let ranges = if first <= last {
            [Some(first..=last), None]
        } else {
            [Some(first..=u32::MAX), Some(0..=last)]
        };
        for range in ranges.into_iter().flatten() {
            for (_, (tag, _)) in self.unsettled.extract_if(range, |_, _| true) {
                session
                    .settle(Tags::One(tag), verdict, Awaited::Nothing)
                    .map_err(failure)?;
            }
        }
        if !is_settled {
            session.answer_in_turn(Awaited::Frames(
                sender.prepare(|sender| sender.settle_sent(first, last)),
            ));
        }
        Ok(())
    }

    /// For a link that ends.
    pub fn requeue(&mut self, handle: u32, session: &mut Session<Awaited>) {
        for (_, (tag, _)) in self
            .unsettled
            .extract_if(.., |_, (_, link)| *link == handle)
        {
            // One that has been acked in SQL needs no verdict.
            _ = session.settle(Tags::One(tag), Verdict::Requeue, Awaited::Nothing);
        }
    }

    pub fn forget_released(&mut self, session: &Session<Awaited>) {
        if session.has_released_most_of(self.unsettled.len()) {
            self.unsettled
                .retain(|_, (tag, _)| session.is_unsettled(*tag));
        }
    }
}
