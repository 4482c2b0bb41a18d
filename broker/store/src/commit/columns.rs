//! What a group commit sends: the sets of rows that `commit.sql` names, and their columns.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use postern_protocol::{BodyKey, Message, Timestamp};
use postern_queue::{Changes, Contents, Handoff, Seq, bytes_in_parts};
use rmp_serde::{to_vec, to_vec_named};

use super::fence::QueueWrite;
use super::group::{GroupCommit, PartialFanOut};
use crate::bodies::{Bodies, RowContents};
use crate::error::Result;
use crate::handoff::{HANDOFF_PATIENCE, Ids};
use crate::handoff_rows::{add_handoffs, under_own_key};
use crate::parameters::Parameters;

/// Old state rows go this many at a time.
const PRUNE_INTERVAL: u64 = 64;

pub struct Columns<'a> {
    pub parameters: Parameters,
    writes: Vec<&'a QueueWrite>,
    partial_fan_outs: Vec<PartialFanOut<'a>>,

    bodies: Bodies<'a>,
    ids: &'a Ids,
}

impl<'a> Columns<'a> {
    pub fn new(group: &'a GroupCommit, ids: &'a Ids) -> Self {
        let mut parameters = Parameters::default();
        parameters.reserve(group.weight());
        Self {
            parameters,
            writes: group.writes().collect(),
            partial_fan_outs: group.partial_fan_outs(),

            bodies: Bodies::default(),
            ids,
        }
    }

    pub fn needs_pruning(&self) -> bool {
        self.writes.iter().any(|write| prunable(write).is_some())
    }

    pub fn needs_extras(&self) -> bool {
        self.writes.iter().any(|write| {
            let changes = &write.changes;
            changes
                .inserts
                .iter()
                .any(|row| bytes_in_parts(&row.message) > 0)
                || !changes.large_deletes.is_empty()
                || changes.has_failures_or_handoffs()
        })
    }

    pub fn needs_features(&self) -> bool {
        let has_features = |write: &&QueueWrite| write.changes.has_delays_keys_or_moves();
        self.writes.iter().any(has_features) || !self.partial_fan_outs.is_empty()
    }

    pub fn add_basics(&mut self) -> Result<()> {
        let Self {
            parameters,
            writes,
            bodies,
            ..
        } = self;

        parameters
            .of_queues("states", rows(writes, |write| [write]))
            .number("version", |write| write.state.version)
            .column("fence", |write| write.fence.token)
            .number("messages", |write| write.state.messages)
            .number("bytes", |write| write.state.bytes)
            .number("dead", |write| write.state.dead)
            .number("delayed", |write| write.state.delayed)
            .encoded("positions", |write| to_vec(&write.state.positions))?;
        let inserts = rows(writes, |write| {
            let changes = &write.changes;
            changes.inserts.iter().map(|row| (row, changes.appended_at))
        });
        let inserts = inserts.into_iter().map(|(queue, (row, appended_at))| {
            let contents = bodies.place_in_queue(queue, row.seq, &row.message);
            (queue, (row, appended_at, contents))
        });
        parameters
            .of_queues("inserts", inserts.collect())
            .number("seq", |(row, ..)| row.seq)
            .sparse("expires_at", |(row, ..)| micros(row.expires_at))
            .sparse("appended_at", |(_, appended_at, _)| micros(*appended_at))
            .sparse("order_key", |(row, ..)| row.order.key.map(Into::into))
            .sparse("failures", |(row, ..)| {
                (row.failures > 0).then_some(row.failures.into())
            })
            .contents(|(.., contents)| *contents);
        let deletes = rows(writes, |write| runs(write.changes.deletes.clone()));
        parameters
            .of_queues("deletes", deletes)
            .range(RangeInclusive::clone);
        Ok(())
    }

    pub fn add_pruning(&mut self) {
        self.parameters
            .of_queues("old_states", rows(&self.writes, prunable))
            .range(RangeInclusive::clone);
    }

    /// Comes last, since it sends the parts of all the bodies.
    pub fn add_extras(&mut self) -> Result<()> {
        let letters =
            self.with_contents(|changes| &changes.dead_letters, |letter| &letter.contents);
        let Self {
            parameters,
            writes,
            bodies,
            ids,
            ..
        } = self;
        let letters = letters
            .into_iter()
            .map(|(queue, row)| (queue, (row, ids.next())));
        parameters
            .of_queues("letters", letters.collect())
            .sparse("seq", |((letter, _), _)| stored_seq(&letter.contents))
            .number("number", |(_, id)| id.number)
            .number("origin", |(_, id)| id.origin)
            .encoded("death", |((letter, _), _)| to_vec_named(&letter.death))?
            .contents(|((_, contents), _)| *contents);
        parameters
            .of_queues("failing", rows(writes, |write| &write.changes.failed))
            .number("seq", |(seq, _)| **seq)
            .number("failures", |(_, row)| row.failures.into())
            .sparse("retry_at", |(_, row)| {
                Some(row.retry_at.0).filter(|time| *time > 0)
            })
            .column("dead_reason", |(_, row)| row.dead.map(|why| why.name()));
        parameters
            .of_queues("takings", rows(writes, |write| taken_runs(&write.changes)))
            .number("origin", |(origin, _)| *origin)
            .range(|(_, numbers)| numbers.clone());
        let large_deletes = rows(writes, |write| runs(ending_bodies(&write.changes)));
        parameters
            .of_queues("large_deletes", large_deletes)
            .range(RangeInclusive::clone);
        parameters
            .of_queues("reused_bodies", std::mem::take(&mut bodies.reused))
            .number("body_origin", |key| key.origin)
            .number("body_number", |key| key.number);
        bodies.add_parts(parameters);
        Ok(())
    }

    pub fn add_features(&mut self) -> Result<()> {
        let delays = self.with_contents(|changes| &changes.delayed, |delayed| &delayed.contents);
        let forwards = self.with_contents(|changes| &changes.forwards, |forward| &forward.body);
        let Self {
            parameters,
            writes,
            ids,
            ..
        } = self;
        parameters
            .of_queues("delays", delays)
            .sparse("seq", |(delayed, _)| stored_seq(&delayed.contents))
            .number("due_at", |(delayed, _)| delayed.key.0.0)
            .number("number", |(delayed, _)| delayed.key.1)
            .sparse("expires_at", |(delayed, _)| micros(delayed.expires_at))
            .number("failures", |(delayed, _)| delayed.failures.into())
            .contents(|(_, contents)| *contents);
        parameters
            .of_queues("wakings", rows(writes, |write| &write.changes.woken))
            .number("due_at", |(due_at, _)| due_at.0)
            .number("number", |(_, number)| *number);
        parameters
            .of_queues("new_keys", rows(writes, |write| &write.changes.seen_keys))
            .number("expires_at", |(_, expires_at)| expires_at.0)
            .column("digest", |(digest, _)| &digest[..]);
        let refusals = rows(writes, |write| {
            let refused = write.changes.undelivered.iter();
            refused.map(|message| (message, &write.queue))
        });
        parameters
            .of_queues("refusals", refusals)
            .column("vhost", |(_, queue)| queue.vhost.as_bytes())
            .column("queue", |(_, queue)| queue.name.as_bytes())
            .column("properties", |(message, _)| message.properties())
            .column("body", |(message, _)| message.body());
        let forwards = forwards
            .into_iter()
            .map(|(queue, (forward, mut contents))| {
                contents.properties = Some(&forward.properties);
                (queue, (forward, contents, ids.next()))
            });
        parameters
            .of_queues("forwards", forwards.collect())
            .sparse("seq", |(it, ..)| stored_seq(&it.body))
            .number("target", |(it, ..)| it.to.0)
            .number("number", |(.., id)| id.number)
            .number("origin", |(.., id)| id.origin)
            .number("move_id", |(it, ..)| it.return_address.move_id)
            .encoded("return_address", |(it, ..)| {
                to_vec_named(&it.return_address)
            })?
            .contents(|(_, contents, _)| *contents);
        self.add_partial_fan_outs();
        Ok(())
    }

    fn add_partial_fan_outs(&mut self) {
        let partial = &self.partial_fan_outs;
        let fan_outs = partial.iter().map(|each| (each.taken_by.0, each.fan_out));
        self.parameters
            .of_queues("fan_outs", fan_outs.collect())
            .number("origin", |fan_out| fan_out.first.origin)
            .range(|fan_out| {
                fan_out.first.number..=fan_out.first.number + fan_out.messages.len() as u64 - 1
            });
        let handoffs: Vec<Handoff> = partial.iter().flat_map(PartialFanOut::handoffs).collect();
        // Their bodies are small, and so have no parts.
        add_handoffs(
            &mut self.parameters,
            handoffs.iter().map(under_own_key),
            HANDOFF_PATIENCE,
        );
    }

    /// The items of all the writes, each with the contents of the row that it becomes.
    fn with_contents<T>(
        &mut self,
        items_of: fn(&Changes) -> &Vec<T>,
        contents_of: fn(&T) -> &Contents,
    ) -> Vec<(u64, (&'a T, RowContents<'a>))> {
        let items = rows(&self.writes, |write| items_of(&write.changes));
        let place = |(queue, item): (u64, &'a T)| {
            let new_key = || -> BodyKey { self.ids.next().body_key() };
            let place = |message: &'a Message| self.bodies.place(queue, message, new_key);
            let contents = contents_of(item).at_hand().map(place);
            (queue, (item, contents.unwrap_or_default()))
        };
        items.into_iter().map(place).collect()
    }
}

/// The rows of all the writes, each with its queue's id.
fn rows<'a, I: IntoIterator>(
    writes: &[&'a QueueWrite],
    rows_of: impl Fn(&'a QueueWrite) -> I,
) -> Vec<(u64, I::Item)> {
    let mut all = Vec::new();
    for write in writes {
        let rows = rows_of(write).into_iter();
        all.extend(rows.map(|row| (write.queue.id.0, row)));
    }
    all
}

/// The large messages that are deleted, and whose bodies no new row takes over.
fn ending_bodies(changes: &Changes) -> Vec<Seq> {
    let passed_on: HashSet<_> = changes.contents().filter_map(stored_seq).collect();
    let deleted = changes.large_deletes.iter().copied();
    deleted.filter(|seq| !passed_on.contains(seq)).collect()
}

fn stored_seq(contents: &Contents) -> Option<Seq> {
    match contents {
        Contents::Stored(summary) => Some(summary.seq),
        Contents::AtHand(_) => None,
    }
}

fn micros(time: Option<Timestamp>) -> Option<u64> {
    time.map(|time| time.0)
}

/// By origin.
fn taken_runs(changes: &Changes) -> Vec<(u64, RangeInclusive<u64>)> {
    let mut taken = changes.taken.clone();
    taken.sort_by_key(|id| id.origin);
    let of_origins = taken.chunk_by(|left, right| left.origin == right.origin);
    let of_origins = of_origins.flat_map(|ids| {
        let numbers = ids.iter().map(|id| id.number);
        runs(numbers.collect()).map(|run| (ids[0].origin, run))
    });
    of_origins.collect()
}

fn runs(mut numbers: Vec<u64>) -> impl Iterator<Item = RangeInclusive<u64>> {
    numbers.sort_unstable();
    let runs = numbers.chunk_by(|left, right| left + 1 == *right);
    Vec::from_iter(runs.map(|run| run[0]..=run[run.len() - 1])).into_iter()
}

fn prunable(write: &QueueWrite) -> Option<RangeInclusive<u64>> {
    prunable_versions(write.state.version, write.fence.first_version)
}

/// Each range starts where the last ended, so that no prune walks the rows that earlier ones deleted. It takes in the
/// last one's end, which that commit could not see if it overlapped its predecessor.
fn prunable_versions(version: u64, first_version: u64) -> Option<RangeInclusive<u64>> {
    let is_due =
        version.is_multiple_of(PRUNE_INTERVAL) || (version == first_version && version > 1);
    is_due.then(|| version.saturating_sub(PRUNE_INTERVAL + 1)..=version - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_never_cover_a_message_that_was_not_settled() {
        assert_eq!(
            runs(vec![7, 2, 1, 3, 9, 5, 10]).collect::<Vec<_>>(),
            [1..=3, 5..=5, 7..=7, 9..=10]
        );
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
