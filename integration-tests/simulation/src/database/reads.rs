//! The reads of a queue's rows: its owner's, and an operator's.

use std::ops::Range;

use async_trait::async_trait;
use postern_catalog::QueueId;
use postern_memory::{MAX_CREDIT, SMALL_BYTES};
use postern_protocol::{KeyDigest, Message, MessageId, OrderKey, Timestamp};
use postern_queue::{CachedRow, Delayed, Listed, Location, PageSize, RowSummary, Seq, TimeKey};
use postern_store::{BrowseStore, MAX_SUMMARIES, MessageStore};

use super::driver::{Driver, Result};
use super::tables::{MessageRow, QueueRows, within_bytes};

const MAX_ROWS: usize = 2000;

impl Driver {
    async fn read_of<T: Send + 'static>(
        &self,
        queue: QueueId,
        read: impl FnOnce(&QueueRows) -> T + Send + 'static,
    ) -> Result<T> {
        self.read(move |tables, _| read(tables.of(queue))).await
    }
}

fn cached<'a>(rows: impl Iterator<Item = &'a MessageRow>, max_bytes: usize) -> Vec<CachedRow> {
    let cache = |stored: &MessageRow| {
        let mut row = CachedRow::from(stored.row.clone());
        row.message
            .reduce_unless_within(max_bytes.clamp(SMALL_BYTES, MAX_CREDIT));
        row
    };
    within_bytes(rows, max_bytes, |row| row.size())
        .map(cache)
        .collect()
}

fn summaries<'a>(rows: impl Iterator<Item = &'a MessageRow>) -> Vec<RowSummary> {
    rows.map(MessageRow::summary).collect()
}

#[async_trait]
impl MessageStore for Driver {
    async fn page(
        &self,
        queue: QueueId,
        range: Range<Seq>,
        max_bytes: usize,
    ) -> Result<Vec<CachedRow>> {
        let count = (max_bytes / 256).clamp(1, 4096);
        self.read_of(queue, move |rows| {
            cached(rows.live(range).take(count), max_bytes)
        })
        .await
    }

    async fn page_past(
        &self,
        queue: QueueId,
        range: Range<Seq>,
        max_bytes: usize,
        passed: &[OrderKey],
    ) -> Result<Vec<CachedRow>> {
        let (count, passed) = ((max_bytes / 256).clamp(1, 4096), passed.to_vec());
        self.read_of(queue, move |rows| {
            let others = rows.live(range).filter(|stored| {
                stored
                    .row
                    .order
                    .key
                    .is_none_or(|key| !passed.contains(&key))
            });
            cached(others.take(count), max_bytes)
        })
        .await
    }

    async fn summaries_of_keys(
        &self,
        queue: QueueId,
        wanted: &[(OrderKey, Range<Seq>)],
        count: usize,
    ) -> Result<Vec<RowSummary>> {
        let wanted = wanted.to_vec();
        self.read_of(queue, move |rows| {
            let of_key = |(key, range)| {
                rows.live(range)
                    .filter(move |stored| stored.row.order.key == Some(key))
                    .take(count)
            };
            summaries(wanted.into_iter().flat_map(of_key))
        })
        .await
    }

    async fn delayed_among(&self, queue: QueueId, keys: &[TimeKey]) -> Result<Vec<TimeKey>> {
        let keys = keys.to_vec();
        self.read_of(queue, move |rows| {
            rows.delayed
                .keys()
                .copied()
                .filter(|key| keys.contains(key))
                .collect()
        })
        .await
    }

    async fn rows(
        &self,
        queue: QueueId,
        seqs: Vec<Seq>,
        max_bytes: usize,
    ) -> Result<Vec<CachedRow>> {
        self.read_of(queue, move |rows| cached(rows.live_among(seqs), max_bytes))
            .await
    }

    async fn message(&self, queue: QueueId, seq: Seq) -> Result<Option<Message>> {
        let read = move |rows: &QueueRows| Some(rows.messages.get(&seq)?.row.message.clone());
        if let Some(message) = self.read_of(queue, read).await? {
            return Ok(Some(message));
        }
        self.look_for_primary().await?;
        self.read_of(queue, read).await
    }

    async fn summaries(&self, queue: QueueId, seqs: Vec<Seq>) -> Result<Vec<RowSummary>> {
        self.read_of(queue, |rows| summaries(rows.live_among(seqs)))
            .await
    }

    async fn dead_summaries(&self, queue: QueueId, mut seqs: Vec<Seq>) -> Result<Vec<RowSummary>> {
        seqs.sort_unstable();
        self.read_of(queue, move |rows| {
            summaries(
                seqs.iter()
                    .filter_map(|seq| rows.messages.get(seq))
                    .filter(|row| row.dead.is_some()),
            )
        })
        .await
    }

    async fn summary_page(
        &self,
        queue: QueueId,
        range: Range<Seq>,
        count: usize,
    ) -> Result<Vec<RowSummary>> {
        self.read_of(queue, move |rows| summaries(rows.live(range).take(count)))
            .await
    }

    async fn expiring(
        &self,
        queue: QueueId,
        start: TimeKey,
        now: Timestamp,
    ) -> Result<Vec<RowSummary>> {
        self.read_of(queue, move |rows| {
            let is_wanted = |stored: &&MessageRow| {
                stored
                    .row
                    .expires_at
                    .is_some_and(|time| time > now || (time, stored.row.seq) >= start)
            };
            let mut found = summaries(rows.live(0..Seq::MAX).filter(is_wanted));
            found.sort_by_key(|row| row.expires_at);
            let expired = found.partition_point(|row| row.expires_at <= Some(now));
            found.truncate(MAX_SUMMARIES.min(expired + 1));
            found
        })
        .await
    }

    async fn seek(&self, queue: QueueId, time: Timestamp) -> Result<Option<Seq>> {
        self.read_of(queue, move |rows| {
            let later = rows
                .messages
                .values()
                .filter(|row| row.appended_at >= Some(time));
            later
                .min_by_key(|row| row.appended_at)
                .map(|stored| stored.row.seq)
        })
        .await
    }

    async fn due(
        &self,
        queue: QueueId,
        start: TimeKey,
        until: Timestamp,
        max_bytes: usize,
    ) -> Result<(Vec<Delayed<Message>>, Vec<TimeKey>)> {
        self.read(move |tables, _| {
            let later = tables.of(queue).delayed.range(start..).map(|(_, row)| row);
            let due = later.take_while(|row| row.key.0 <= until).take(MAX_ROWS);
            let due =
                Vec::from_iter(within_bytes(due, max_bytes, |row| row.contents.size()).cloned());
            let cancelled = due
                .iter()
                .filter(|row| tables.cancellations.contains(&row.contents.id()));
            let cancelled = cancelled.map(|row| row.key).collect();
            (due, cancelled)
        })
        .await
    }

    async fn first_delayed(&self, queue: QueueId, start: TimeKey) -> Result<Option<TimeKey>> {
        self.read_of(queue, move |rows| {
            rows.delayed.range(start..).next().map(|(key, _)| *key)
        })
        .await
    }

    async fn seen_keys(
        &self,
        queue: QueueId,
        keys: &[KeyDigest],
    ) -> Result<Vec<(KeyDigest, Timestamp)>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let keys = keys.to_vec();
        self.read_of(queue, move |rows| {
            let with_end = |key| (key, rows.seen_keys.get(&key).copied().unwrap_or_default());
            keys.into_iter().map(with_end).collect()
        })
        .await
    }
}

fn listed(stored: &MessageRow, location: fn(Seq) -> Location) -> Listed {
    Listed {
        location: location(stored.row.seq),
        failures: stored.row.failures,
        expires_at: stored.row.expires_at,
        appended_at: stored.appended_at,
        dead_reason: stored.dead.map(|reason| reason.name().to_owned()),
        message: stored.row.message.clone(),
    }
}

fn page(all: impl Iterator<Item = Listed>, size: PageSize) -> Vec<Listed> {
    within_bytes(all.take(size.count), size.bytes, |each| each.message.size()).collect()
}

#[async_trait]
impl BrowseStore for Driver {
    async fn list_queued(
        &self,
        queue: QueueId,
        spans: &[Range<Seq>],
        size: PageSize,
    ) -> Result<Vec<Listed>> {
        let spans = spans.to_vec();
        self.read_of(queue, move |rows| {
            let live = spans.into_iter().flat_map(|span| rows.live(span));
            page(live.map(|row| listed(row, Location::Queued)), size)
        })
        .await
    }

    async fn list_dead(&self, queue: QueueId, start: Seq, size: PageSize) -> Result<Vec<Listed>> {
        self.read_of(queue, move |rows| {
            let dead = rows
                .messages
                .range(start..)
                .filter(|(_, row)| row.dead.is_some());
            page(dead.map(|(_, row)| listed(row, Location::Dead)), size)
        })
        .await
    }

    async fn list_delayed(
        &self,
        queue: QueueId,
        start: TimeKey,
        size: PageSize,
    ) -> Result<Vec<Listed>> {
        let listed = |(key, row): (&TimeKey, &Delayed<Message>)| Listed {
            location: Location::Delayed(*key),
            failures: row.failures,
            expires_at: row.expires_at,
            appended_at: None,
            dead_reason: None,
            message: row.contents.clone(),
        };
        self.read_of(queue, move |rows| {
            page(rows.delayed.range(start..).map(listed), size)
        })
        .await
    }

    async fn pass_queued(
        &self,
        queue: QueueId,
        spans: &[Range<Seq>],
        count: usize,
    ) -> Result<Option<Seq>> {
        let spans = spans.to_vec();
        self.read_of(queue, move |rows| {
            let mut live = spans.into_iter().flat_map(|span| rows.live(span));
            live.nth(count - 1).map(|stored| stored.row.seq)
        })
        .await
    }

    async fn find_by_id(
        &self,
        queue: QueueId,
        spans: &[Range<Seq>],
        id: MessageId,
    ) -> Result<Option<Seq>> {
        let spans = spans.to_vec();
        self.read_of(queue, move |rows| {
            let mut live = spans.into_iter().flat_map(|span| rows.live(span));
            live.find(|stored| stored.row.message.id() == id)
                .map(|stored| stored.row.seq)
        })
        .await
    }
}
