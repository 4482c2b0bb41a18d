//! A queue or a stream, and how a message comes into either.

use postern_catalog::QueueId;
use postern_protocol::death::Reason;
use postern_protocol::{Message, Overflow};

use super::context::Context;
use super::deduplication::key_of;
use super::queue::Queue;
use super::stream::Stream;
use crate::{Admission, Contents, Forward, ReturnAddress};

pub enum Kind {
    Queue(Box<Queue>),
    Stream(Box<Stream>),
}

impl Kind {
    pub fn publish(&mut self, message: Message, cx: &mut Context) -> Admission {
        let handling = message.handling();
        let key = key_of(&message, cx.setup);
        if key.is_some_and(|key| cx.keys.has_seen(key, cx.now)) {
            cx.batch.totals.deduplicated += 1;
            return Admission::Duplicate;
        }
        if !handling.is_broadcast && self.is_full_for(&message, cx) {
            cx.batch.totals.refused += 1;
            if cx.setup.arguments.overflow == Overflow::RejectPublishDlx {
                cx.dead_letter(Contents::AtHand(message), Reason::MaxLength, 0);
            }
            return Admission::Refused;
        }
        if let Some(key) = key {
            cx.keys.remember(key, cx.setup, cx.now, cx.batch);
        }
        cx.batch.totals.published += u64::from(!handling.is_broadcast);
        if handling.is_broadcast {
            cx.untracked.broadcast(&message, cx.consumers, cx.batch);
            if cx.setup.expects_consumers {
                cx.untracked.keep_for_replay(message);
            }
        } else if handling.delay.is_zero() {
            self.enqueue(message, cx);
        } else {
            // Even if it is due already, since it must not overtake those that were due before it.
            let due_at = message.due_at();
            cx.postpone(Contents::AtHand(message), due_at, 0, None);
        }
        Admission::Taken
    }

    pub fn move_in(&mut self, moved: Message, from: ReturnAddress, me: QueueId, cx: &mut Context) {
        if from.refused_by.is_some()
            && let Self::Queue(queue) = self
        {
            queue.move_back(moved, &from, cx);
        } else if self.is_full_for(&moved, cx)
            || (!from.may_drop && self.would_drop_for(&moved, cx))
        {
            cx.batch.totals.refused += 1;
            let refused_by = Some(me);
            cx.batch.forward(Forward {
                to: from.source,
                properties: from.properties.clone(),
                return_address: ReturnAddress { refused_by, ..from },
                body: Contents::AtHand(moved),
            });
        } else {
            cx.batch.totals.published += 1;
            self.enqueue(moved, cx);
        }
    }

    fn is_full_for(&self, message: &Message, cx: &Context) -> bool {
        matches!(self, Self::Queue(queue) if queue.is_full_for(message, cx))
    }

    fn would_drop_for(&self, message: &Message, cx: &Context) -> bool {
        let Self::Queue(queue) = self else {
            return false;
        };
        let mut waiting = queue.messages.ready.tally() + cx.batch.incoming();
        waiting += message.body().len() as u32;
        cx.setup.drops_when_full() && cx.setup.exceeds_limit(waiting)
    }

    fn enqueue(&mut self, message: Message, cx: &mut Context) {
        match self {
            Self::Queue(queue) => queue.messages.enqueue_new(message, cx),
            Self::Stream(stream) => stream.enqueue(message, cx),
        }
    }
}
