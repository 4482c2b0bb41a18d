//! The store writer: many queues' changes as one prepared statement, in one round trip.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use postern_protocol::Message;
use sqlx::Row;

use super::batch::{Outcomes, Worker};
use super::lane::Query;
use super::{Contents, HandoffId, Health, Lane, QueueWrite, Seq, Store, StoreError, handoff};
use crate::metrics::Metrics;

const PLAIN: &str = concat!(include_str!("sql/commit.sql"), "SELECT ids FROM passed");
const WITH_EXTRAS: &str =
    concat!(include_str!("sql/commit.sql"), include_str!("sql/commit_extras.sql"), "SELECT ids FROM passed");
/// Old state rows go this many at a time.
const PRUNE_INTERVAL: u64 = 64;

impl Store {
    /// After any error the outcome is unknown, and the queue must be claimed again before it is read.
    pub fn commit(&self, write: QueueWrite) -> impl Future<Output = Result<(), StoreError>> + use<> {
        self.commits.submit(write)
    }
}

pub struct Writer {
    pub lane: Lane,
    pub handoff_ids: Arc<handoff::Ids>,
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
}

impl Worker for Writer {
    type Job = QueueWrite;
    type Output = ();

    fn weight(write: &QueueWrite) -> usize {
        let refused = write.changes.dead_letters.iter().filter_map(|letter| letter.contents.refused());
        let messages = write.changes.inserts.iter().map(|row| &row.message).chain(refused);
        messages.map(Message::size).sum::<usize>() + 24 * write.changes.deletes.len()
    }

    async fn run(&mut self, writes: &[QueueWrite]) -> Outcomes<()> {
        let started = Instant::now();
        let mut columns = Columns::default();
        // The statement tells queues apart by id, so a stopping actor must not ride on its successor's fence.
        let mut newest = HashMap::new();
        for write in writes {
            let token = newest.entry(write.queue.id).or_insert(write.fence.token);
            *token = write.fence.token.max(*token);
        }
        let failed_writes = self.health.failed_writes();
        let is_current = |write: &QueueWrite| {
            newest[&write.queue.id] == write.fence.token && write.fence.failed_writes == failed_writes
        };
        for write in writes.iter().filter(|write| is_current(write)) {
            columns.add(write, &self.handoff_ids).map_err(StoreError::damaged)?;
        }
        let inserted = columns.bodies.len();

        self.health.write_began();
        let row = self.lane.fetch_one(columns.into_query()).await;
        self.health.write_ended(row.is_ok());
        let passed = row?.try_get::<Option<Vec<i64>>, _>(0)?.unwrap_or_default();
        self.metrics.commit_duration.observe(started.elapsed().as_secs_f64());
        if inserted > 0 {
            self.metrics.commit_batch.observe(inserted as f64);
        }
        let outcome =
            |write: &QueueWrite| is_current(write) && passed.contains(&write.queue.id.0.cast_signed());
        Ok(writes.iter().map(|write| outcome(write).then_some(()).ok_or(StoreError::NotOwner)).collect())
    }
}

/// Parallel `bigint` arrays, which the statement unnests into rows.
struct Numbers<const N: usize>([Vec<i64>; N]);

impl<const N: usize> Default for Numbers<N> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Vec::new()))
    }
}

impl<const N: usize> Numbers<N> {
    fn push(&mut self, row: [u64; N]) {
        self.0.iter_mut().zip(row).for_each(|(column, number)| column.push(number.cast_signed()));
    }

    fn is_empty(&self) -> bool {
        self.0[0].is_empty()
    }

    fn bind_to(self, query: Query<'_>) -> Query<'_> {
        self.0.into_iter().fold(query, Query::bind)
    }
}

/// The statement's parameters, in order.
#[derive(Default)]
struct Columns<'a> {
    states: Numbers<6>,
    lanes: Vec<Vec<u8>>,
    inserted: Numbers<3>,
    properties: Vec<&'a [u8]>,
    bodies: Vec<&'a [u8]>,
    deleted: Numbers<3>,
    pruned: Numbers<3>,
    failed: Numbers<3>,
    dead_reasons: Vec<Option<&'a str>>,
    taken: Numbers<3>,
    moved: Numbers<4>,
    deaths: Vec<Vec<u8>>,
    refused_properties: Vec<Option<&'a [u8]>>,
    refused_bodies: Vec<Option<&'a [u8]>>,
}

impl<'a> Columns<'a> {
    fn add(
        &mut self,
        write: &'a QueueWrite,
        handoff_ids: &handoff::Ids,
    ) -> Result<(), rmp_serde::encode::Error> {
        let QueueWrite { queue, fence, state, changes } = write;
        let (id, token) = (queue.id.0, fence.token.cast_unsigned());
        self.states.push([id, state.version, token, state.messages, state.bytes, state.dead]);
        self.lanes.push(rmp_serde::to_vec(&state.lanes)?);
        for row in &changes.inserts {
            self.inserted.push([id, row.seq, row.expires_at.map_or(0, |time| time.0)]);
            self.properties.push(row.message.properties());
            self.bodies.push(row.message.body());
        }
        runs(changes.deletes.clone()).for_each(|run| self.deleted.push([id, *run.start(), *run.end()]));
        if let Some(old) = prunable_versions(state.version, fence.first_version) {
            self.pruned.push([id, *old.start(), *old.end()]);
        }
        for (seq, row) in &changes.failed {
            self.failed.push([id, *seq, row.failures.into()]);
            self.dead_reasons.push(row.dead.map(|reason| reason.name()));
        }
        changes.taken.iter().for_each(|handoff| self.taken.push([id, handoff.number, handoff.origin]));
        for letter in &changes.dead_letters {
            let HandoffId { number, origin } = handoff_ids.next();
            let seq = if let Contents::Stored(seq) = letter.contents { seq } else { Seq::MAX };
            self.moved.push([id, seq, number, origin]);
            self.deaths.push(rmp_serde::to_vec_named(&letter.death)?);
            self.refused_properties.push(letter.contents.refused().map(Message::properties));
            self.refused_bodies.push(letter.contents.refused().map(Message::body));
        }
        Ok(())
    }

    fn into_query(self) -> Query<'static> {
        let plain = self.pruned.is_empty()
            && self.failed.is_empty()
            && self.taken.is_empty()
            && self.moved.is_empty();
        let query =
            self.states.bind_to(sqlx::query(if plain { PLAIN } else { WITH_EXTRAS })).bind(self.lanes);
        let query =
            self.deleted.bind_to(self.inserted.bind_to(query).bind(self.properties).bind(self.bodies));
        if plain {
            return query;
        }
        let query = self.failed.bind_to(self.pruned.bind_to(query)).bind(self.dead_reasons);
        let query = self.moved.bind_to(self.taken.bind_to(query));
        query.bind(self.deaths).bind(self.refused_properties).bind(self.refused_bodies)
    }
}

fn runs(mut numbers: Vec<u64>) -> impl Iterator<Item = RangeInclusive<u64>> {
    numbers.sort_unstable();
    let runs = numbers.chunk_by(|left, right| left + 1 == *right);
    runs.map(|run| run[0]..=run[run.len() - 1]).collect::<Vec<_>>().into_iter()
}

/// Each range starts where the last ended, so that no prune walks the rows that earlier ones deleted.
fn prunable_versions(version: u64, first_version: u64) -> Option<RangeInclusive<u64>> {
    let is_due = version.is_multiple_of(PRUNE_INTERVAL) || (version == first_version && version > 1);
    is_due.then(|| version.saturating_sub(PRUNE_INTERVAL)..=version - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_never_cover_a_message_that_was_not_settled() {
        assert_eq!(runs(vec![7, 2, 1, 3, 9, 5, 10]).collect::<Vec<_>>(), [1..=3, 5..=5, 7..=7, 9..=10]);
    }

    #[test]
    fn every_old_state_row_is_pruned_and_the_newest_never() {
        let mut stored = Vec::new();
        for version in 1..=1000 {
            let first_version = version - (version - 1) % 150;
            stored.push(version);
            if let Some(old) = prunable_versions(version, first_version) {
                stored.retain(|version| !old.contains(version));
            }
            assert!(stored.contains(&version) && stored.len() <= PRUNE_INTERVAL as usize);
        }
    }
}
