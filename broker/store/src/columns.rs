//! A group commit's parameters. Each struct's fields are in the order of its statement's.

use std::ops::RangeInclusive;

use postern_protocol::{Message, Timestamp};

use super::database::Query;
use super::rows::{PART_BYTES, parts_and_rest};
use super::{QueueWrite, handoff};
use postern_queue::{Changes, Contents, Delayed, Forward, HandoffId, Seq};

macro_rules! statement {
    ($($file:literal),*) => {
        concat!($(include_str!(concat!("sql/", $file, ".sql")),)* "SELECT ids FROM passed")
    };
}

/// Old state rows go this many at a time.
const PRUNE_INTERVAL: u64 = 64;

type EncodeError = rmp_serde::encode::Error;

#[derive(Default)]
pub struct Columns<'a> {
    plain: Plain<'a>,
    extras: Option<Extras<'a>>,
    features: Option<Features<'a>>,
}

impl<'a> Columns<'a> {
    pub fn add(
        &mut self,
        write: &'a QueueWrite,
        handoff_ids: &handoff::Ids,
    ) -> Result<(), EncodeError> {
        self.plain.add(write)?;
        let prunable = prunable_versions(write.state.version, write.fence.first_version);
        if prunable.is_some() || write.changes.has_extras() || has_parts(&write.changes) {
            self.extras
                .get_or_insert_default()
                .add(write, prunable, handoff_ids)?;
        }
        if write.changes.has_features() {
            self.features
                .get_or_insert_default()
                .add(write, handoff_ids)?;
        }
        Ok(())
    }

    pub fn count_inserts(&self) -> usize {
        self.plain.bodies.len()
    }

    /// The shortest statement that does the work, since each part costs time even when it is empty.
    pub fn into_query(self) -> Query<'static> {
        let start = |statement: &'static str| self.plain.bind_to(sqlx::query(statement));
        match (self.extras, self.features) {
            (None, None) => start(statement!("commit")),
            (Some(extras), None) => extras.bind_to(start(statement!("commit", "commit_extras"))),
            (extras, Some(features)) => features.bind_to(extras.unwrap_or_default().bind_to(
                start(statement!("commit", "commit_extras", "commit_features")),
            )),
        }
    }
}

#[derive(Default)]
struct Plain<'a> {
    states: Numbers<7>,
    positions: Vec<Vec<u8>>,
    inserted: Numbers<2>,
    /// Expiry, append time, failures and bytes in parts, which most messages lack.
    particulars: Numbers<4>,
    properties: Vec<&'a [u8]>,
    bodies: Vec<&'a [u8]>,
    deleted: Numbers<3>,
}

impl<'a> Plain<'a> {
    fn add(
        &mut self,
        QueueWrite {
            queue,
            fence,
            state,
            changes,
        }: &'a QueueWrite,
    ) -> Result<(), EncodeError> {
        let (id, token) = (queue.id.0, fence.token.cast_unsigned());
        self.states.push([
            id,
            state.version,
            token,
            state.messages,
            state.bytes,
            state.dead,
            state.delayed,
        ]);
        self.positions.push(rmp_serde::to_vec(&state.positions)?);
        for row in &changes.inserts {
            self.inserted.push([id, row.seq]);
            let (parts, rest) = parts_and_rest(row.message.body());
            let particulars = [
                micros(row.expires_at),
                micros(changes.appended_at),
                row.failures.into(),
                parts.len() as u64,
            ];
            self.particulars
                .set_unless_zero(self.bodies.len(), particulars);
            self.properties.push(row.message.properties());
            self.bodies.push(rest);
        }
        runs(changes.deletes.clone())
            .for_each(|run| self.deleted.push([id, *run.start(), *run.end()]));
        Ok(())
    }

    fn bind_to(self, query: Query<'static>) -> Query<'static> {
        let query = self
            .inserted
            .bind_to(self.states.bind_to(query).bind(self.positions));
        self.deleted.bind_to(
            self.particulars
                .bind_to(query)
                .bind(self.properties)
                .bind(self.bodies),
        )
    }
}

#[derive(Default)]
struct Extras<'a> {
    pruned: Numbers<3>,
    failed: Numbers<3>,
    dead_reasons: Vec<Option<&'a str>>,
    taken: Numbers<3>,
    moved: Numbers<4>,
    deaths: Vec<Vec<u8>>,
    contents: Carried<'a>,
    part_keys: Numbers<3>,
    parts: Vec<&'a [u8]>,
}

impl<'a> Extras<'a> {
    fn add(
        &mut self,
        QueueWrite { queue, changes, .. }: &'a QueueWrite,
        prunable: Option<RangeInclusive<u64>>,
        handoff_ids: &handoff::Ids,
    ) -> Result<(), EncodeError> {
        let id = queue.id.0;
        prunable
            .into_iter()
            .for_each(|old| self.pruned.push([id, *old.start(), *old.end()]));
        for (seq, row) in &changes.failed {
            self.failed.push([id, *seq, row.failures.into()]);
            self.dead_reasons.push(row.dead.map(|reason| reason.name()));
        }
        changes
            .taken
            .iter()
            .for_each(|handoff| self.taken.push([id, handoff.number, handoff.origin]));
        for letter in &changes.dead_letters {
            let HandoffId { number, origin } = handoff_ids.next();
            self.moved
                .push([id, stored_seq(&letter.contents), number, origin]);
            self.deaths.push(rmp_serde::to_vec_named(&letter.death)?);
            self.contents.push(letter.contents.at_hand());
        }
        for row in &changes.inserts {
            for (number, part) in (0..).zip(row.message.body().chunks_exact(PART_BYTES)) {
                self.part_keys.push([id, row.seq, number]);
                self.parts.push(part);
            }
        }
        Ok(())
    }

    fn bind_to(self, query: Query<'static>) -> Query<'static> {
        let query = self
            .failed
            .bind_to(self.pruned.bind_to(query))
            .bind(self.dead_reasons);
        let query = self
            .moved
            .bind_to(self.taken.bind_to(query))
            .bind(self.deaths);
        self.part_keys
            .bind_to(self.contents.bind_to(query))
            .bind(self.parts)
    }
}

#[derive(Default)]
struct Features<'a> {
    delayed: Numbers<6>,
    delayed_contents: Carried<'a>,
    woken: Numbers<3>,
    seen: Numbers<2>,
    digests: Vec<&'a [u8]>,
    refusing_ids: Numbers<1>,
    refusing_vhosts: Vec<&'a [u8]>,
    refusing_names: Vec<&'a [u8]>,
    refused: Carried<'a>,
    forwarded: Numbers<6>,
    return_addresses: Vec<Vec<u8>>,
    forwarded_contents: Carried<'a>,
}

impl<'a> Features<'a> {
    fn add(
        &mut self,
        QueueWrite { queue, changes, .. }: &'a QueueWrite,
        handoff_ids: &handoff::Ids,
    ) -> Result<(), EncodeError> {
        let id = queue.id.0;
        for Delayed {
            key: (due_at, number),
            failures,
            expires_at,
            contents,
        } in &changes.delayed
        {
            self.delayed.push([
                id,
                stored_seq(contents),
                due_at.0,
                *number,
                micros(*expires_at),
                (*failures).into(),
            ]);
            self.delayed_contents.push(contents.at_hand());
        }
        changes
            .woken
            .iter()
            .for_each(|(due_at, number)| self.woken.push([id, due_at.0, *number]));
        for (digest, expires_at) in &changes.seen_keys {
            self.seen.push([id, expires_at.0]);
            self.digests.push(digest);
        }
        for message in &changes.undelivered {
            self.refusing_ids.push([id]);
            self.refusing_vhosts.push(queue.vhost.as_bytes());
            self.refusing_names.push(queue.name.as_bytes());
            self.refused.push(Some(message));
        }
        for Forward {
            to,
            return_address,
            properties,
            body,
        } in &changes.forwards
        {
            let HandoffId { number, origin } = handoff_ids.next();
            self.forwarded.push([
                id,
                stored_seq(body),
                to.0,
                number,
                origin,
                return_address.move_id,
            ]);
            self.return_addresses
                .push(rmp_serde::to_vec_named(return_address)?);
            self.forwarded_contents.0[0].push(Some(properties));
            self.forwarded_contents.0[1].push(body.at_hand().map(Message::body));
        }
        Ok(())
    }

    fn bind_to(self, query: Query<'static>) -> Query<'static> {
        let query = self
            .woken
            .bind_to(self.delayed_contents.bind_to(self.delayed.bind_to(query)));
        let query = self
            .refusing_ids
            .bind_to(self.seen.bind_to(query).bind(self.digests));
        let query = self
            .refused
            .bind_to(query.bind(self.refusing_vhosts).bind(self.refusing_names));
        self.forwarded_contents
            .bind_to(self.forwarded.bind_to(query).bind(self.return_addresses))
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
        self.0
            .iter_mut()
            .zip(row)
            .for_each(|(column, number)| column.push(number.cast_signed()));
    }

    /// `index` must be past all that have been set.
    fn set_unless_zero(&mut self, index: usize, row: [u64; N]) {
        for (column, number) in self
            .0
            .iter_mut()
            .zip(row)
            .filter(|(_, number)| *number != 0)
        {
            column.resize(index, 0);
            column.push(number.cast_signed());
        }
    }

    fn bind_to(self, query: Query<'_>) -> Query<'_> {
        self.0.into_iter().fold(query, Query::bind)
    }
}

/// Properties and bodies, which are null where the statement copies them from a stored row.
#[derive(Default)]
struct Carried<'a>([Vec<Option<&'a [u8]>>; 2]);

impl<'a> Carried<'a> {
    fn push(&mut self, message: Option<&'a Message>) {
        self.0[0].push(message.map(Message::properties));
        self.0[1].push(message.map(Message::body));
    }

    fn bind_to(self, query: Query<'static>) -> Query<'static> {
        self.0.into_iter().fold(query, Query::bind)
    }
}

fn micros(time: Option<Timestamp>) -> u64 {
    time.unwrap_or_default().0
}

fn stored_seq(contents: &Contents) -> Seq {
    if let Contents::Stored(summary) = contents {
        summary.seq
    } else {
        Seq::MAX
    }
}

fn runs(mut numbers: Vec<u64>) -> impl Iterator<Item = RangeInclusive<u64>> {
    numbers.sort_unstable();
    let runs = numbers.chunk_by(|left, right| left + 1 == *right);
    runs.map(|run| run[0]..=run[run.len() - 1])
        .collect::<Vec<_>>()
        .into_iter()
}

/// Each range starts where the last ended, so that no prune walks the rows that earlier ones deleted.
fn prunable_versions(version: u64, first_version: u64) -> Option<RangeInclusive<u64>> {
    let is_due =
        version.is_multiple_of(PRUNE_INTERVAL) || (version == first_version && version > 1);
    is_due.then(|| version.saturating_sub(PRUNE_INTERVAL)..=version - 1)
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

fn has_parts(changes: &Changes) -> bool {
    changes
        .inserts
        .iter()
        .any(|row| row.message.body().len() >= PART_BYTES)
}
