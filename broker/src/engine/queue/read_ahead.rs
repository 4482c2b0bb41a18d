//! Reads the rows that the rules ask for, one read at a time and within the queue's share of the cache.

use actix::SpawnHandle;
use postern_catalog::QueueId;
use postern_memory::Share;
use postern_protocol::Timestamp;
use postern_queue::rules::{Found, Read, Rules};
use postern_store::{MAX_SUMMARIES, QueueStore, StoreError};

use super::host::{Event, Host, LONGEST_TIMER, Timer};
use super::look_ups::LookUps;
use super::owned::OwnedQueue;

pub(super) struct ReadAhead {
    cache: Share,
    is_reading: bool,
    /// Set while there is nothing to read, for when a message expires or becomes due.
    alarm: Option<(Timestamp, SpawnHandle)>,
}

impl ReadAhead {
    pub fn new(owned: &OwnedQueue) -> Self {
        Self {
            cache: owned.resources.memory.caches.share(),
            is_reading: false,
            alarm: None,
        }
    }

    pub fn advance(&mut self, rules: &mut Rules, look_ups: &LookUps, host: &mut impl Host) {
        let limit = self.cache.limit();
        rules.trim(limit);
        if self.is_reading {
            return self.cache.hold(rules.cached_bytes() + limit / 2);
        }
        // A look-up under way may still show a removed row. A sweep's read cannot, since no commit ends during it.
        if !look_ups.has_asked_for_rows() {
            rules.forget_removals();
        }
        let read = rules.next_read(limit);
        let bytes_to_read = read.as_ref().map_or(0, Read::bytes);
        self.cache.hold(rules.cached_bytes() + bytes_to_read);
        let Some(read) = read else {
            return self.set_alarm(rules, host);
        };
        self.is_reading = true;
        let owned = host.owned().clone();
        host.spawn(async move {
            let resources = &owned.resources;
            let transit = &resources.memory.transit;
            let find = async || find(&resources.store, owned.queue.id, read.clone()).await;
            let attempt = async || transit.cover_read(&find, Found::bytes_in_transit).await;
            let (found, memory) = resources.retries.until_read(attempt).await;
            Event::ReadDone(read, Box::new(found), memory)
        });
    }

    pub fn finish(
        &mut self,
        read: Read,
        found: Found,
        rules: &mut Rules,
    ) -> Result<(), StoreError> {
        self.is_reading = false;
        let is_as_counted = rules.finish_read(read, found);
        is_as_counted.then_some(()).ok_or(StoreError::Miscounted)
    }

    fn set_alarm(&mut self, rules: &mut Rules, host: &mut impl Host) {
        let is_sooner = |time: &_| self.alarm.is_none_or(|(set, _)| *time < set);
        let Some(time) = rules.next_alarm().filter(is_sooner) else {
            return;
        };
        let alarm = host.set_timer(time.since(rules.now).min(LONGEST_TIMER), Timer::Alarm);
        if let Some((_, later)) = self.alarm.replace((time, alarm)) {
            host.cancel_timer(later);
        }
    }

    pub fn clear_alarm(&mut self) {
        self.alarm = None;
    }
}

async fn find(store: &QueueStore, queue: QueueId, read: Read) -> Result<Found, StoreError> {
    let messages = &store.messages;
    let mut found = Found::default();
    match read {
        Read::Page(range, bytes) | Read::StreamPage(_, range, bytes) => {
            found.rows = messages.page(queue, range, bytes).await?
        }
        Read::PagePast(range, bytes, passed) => {
            found.rows = messages.page_past(queue, range, bytes, &passed).await?
        }
        Read::OfKeys(wanted, count) => {
            found.summaries = messages.summaries_of_keys(queue, &wanted, count).await?
        }
        Read::Delayed(keys) => found.unwanted = messages.delayed_among(queue, &keys).await?,
        Read::Returned(seqs, bytes) => found.rows = messages.rows(queue, seqs, bytes).await?,
        Read::Expiring(start, now) => {
            found.summaries = messages.expiring(queue, start, now).await?
        }
        Read::ToPurge(range) => {
            found.summaries = messages.summary_page(queue, range, MAX_SUMMARIES).await?
        }
        Read::Oldest(range, count) => {
            found.summaries = messages.summary_page(queue, range, count).await?
        }
        Read::Dead(seqs) => found.summaries = messages.dead_summaries(queue, seqs).await?,
        Read::Seek(_, time) => found.offset = messages.seek(queue, time).await?,
        Read::At(location) => found.listed = store.browser.find_at(queue, location).await?,
        Read::Due {
            start,
            until,
            max_bytes,
        } => {
            (found.due, found.unwanted) = messages.due(queue, start, until, max_bytes).await?;
            if found.due.is_empty() {
                found.next_due = messages.first_delayed(queue, start).await?;
            }
        }
    }
    Ok(found)
}
