//! Writes a session's deliveries, and turns the client's dispositions into verdicts.

use std::collections::BTreeMap;

use postern_protocol::Message;
use postern_protocol::amqp1::{
    Condition, Disposition, Failure, Outbound, Outcome, Sender, Standing, Window,
};
use postern_queue::Verdict;
use tokio::time::Instant;

use super::awaited::Awaited;
use super::consumer::Consumer;
use super::errors::failure;
use super::piecemeal::Piecemeal;
use crate::frontends::connection::Outlet;
use crate::session::{ClientDelivery, DeliveryTag, SentFlag, Session, Tags};

#[derive(Default)]
pub struct Deliveries {
    next_id: u32,
    /// Each with its link's handle.
    unsettled: BTreeMap<u32, (DeliveryTag, u32)>,
    /// No other delivery begins before it has ended.
    pub piecemeal: Option<Box<Piecemeal>>,
    /// Those that are to be acked without a word from the client, each with its link's handle.
    pub finished: Vec<(u32, DeliveryTag, Option<SentFlag>)>,
    /// Those that their links can no longer take.
    pub unwanted: Vec<DeliveryTag>,
}

impl Deliveries {
    pub fn take_id(&mut self) -> u32 {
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
        if link.credit.left == 0 || link.rewind_to.is_some() {
            // A broadcast takes no heed of credit, and a client may take credit back.
            link.rewind_to = link.rewind_to.or(standing.offset);
            self.unwanted.push(tag);
            return Ok(());
        } else if !link.filters.admit(&outbound) {
            self.finished.push((handle, tag, None));
            return Ok(());
        } else if limit > 0 && size as u64 > limit {
            self.unwanted.push(tag);
            return Err(Condition::MessageSizeExceeded.because(format_args!(
                "the next message takes {size} bytes, and the link's max-message-size is {limit}"
            )));
        }
        let (id, is_settled, frames) =
            (self.take_id(), link.is_presettled, sender.frames_for(size));
        link.credit.spend(1);
        self.unsettled
            .extend((!is_settled).then_some((id, (tag, handle))));
        if frames > window.remaining {
            let (unsent_frames, moved_at) = (0..frames, Instant::now());
            self.piecemeal = Some(
                Piecemeal {
                    handle,
                    id,
                    is_settled,
                    handed,
                    standing,
                    unsent_frames,
                    moved_at,
                }
                .into(),
            );
            return Ok(());
        }
        window.spend(frames);
        if is_settled {
            self.finished.push((
                handle,
                tag,
                handed.large_send.as_ref().map(|large| large.sent.clone()),
            ));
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

    /// Writes what the window allows of a delivery that has begun. An error ends the connection.
    pub fn go_on(
        &mut self,
        window: &mut Window,
        sender: &mut Sender<'_>,
        outlet: &Outlet,
        session: &Session<Awaited>,
    ) -> Result<(), Failure> {
        let Some(piecemeal) = &self.piecemeal else {
            return Ok(());
        };
        let (handle, tag, is_settled) = (
            piecemeal.handle,
            piecemeal.handed.info.tag,
            piecemeal.is_settled,
        );
        let has_timed_out = (is_settled || self.unsettled.contains_key(&piecemeal.id))
            && !session.is_unsettled(tag);
        if has_timed_out
            || piecemeal
                .deadline()
                .is_some_and(|due| due <= Instant::now())
        {
            return Err(Condition::ResourceLimitExceeded
                .because("the session's window stayed closed, so a delivery has timed out"));
        }
        let ended = self.piecemeal.take_if(|piecemeal| {
            outlet.takes_more(sender.output) && piecemeal.go_on(window, sender)
        });
        self.finished
            .extend(ended.filter(|_| is_settled).map(|_| (handle, tag, None)));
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
        if let Some(ended) = self
            .piecemeal
            .take_if(|piecemeal| piecemeal.handle == handle)
        {
            // A client expects the ids in sequence.
            self.next_id = if ended.unsent_frames.start == 0 {
                ended.id
            } else {
                self.next_id
            };
            self.unsettled
                .insert(ended.id, (ended.handed.info.tag, handle));
        }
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
