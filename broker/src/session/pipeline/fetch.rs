//! A fetch of one message without a consumer. If the message is large, the answer waits until it has been read.

use std::task::{Context, Poll};

use postern_catalog::QueueId;
use postern_protocol::Message;
use postern_queue::{AttachmentId, Delivery, Verdict};
use tokio::time::Instant;

use super::ledger::{Done, Ledger};
use crate::session::attachments::{Attachments, Call};
use crate::session::delivery::{
    ClientDelivery, LargeSend, Loader, Notice, Recipient, Source, Unsettled, reference_to,
};

/// What the queue has answered.
pub struct Fetched {
    pub queue: QueueId,
    pub by: AttachmentId,
    pub call: Call,
    pub delivery: Delivery,
    pub left: u64,
}

#[derive(Default)]
pub struct Fetch {
    recipient: Option<Recipient>,
    unread: Option<Box<Fetched>>,
}

impl Fetch {
    pub fn begin(&mut self, recipient: Recipient) {
        self.recipient = Some(recipient);
    }

    pub fn take<T>(
        &mut self,
        fetched: Fetched,
        ledger: &mut Ledger<T>,
        unsettled: &mut Unsettled,
        attachments: &mut Attachments,
    ) {
        let Some(message) = fetched.delivery.message.whole() else {
            if let Some(holding) = reference_to(&fetched.delivery, fetched.by).holding() {
                attachments.hold(fetched.queue, holding);
            }
            return self.unread = Some(Box::new(fetched));
        };
        let handed = self.hand(&fetched, (message.clone(), None), unsettled, attachments);
        let mut handed = handed.map(Box::new);
        ledger.report_call(&fetched.call, |_, outcome| {
            *outcome = Ok(Done::Fetched {
                handed: handed.take(),
                left: fetched.left,
            })
        });
    }

    /// If this node is out of touch for long, the next owner gives the message to another client.
    pub fn attachment_lost(&mut self, queue: QueueId) {
        if let Some(unread) = &mut self.unread
            && unread.queue == queue
        {
            unread.delivery.redelivered = true;
        }
    }

    pub fn poll_unread<T>(
        &mut self,
        context: &mut Context<'_>,
        loader: &mut Loader,
        ledger: &mut Ledger<T>,
        unsettled: &mut Unsettled,
        attachments: &mut Attachments,
    ) -> Option<Notice> {
        let unread = self.unread.as_deref()?;
        let Poll::Ready(loaded) = loader.poll(context, Source::of(unread.queue, &unread.delivery))
        else {
            return None;
        };
        let Some((message, large_send)) = loaded else {
            self.abandon_unread(ledger, attachments);
            return None;
        };
        let fetched = self.unread.take()?;
        ledger.report_call(&fetched.call, |_, _| {});
        let handed = self.hand(
            &fetched,
            (message, Some(large_send)),
            unsettled,
            attachments,
        )?;
        Some(Notice::Fetched {
            handed,
            left: fetched.left,
        })
    }

    /// The client is told that there was nothing.
    pub fn abandon_unread<T>(&mut self, ledger: &mut Ledger<T>, attachments: &mut Attachments) {
        let Some(fetched) = self.unread.take() else {
            return;
        };
        let reference = reference_to(&fetched.delivery, fetched.by);
        attachments.settle(fetched.queue, None, reference.judged(Verdict::Release));
        let left = fetched.left;
        ledger.report_call(&fetched.call, |_, outcome| {
            *outcome = Ok(Done::Fetched { handed: None, left })
        });
    }

    fn hand(
        &mut self,
        fetched: &Fetched,
        contents: (Message, Option<LargeSend>),
        unsettled: &mut Unsettled,
        attachments: &mut Attachments,
    ) -> Option<ClientDelivery> {
        let recipient = self.recipient.take()?;
        let delivery = fetched.delivery.carrying(contents);
        Some(recipient.hand(delivery, fetched.by, Instant::now(), unsettled, attachments))
    }
}
