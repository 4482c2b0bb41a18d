//! A link on which the client receives from a queue.

use std::time::Duration;

use postern_protocol::amqp1::{Attach, Condition, Failure, Filters};
use postern_protocol::{ConsumerArguments, RECEIPTS, StreamStart, Value, table};
use postern_queue::{ConsumerNumber, Terms};
use tokio::time::Instant;

use super::awaited::Awaited;
use super::credit::Credit;
use super::errors::failure;
use crate::session::auth::Access;
use crate::session::{self, Acks, Session};

const COUNT_PAUSE: Duration = Duration::from_millis(20);
/// A queue may have messages that are not for this consumer, as a stream always has.
const DRAIN_PATIENCE: Duration = Duration::from_secs(1);

pub struct Consumer {
    pub number: ConsumerNumber,
    pub name: String,
    pub credit: Credit,
    pub is_presettled: bool,
    /// 0 for no limit.
    pub max_message_size: u64,
    pub filters: Filters,
    /// A stream's offset that has come when the link had no credit. A stream would not deliver it again.
    pub rewind_to: Option<u64>,
    queue: String,
    terms: Terms,
    drain: Option<Drain>,
}

struct Drain {
    /// `None` while the queue has been asked.
    next_count: Option<Instant>,
    is_queue_empty: bool,
    /// The credit that was left when it last changed, and that time.
    progress: (u32, Instant),
}

impl Consumer {
    /// It gets nothing until it has credit.
    pub fn subscribe(
        attach: &Attach<'_>,
        queue: &str,
        session: &mut Session<Awaited>,
    ) -> Result<Self, Failure> {
        let now = session.client().now();
        let filters = Filters::parse(attach.source.filters, now)?;
        let mut arguments = table([
            (
                "x-priority",
                attach.properties.get("rabbitmq:priority").to_value()?,
            ),
            (RECEIPTS, attach.properties.get(RECEIPTS).to_value()?),
        ]);
        arguments.retain(|_, value| *value != Value::Null);
        let arguments =
            ConsumerArguments::parse(&arguments, now).map_err(|error| failure(error.into()))?;
        let is_stream = session
            .client()
            .clone()
            .queue(Access::Read, queue)
            .map_err(failure)?
            .options
            .is_stream();
        if filters.skips_any() && !is_stream {
            return Err(Condition::PreconditionFailed.because(
                "only a stream can be filtered, because a queue would lose the messages that the filter skips",
            ));
        }
        let terms = Terms {
            prefetch: 0,
            priority: arguments.priority,
            start: filters.start,
            ..Terms::default()
        };
        let mut number = 0;
        let note = |added: session::Consumer| {
            number = added.number;
            Awaited::Consumer
        };
        session
            .consume(queue, terms, Acks::ByClient, arguments.wants_receipts, note)
            .map_err(failure)?;
        Ok(Self {
            number,
            name: attach.name.to_owned(),
            credit: Credit::default(),
            is_presettled: attach.is_presettled,
            max_message_size: attach.max_message_size,
            filters,
            rewind_to: None,
            queue: queue.to_owned(),
            terms,
            drain: None,
        })
    }

    pub fn rewind(&mut self, session: &mut Session<Awaited>) -> Result<(), Failure> {
        let Some(offset) = self.rewind_to.take() else {
            return Ok(());
        };
        _ = session.cancel(self.number, |_| Awaited::Nothing);
        let terms = Terms {
            start: Some(StreamStart::Offset(offset)),
            ..self.terms
        };
        let note = |added: session::Consumer| {
            self.number = added.number;
            Awaited::Nothing
        };
        session
            .consume(&self.queue, terms, Acks::ByClient, false, note)
            .map_err(failure)
    }

    /// Asks the queue now and then what it has left, for a link that drains.
    pub fn watch_queue(&mut self, handle: u32, session: &mut Session<Awaited>) {
        if !self.credit.drains {
            return self.drain = None;
        }
        let (now, left) = (Instant::now(), self.credit.left);
        let drain = self.drain.get_or_insert(Drain {
            next_count: Some(now),
            is_queue_empty: false,
            progress: (left, now),
        });
        if drain.progress.0 != left {
            drain.progress = (left, now);
        }
        if drain.next_count.take_if(|due| *due <= now).is_some() {
            drain.is_queue_empty = session
                .count(&self.queue, Awaited::Count { handle })
                .is_err();
        }
    }

    pub fn note_count(&mut self, ready: u64) {
        if let Some(drain) = &mut self.drain {
            drain.is_queue_empty = ready == 0 || drain.progress.1.elapsed() > DRAIN_PATIENCE;
            drain.next_count = Some(Instant::now() + COUNT_PAUSE);
        }
    }

    /// The deliveries that the queue has made before its count come before that, and may still wait in the session.
    pub fn is_drained(&mut self, session: &Session<Awaited>) -> bool {
        let is_dry = |drain: &mut Drain| {
            self.credit.left == 0
                || (drain.is_queue_empty && !session.has_deliveries_for(self.number))
        };
        self.drain.take_if(is_dry).is_some()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.drain.as_ref()?.next_count
    }
}
