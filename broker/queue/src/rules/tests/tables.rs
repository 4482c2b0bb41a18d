//! What PostgreSQL would hold of one queue.

use super::*;
use crate::{Contents, Delayed, FailedRow, Row, TimeKey};

#[derive(Default)]
pub struct Tables {
    pub state: QueueState,
    /// The live ones.
    pub rows: BTreeMap<Seq, Row>,
    pub append_times: BTreeMap<Seq, Timestamp>,
    pub delayed: BTreeMap<TimeKey, Delayed<Message>>,
    pub dead_letters: Vec<(u64, Reason)>,
    keys: BTreeMap<KeyDigest, Timestamp>,
}

impl Tables {
    /// Looks the key up first, as the actor does.
    pub fn publish(&self, rules: &mut Rules, message: Message) -> Admission {
        rules.forget_keys();
        let stored = |key| (key, self.keys.get(&key).copied().unwrap_or_default());
        rules.learn_keys(rules.key_of(&message).map(stored).into_iter().collect());
        rules.publish(message)
    }

    pub fn apply(&mut self, ClosedBatch { state, changes, .. }: &ClosedBatch) {
        let contents = |contents: &Contents| match contents {
            Contents::Stored(summary) if changes.deletes.contains(&summary.seq) => {
                self.rows[&summary.seq].message.clone()
            }
            Contents::Stored(_) => panic!("a row that is moved is deleted"),
            Contents::AtHand(message) => message.clone(),
        };
        for letter in &changes.dead_letters {
            self.dead_letters
                .push((number_of(&contents(&letter.contents)), letter.death.reason));
        }
        for added in &changes.delayed {
            let key = added.key;
            let row = Delayed {
                key,
                failures: added.failures,
                expires_at: added.expires_at,
                contents: contents(&added.contents),
            };
            assert!(self.delayed.insert(key, row).is_none());
        }
        for key in &changes.woken {
            assert!(self.delayed.remove(key).is_some());
        }
        for (
            seq,
            FailedRow {
                failures,
                dead,
                retry_at,
            },
        ) in &changes.failed
        {
            let row = self.rows.get_mut(seq).unwrap();
            (row.failures, row.order.retry_at) = (*failures, *retry_at);
            self.rows.retain(|kept, _| dead.is_none() || kept != seq);
        }
        for seq in &changes.deletes {
            assert!(self.rows.remove(seq).is_some());
        }
        for row in &changes.inserts {
            assert!(self.rows.insert(row.seq, row.clone()).is_none());
            self.append_times
                .extend(changes.appended_at.map(|time| (row.seq, time)));
        }
        self.keys.extend(&changes.seen_keys);

        let bodies = self.rows.values().map(|row| row.message.body());
        let bytes = bodies.map(|body| body.len() as u64).sum();
        assert_eq!(
            (state.messages, state.bytes, state.delayed),
            (self.rows.len() as u64, bytes, self.delayed.len() as u64)
        );
        let levels = || state.positions.priorities.iter();
        let is_in_a_level = |seq| levels().any(|it| (it.first_seq..it.next_seq).contains(seq));
        assert!(self.rows.keys().all(is_in_a_level));
        self.state = state.clone();
    }

    /// Brings at most `count` of anything.
    pub fn read(&self, read: &Read, count: usize) -> Found {
        let mut rows: Vec<_> = self.rows.values().cloned().collect();
        let mut found = Found::default();
        match read {
            Read::Page(range, _)
            | Read::ToPurge(range)
            | Read::StreamPage(_, range, _)
            | Read::Oldest(range, _) => rows.retain(|row| range.contains(&row.seq)),
            Read::PagePast(range, _, passed) => rows.retain(|row| {
                range.contains(&row.seq) && row.order.key.is_none_or(|key| !passed.contains(&key))
            }),
            Read::OfKeys(asked, count) => {
                for (key, range) in asked {
                    let own = rows
                        .iter()
                        .filter(|row| row.order.key == Some(*key) && range.contains(&row.seq));
                    found
                        .summaries
                        .extend(own.take(*count).map(|row| row.summary()));
                }
                return found;
            }
            Read::Delayed(keys) => {
                found.unwanted = keys
                    .iter()
                    .copied()
                    .filter(|key| self.delayed.contains_key(key))
                    .collect()
            }
            Read::Returned(seqs, _) => rows.retain(|row| seqs.contains(&row.seq)),
            Read::Expiring(start, now) => {
                rows.retain(|row| row.expires_at.is_some_and(|time| (time, row.seq) >= *start));
                rows.sort_by_key(|row| row.expires_at);
                rows.truncate(1 + rows.partition_point(|row| row.expires_at <= Some(*now)));
            }
            Read::Due { start, until, .. } => {
                let later = || self.delayed.range(start..).map(|(_, row)| row.clone());
                let due = later().filter(|row| row.key.0 <= *until);
                found.due = due.take(count).collect();
                let next = later().next().map(|row| row.key);
                found.next_due = next.filter(|_| found.due.is_empty());
            }
            Read::At(_) | Read::Dead(_) => {}
            Read::Seek(_, time) => {
                let mut seqs = self.rows.keys().copied();
                found.offset = seqs.find(|seq| self.append_times[seq] >= *time);
            }
        }
        rows.truncate(count);
        let summary = |row: &Row| RowSummary {
            since: self.append_times.get(&row.seq).copied(),
            ..row.summary()
        };
        found.summaries = rows.iter().map(summary).collect();
        found.rows = rows.into_iter().map(Into::into).collect();
        found
    }
}

/// The rules and their tables, with two commits and a read that may be under way.
pub struct Driven {
    pub rules: Rules,
    pub tables: Tables,
    /// It has succeeded, and the rules have yet to hear that.
    unheard: Option<ClosedBatch>,
    committing: Option<ClosedBatch>,
    reading: Option<(Read, Found)>,
}

impl Driven {
    pub fn new(setup: Setup) -> Self {
        let tables = Tables::default();
        Self {
            rules: Rules::new(&tables.state, setup),
            tables,
            unheard: None,
            committing: None,
            reading: None,
        }
    }

    /// Loads the rules as a new owner would.
    pub fn crash(&mut self) {
        let now = self.rules.now;
        self.rules = Rules::new(&self.tables.state, self.rules.setup.clone());
        self.rules.now = now;
        self.unheard = None;
        self.committing = None;
        self.reading = None;
    }

    pub fn begin_commit(&mut self) {
        self.committing
            .get_or_insert_with(|| self.rules.begin_commit(false));
    }

    /// Lets the next begin, unless two are under way.
    pub fn store_commit(&mut self) {
        if self.unheard.is_none() {
            self.unheard = self
                .committing
                .take()
                .inspect(|commit| self.tables.apply(commit));
        }
    }

    /// The times of a stream's messages, but for those that the rules have yet to hear of.
    pub fn confirmed_append_times(&self) -> Vec<Timestamp> {
        let unheard = self
            .unheard
            .as_ref()
            .map_or(0, |commit| commit.changes.inserts.len());
        let times = self.tables.append_times.values();
        times.rev().skip(unheard).copied().collect()
    }

    /// Ends the older commit. Returns the sequences that it has made ready.
    pub fn end_commit(&mut self) -> Vec<Seq> {
        self.store_commit();
        let Some(commit) = self.unheard.take() else {
            return Vec::new();
        };
        let fresh = commit.changes.inserts.iter().map(|row| row.seq).collect();
        self.rules.committed(commit.changes);
        fresh
    }

    /// Takes the rows now and hands them over later, as a query does.
    pub fn begin_read(&mut self, limit: usize, count: usize) {
        self.rules.trim(limit);
        if self.reading.is_none() {
            self.rules.forget_removals();
            let read = self.rules.next_read(limit);
            self.reading = read.map(|read| (read.clone(), self.tables.read(&read, count)));
        }
    }

    /// Returns whether there was one.
    pub fn end_read(&mut self) -> bool {
        let finish = |(read, found)| assert!(self.rules.finish_read(read, found));
        self.reading.take().map(finish).is_some()
    }
}
