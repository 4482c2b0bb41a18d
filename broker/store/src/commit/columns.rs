//! What a group commit sends: the sets of rows that `commit.sql` names, and their columns.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use postern_protocol::{Message, Timestamp};
use postern_queue::{Contents, Seq};
use rmp_serde::{to_vec, to_vec_named};

use super::fence::QueueWrite;
use super::parameters::Parameters;
use crate::database::Query;
use crate::error::Result;
use crate::handoff::Ids;
use crate::rows::PART_BYTES;

/// Old state rows go this many at a time.
const PRUNE_INTERVAL: u64 = 64;

/// Begins each section of `commit.sql` but the first.
const SECTION: &str = "-- Optional";

/// The shortest statement that does the work, since each section costs time even when it has no rows.
pub fn statement(writes: &[&QueueWrite], ids: &Ids) -> Result<Query<'static>> {
    let has_features = writes
        .iter()
        .any(|write| write.changes.has_delays_keys_or_moves());
    let has_extras = has_features || writes.iter().any(|write| needs_extras(write));
    with_sections(
        usize::from(has_extras) + usize::from(has_features),
        writes,
        ids,
    )
}

fn with_sections(optional: usize, writes: &[&QueueWrite], ids: &Ids) -> Result<Query<'static>> {
    static TEXTS: [OnceLock<String>; 3] = [const { OnceLock::new() }; 3];
    let mut parameters = Parameters::default();
    for add in &[add_basics, add_extras, add_features][..=optional] {
        add(&mut parameters, writes, ids)?;
    }
    parameters.into_query(&TEXTS[optional], || {
        let sections: Vec<_> = include_str!("commit.sql").split(SECTION).collect();
        let text = sections[..=optional].join(SECTION) + "SELECT ids FROM passed";
        text.replace("{passed}", "ANY ((SELECT ids FROM passed)::int8[])")
    })
}

fn add_basics(parameters: &mut Parameters, writes: &[&QueueWrite], _: &Ids) -> Result<()> {
    parameters
        .set("states", rows(writes, |write| [write]))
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
    parameters
        .set("inserts", inserts)
        .number("seq", |(row, _)| row.seq)
        .sparse("expires_at", |(row, _)| micros(row.expires_at))
        .sparse("appended_at", |(_, appended_at)| micros(appended_at))
        .sparse("failures", |(row, _)| row.failures.into())
        .sparse("bytes_in_parts", |(row, _)| in_parts(&row.message) as u64)
        .column("properties", |(row, _)| row.message.properties())
        .column("body", |(row, _)| after_parts(&row.message));
    let deletes = rows(writes, |write| {
        runs(write.changes.deletes.clone()).map(RangeInclusive::into_inner)
    });
    parameters
        .set("deletes", deletes)
        .number("low", |(low, _)| low)
        .number("high", |(_, high)| high);
    Ok(())
}

fn needs_extras(write: &QueueWrite) -> bool {
    let mut inserts = write.changes.inserts.iter();
    let has_parts = inserts.any(|row| in_parts(&row.message) > 0);
    has_parts || write.changes.has_failures_or_handoffs() || prunable(write).is_some()
}

fn add_extras(parameters: &mut Parameters, writes: &[&QueueWrite], ids: &Ids) -> Result<()> {
    parameters
        .set("old_states", rows(writes, prunable))
        .number("low", |(low, _)| low)
        .number("high", |(_, high)| high);
    parameters
        .set("failing", rows(writes, |write| &write.changes.failed))
        .number("seq", |(seq, _)| *seq)
        .number("failures", |(_, row)| row.failures.into())
        .column("dead_reason", |(_, row)| row.dead.map(|why| why.name()));
    parameters
        .set("takings", rows(writes, |write| &write.changes.taken))
        .number("number", |id| id.number)
        .number("origin", |id| id.origin);
    let letters = rows(writes, |write| {
        write
            .changes
            .dead_letters
            .iter()
            .map(|letter| (letter, ids.next()))
    });
    parameters
        .set("letters", letters)
        .number("seq", |(letter, _)| stored_seq(&letter.contents))
        .number("number", |(_, id)| id.number)
        .number("origin", |(_, id)| id.origin)
        .encoded("death", |(letter, _)| to_vec_named(&letter.death))?
        .column("properties", |(letter, _)| properties(&letter.contents))
        .column("body", |(letter, _)| body(&letter.contents));
    let parts = rows(writes, |write| {
        write.changes.inserts.iter().flat_map(|row| {
            let parts = (0..).zip(row.message.body().chunks_exact(PART_BYTES));
            parts.map(|(number, bytes)| (row.seq, number, bytes))
        })
    });
    parameters
        .set("parts", parts)
        .number("seq", |(seq, _, _)| seq)
        .number("number", |(_, number, _)| number)
        .column("bytes", |(_, _, bytes)| bytes);
    Ok(())
}

fn add_features(parameters: &mut Parameters, writes: &[&QueueWrite], ids: &Ids) -> Result<()> {
    parameters
        .set("delays", rows(writes, |write| &write.changes.delayed))
        .number("seq", |delayed| stored_seq(&delayed.contents))
        .number("due_at", |delayed| delayed.key.0.0)
        .number("number", |delayed| delayed.key.1)
        .number("expires_at", |delayed| micros(delayed.expires_at))
        .number("failures", |delayed| delayed.failures.into())
        .column("properties", |delayed| properties(&delayed.contents))
        .column("body", |delayed| body(&delayed.contents));
    parameters
        .set("wakings", rows(writes, |write| &write.changes.woken))
        .number("due_at", |(due_at, _)| due_at.0)
        .number("number", |(_, number)| *number);
    parameters
        .set("new_keys", rows(writes, |write| &write.changes.seen_keys))
        .number("expires_at", |(_, expires_at)| expires_at.0)
        .column("digest", |(digest, _)| &digest[..]);
    let refusals = rows(writes, |write| {
        write
            .changes
            .undelivered
            .iter()
            .map(|message| (message, &write.queue))
    });
    parameters
        .set("refusals", refusals)
        .column("vhost", |(_, queue)| queue.vhost.as_bytes())
        .column("queue", |(_, queue)| queue.name.as_bytes())
        .column("properties", |(message, _)| message.properties())
        .column("body", |(message, _)| message.body());
    let forwards = rows(writes, |write| {
        write.changes.forwards.iter().map(|it| (it, ids.next()))
    });
    parameters
        .set("forwards", forwards)
        .number("seq", |(it, _)| stored_seq(&it.body))
        .number("target", |(it, _)| it.to.0)
        .number("number", |(_, id)| id.number)
        .number("origin", |(_, id)| id.origin)
        .number("move_id", |(it, _)| it.return_address.move_id)
        .encoded("return_address", |(it, _)| to_vec_named(&it.return_address))?
        .column("properties", |(it, _)| &it.properties[..])
        .column("body", |(it, _)| body(&it.body));
    Ok(())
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

/// How much of its body goes to `postern.body_parts`.
fn in_parts(message: &Message) -> usize {
    message.body().len() / PART_BYTES * PART_BYTES
}

fn after_parts(message: &Message) -> &[u8] {
    &message.body()[in_parts(message)..]
}

/// This and the body are null where the statement copies them from a stored row.
fn properties(contents: &Contents) -> Option<&[u8]> {
    contents.at_hand().map(Message::properties)
}

fn body(contents: &Contents) -> Option<&[u8]> {
    contents.at_hand().map(Message::body)
}

fn stored_seq(contents: &Contents) -> Seq {
    match contents {
        Contents::Stored(summary) => summary.seq,
        Contents::AtHand(_) => Seq::MAX,
    }
}

fn micros(time: Option<Timestamp>) -> u64 {
    time.unwrap_or_default().0
}

fn runs(mut numbers: Vec<u64>) -> impl Iterator<Item = RangeInclusive<u64>> {
    numbers.sort_unstable();
    let runs = numbers.chunk_by(|left, right| left + 1 == *right);
    Vec::from_iter(runs.map(|run| run[0]..=run[run.len() - 1])).into_iter()
}

fn prunable(write: &QueueWrite) -> Option<(u64, u64)> {
    prunable_versions(write.state.version, write.fence.first_version)
        .map(RangeInclusive::into_inner)
}

/// Each range starts where the last ended, so that no prune walks the rows that earlier ones deleted.
fn prunable_versions(version: u64, first_version: u64) -> Option<RangeInclusive<u64>> {
    let is_due =
        version.is_multiple_of(PRUNE_INTERVAL) || (version == first_version && version > 1);
    is_due.then(|| version.saturating_sub(PRUNE_INTERVAL)..=version - 1)
}

#[cfg(test)]
mod tests {
    use sqlx::{Arguments, Execute};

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

    #[test]
    fn each_statement_names_every_set_that_it_is_sent_and_no_other() {
        let ids = Ids::new(1, Timestamp(0));
        for optional in 0..3 {
            let mut query = with_sections(optional, &[], &ids).unwrap();
            let count = query.take_arguments().unwrap().unwrap().len();
            let text = query.sql();
            let has = |number| text.as_str().contains(&format!("${number}::"));
            assert!((1..=count).all(has) && !has(count + 1));
            assert!(!text.as_str().contains('{'));
        }
    }
}
