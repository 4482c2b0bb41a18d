//! The answer to a fetch, which for a large message waits until that has been read.

use std::task::{Context, Poll};

use postern_catalog::QueueId;
use postern_protocol::Message;
use tokio::time::Instant;

use super::attachment::Call;
use super::handing::receipt_for;
use super::loading::{Loader, Passage, Source};
use super::{Done, Handed, Notice, Session};
use postern_queue::{AttachmentId, Delivery, Verdict};

pub struct Fetched {
    pub queue: QueueId,
    pub by: AttachmentId,
    pub call: Call,
    pub delivery: Delivery,
    pub left: u64,
}

impl<T> Session<T> {
    pub(super) fn take_fetched(&mut self, fetched: Fetched) {
        let Some(message) = fetched.delivery.message.whole() else {
            return self.unread_fetch = Some(Box::new(fetched));
        };
        let mut handed = self
            .hand_fetched(&fetched, message.clone(), None)
            .map(Box::new);
        let left = fetched.left;
        self.conclude(&fetched.call, |_, outcome| {
            *outcome = Ok(Done::Fetched {
                handed: handed.take(),
                left,
            })
        });
    }

    pub(super) fn poll_unread_fetch(
        &mut self,
        context: &mut Context<'_>,
        loader: &mut Loader,
    ) -> Option<Notice> {
        let Fetched {
            queue, delivery, ..
        } = self.unread_fetch.as_deref()?;
        let Poll::Ready(loaded) = loader.poll(context, Source::of(*queue, delivery)) else {
            return None;
        };
        let Some((message, passage)) = loaded else {
            self.abandon_unread_fetch();
            return None;
        };
        let fetched = self.unread_fetch.take()?;
        self.conclude(&fetched.call, |_, _| {});
        let handed = self.hand_fetched(&fetched, message, Some(passage))?;
        Some(Notice::Fetched {
            handed,
            left: fetched.left,
        })
    }

    /// The client is told that there was nothing.
    pub(super) fn abandon_unread_fetch(&mut self) {
        let Some(fetched) = self.unread_fetch.take() else {
            return;
        };
        let Fetched {
            queue,
            by,
            call,
            delivery,
            left,
        } = *fetched;
        self.attachments.settle(
            queue,
            None,
            receipt_for(&delivery, by).judged(Verdict::Release),
        );
        self.conclude(&call, |_, outcome| {
            *outcome = Ok(Done::Fetched { handed: None, left })
        });
    }

    fn hand_fetched(
        &mut self,
        fetched: &Fetched,
        message: Message,
        passage: Option<Passage>,
    ) -> Option<Handed> {
        let (fetcher, unsettled) = (self.fetcher.take()?, &mut self.consumers.unsettled);
        let delivery = fetched.delivery.carrying((message, passage));
        Some(fetcher.hand(
            delivery,
            fetched.by,
            Instant::now(),
            unsettled,
            &mut self.attachments,
        ))
    }
}
