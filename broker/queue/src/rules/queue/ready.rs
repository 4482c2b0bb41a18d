//! The ready messages of all priorities, and how many they are. Nothing else adds to a level or takes from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use postern_protocol::{OrderKey, Timestamp};

use super::level::PriorityLevel;
use super::lines::Lines;
use super::returned::Returned;
use crate::rules::reads::Read;
use crate::rules::schedule::has_expired;
use crate::rules::setup::Setup;
use crate::rules::tally::Tally;
use crate::{CachedRow, PriorityState, QueueState, RowSummary, Seq, priority_of};

pub struct Ready {
    levels: BTreeMap<u8, PriorityLevel>,
    tally: Tally,
    /// Returned messages that no client has seen.
    unseen: BTreeSet<Seq>,
}

impl Ready {
    pub fn new(state: &QueueState) -> Self {
        let level = |each: &PriorityState| (priority_of(each.next_seq), PriorityLevel::new(*each));
        Self {
            levels: state.positions.priorities.iter().map(level).collect(),
            tally: Tally::new(state.messages, state.bytes),
            unseen: BTreeSet::new(),
        }
    }

    /// An ordered queue has no priorities.
    pub fn ordered(mut self) -> Self {
        let level = self
            .levels
            .remove(&0)
            .unwrap_or_else(|| PriorityLevel::new(PriorityState::unused(0)));
        self.levels.insert(0, level.ordered());
        self
    }

    pub fn lines(&self) -> Option<&Lines> {
        self.levels.values().next()?.lines.as_deref()
    }

    fn with_lines<T>(&mut self, act: impl FnOnce(&mut Lines, &mut Returned) -> T) -> Option<T> {
        let level = self.levels.values_mut().next()?;
        Some(act(level.lines.as_mut()?, &mut level.returned))
    }

    pub fn free_keys(&mut self, last_commit: u64) {
        self.with_lines(|lines, offered| lines.free_keys(last_commit, offered));
    }

    pub fn end_back_offs(&mut self, now: Timestamp) {
        self.with_lines(|lines, offered| lines.advance_to(now, offered));
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.lines()?.next_alarm()
    }

    pub fn note_delivery(&mut self, key: OrderKey, now: Timestamp) {
        self.with_lines(|lines, _| lines.note_delivery(key, now));
    }

    /// For a message that `commit` deletes, or keeps as dead.
    pub fn let_go(&mut self, summary: &RowSummary, commit: u64) {
        self.unseen.remove(&summary.seq);
        self.with_lines(|lines, _| lines.let_go(summary, commit));
    }

    /// Whether a read or a commit may yet bring a message to deliver.
    pub fn may_deliver_soon(&self) -> bool {
        self.tally.messages > 0 && self.priorities().any(PriorityLevel::may_deliver_soon)
    }

    fn may_have_any(&self) -> bool {
        self.priorities()
            .any(|level| !level.is_empty() || level.first_in_lines().is_some())
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// The highest priority first.
    pub fn priorities(&self) -> impl Iterator<Item = &PriorityLevel> {
        self.levels.values().rev()
    }

    pub fn level_of(&mut self, seq: Seq) -> &PriorityLevel {
        self.at(priority_of(seq))
    }

    /// The level whose first message goes next.
    fn top_mut(&mut self) -> Option<&mut PriorityLevel> {
        self.levels.values_mut().rfind(|level| !level.is_empty())
    }

    fn at(&mut self, priority: u8) -> &mut PriorityLevel {
        let unused = || PriorityLevel::new(PriorityState::unused(priority));
        self.levels.entry(priority).or_insert_with(unused)
    }

    pub fn take_seq(&mut self, priority: u8) -> Seq {
        let level = self.at(priority);
        level.next_seq += 1;
        level.next_seq - 1
    }

    pub fn append(&mut self, row: CachedRow) {
        self.tally += row.message.body_size() as u32;
        self.at(priority_of(row.seq)).backlog.append(row);
    }

    pub fn put_back(&mut self, summary: RowSummary) {
        self.tally += summary.size;
        self.at(priority_of(summary.seq)).put_back(summary);
    }

    /// `None` if there is no ready message, or the first is not in memory.
    pub fn head(&mut self) -> Option<&CachedRow> {
        self.top_mut()?.peek()
    }

    /// The same, but `None` too while the first lies beyond its horizon.
    pub fn deliverable_head(&mut self) -> Option<&CachedRow> {
        let level = self.top_mut()?;
        let seq = level.peek()?.seq;
        level.horizon.admits(seq).then(|| level.peek())?
    }

    /// Where the backlog of `end`'s priority starts, if it may have a message before `end`.
    pub fn first_of_backlog(&mut self, end: Seq) -> Option<Seq> {
        let backlog = &mut self.at(priority_of(end)).backlog;
        backlog.peek();
        Some(backlog.start()).filter(|seq| *seq < end && !backlog.is_empty())
    }

    /// Whether only a further commit can let the first message of some priority be delivered.
    pub fn is_at_horizon(&self) -> bool {
        self.tally.messages > 0
            && self
                .used()
                .any(|level| !level.horizon.will_admit(level.head_seq()))
    }

    pub fn admits_all_heads(&self) -> bool {
        self.used()
            .all(|level| level.horizon.admits(level.head_seq()))
    }

    /// The levels that may have a message, the highest first.
    fn used(&self) -> impl Iterator<Item = &PriorityLevel> {
        self.priorities().filter(|level| !level.is_empty())
    }

    /// For a commit that begins.
    pub fn propose_horizons(&mut self, window: u64) {
        for level in self.levels.values_mut() {
            let ahead = (window > 0).then(|| level.head_seq().max(level.backlog.start()) + window);
            level
                .horizon
                .propose(level.unseen_seq.max(ahead.unwrap_or(0)));
        }
    }

    pub fn horizons_committed(&mut self, is_another_under_way: bool) {
        for level in self.levels.values_mut() {
            level.horizon.committed(is_another_under_way);
        }
    }

    pub fn pop_head(&mut self) -> Option<CachedRow> {
        let seq = self.head()?.seq;
        self.take_row(seq)
    }

    /// Takes any message that is in memory, whether or not it is the first.
    pub fn take_row(&mut self, seq: Seq) -> Option<CachedRow> {
        let row = self.at(priority_of(seq)).take_row(seq)?;
        self.tally -= row.message.body_size() as u32;
        Some(row)
    }

    /// The message that a full queue drops.
    pub fn pop_surplus(&mut self, setup: &Setup, commit: u64) -> Option<RowSummary> {
        if setup.is_ordered() {
            let oldest = self.at(0).oldest()?;
            return self.take(oldest.seq, Some(oldest), commit);
        }
        let mut used = self.levels.values_mut().filter(|level| !level.is_empty());
        let level = match setup.drops_lowest() {
            true => used.next()?,
            false => used.next_back()?,
        };
        let seq = level.peek()?.seq;
        Some(self.take_row(seq)?.summary())
    }

    /// A fresh message gets one chance at a consumer, so that a time to live of zero means "now or never".
    pub fn pop_expired(&mut self, now: Timestamp) -> Option<CachedRow> {
        let level = self.top_mut()?;
        let fresh_seq = level.fresh_seq;
        let is_over = |head: &&CachedRow| head.seq < fresh_seq && has_expired(head.expires_at, now);
        level.peek().filter(is_over)?;
        self.pop_head()
    }

    pub fn end_freshness(&mut self) {
        for level in self.levels.values_mut() {
            level.fresh_seq = level.backlog.end();
        }
    }

    /// Takes a message from wherever it stands, for `commit` to remove. `row` is what the database showed of it.
    pub fn take(&mut self, seq: Seq, row: Option<RowSummary>, commit: u64) -> Option<RowSummary> {
        let summary = self.at(priority_of(seq)).take(seq, row, commit)?;
        self.tally -= summary.size;
        Some(summary)
    }

    /// For a delivery. Returns whether a consumer may have seen the message before.
    pub fn mark_seen(&mut self, seq: Seq) -> bool {
        let level = self.at(priority_of(seq));
        let was_delivered = seq < level.unseen_seq;
        level.unseen_seq = level.unseen_seq.max(seq + 1);
        match &mut level.lines {
            Some(lines) => !lines.seen.insert(seq),
            None => was_delivered && !self.unseen.remove(&seq),
        }
    }

    pub fn mark_unseen(&mut self, seq: Seq) {
        if self
            .with_lines(|lines, _| lines.seen.remove(&seq))
            .is_none()
        {
            self.unseen.insert(seq);
        }
    }

    /// For a message that a client has seen without a delivery.
    pub fn forget_unseen(&mut self, seq: Seq) {
        self.unseen.remove(&seq);
        self.with_lines(|lines, _| lines.seen.insert(seq));
    }

    pub fn is_overflowing(&self, setup: &Setup) -> bool {
        setup.drops_when_full() && setup.exceeds_limit(self.tally) && self.may_have_any()
    }

    pub fn is_miscounted(&self) -> bool {
        match self.tally.messages {
            0 => self
                .priorities()
                .any(|level| level.backlog.has_rows_at_hand()),
            _ => !self.may_have_any(),
        }
    }

    pub fn cached_bytes(&self) -> usize {
        let of = |each: &PriorityLevel| each.backlog.cached_bytes() + each.returned.cached_bytes();
        self.priorities().map(of).sum::<usize>() + self.lines().map_or(0, Lines::cached_bytes)
    }

    pub fn trim(&mut self, limit: usize, keeps_all_heads: bool) {
        self.with_lines(|lines, _| lines.trim(limit));
        let limit = self.share_of_level(limit);
        let mut least_rows = usize::from(limit > 0);
        for level in self.levels.values_mut().rev() {
            level.backlog.trim(limit, least_rows);
            if least_rows == 0 && level.returned.cached_bytes() > limit {
                level.returned.unload();
            }
            least_rows *= usize::from(level.is_empty() || keeps_all_heads);
        }
    }

    pub fn next_page(&self, limit: usize, lowest_first: bool) -> Option<Read> {
        if self.lines().is_some() {
            return self.levels.get(&0)?.next_ordered_read(limit);
        }
        let mut limit = self.share_of_level(limit);
        let mut levels: Vec<_> = self.used().collect();
        if lowest_first {
            levels.reverse();
        }
        levels.into_iter().find_map(|level| {
            // The levels after the first read only to learn their oldest time.
            let limit = std::mem::take(&mut limit);
            let bytes = (limit / 2).max(1);
            match level.returned.wanted_rows().filter(|_| limit > 0) {
                Some(seqs) => Some(Read::Returned(seqs, bytes)),
                None => Some(Read::Page(level.backlog.wanted_page(limit)?, bytes)),
            }
        })
    }

    /// The next read that brings some of the first `count` messages, whatever their priorities.
    pub fn next_page_within(&self, limit: usize, mut count: u64) -> Option<Read> {
        let limit = self.share_of_level(limit);
        let bytes = (limit / 2).max(1);
        for PriorityLevel {
            returned, backlog, ..
        } in self.used()
        {
            if let Some(seqs) = returned.wanted_rows() {
                return Some(Read::Returned(seqs, bytes));
            }
            let at_hand = returned.count() + backlog.rows_before_gap();
            count = count.checked_sub(at_hand as u64).filter(|left| *left > 0)?;
            if !backlog.gap().is_empty() {
                return Some(Read::Page(backlog.wanted_page(limit)?, bytes));
            }
        }
        None
    }

    fn share_of_level(&self, limit: usize) -> usize {
        limit.div_ceil(self.used().count().max(1))
    }

    pub fn add_page(&mut self, range: Range<Seq>, rows: Vec<CachedRow>) {
        let level = self.at(priority_of(range.start));
        level.backlog.add_page(range, rows);
    }

    pub fn add_page_past(
        &mut self,
        range: Range<Seq>,
        passed: Vec<OrderKey>,
        rows: Vec<CachedRow>,
    ) {
        self.at(0).add_page_past(range, passed, rows);
    }

    pub fn add_to_lines(
        &mut self,
        asked: Vec<(OrderKey, Range<Seq>)>,
        count: usize,
        found: &[RowSummary],
    ) {
        self.with_lines(|lines, offered| lines.add_found(asked, count, found, offered));
    }

    /// Returns false if the database lacks one of those that were `asked` for.
    pub fn load_returned(&mut self, asked: &[Seq], max_bytes: usize, rows: Vec<CachedRow>) -> bool {
        let priority = asked.first().copied().map(priority_of);
        priority.is_none_or(|priority| self.at(priority).returned.load(asked, max_bytes, rows))
    }

    /// For a read of `range` whose messages have all been removed, up to `last`.
    pub fn pass(&mut self, range: Range<Seq>, last: Option<Seq>) {
        self.at(priority_of(range.start)).backlog.pass(range, last);
    }

    pub fn forget_removals(&mut self, last_commit: u64) {
        self.with_lines(|lines, _| lines.forget_removals(last_commit));
        for level in self.levels.values_mut() {
            level.backlog.forget_removals(last_commit);
        }
    }
}

#[cfg(test)]
mod tests {
    use postern_protocol::{Draft, Message, MessageId};

    use super::*;
    use crate::Payload;

    fn row(seq: Seq) -> CachedRow {
        let message = Message::new(MessageId::from_random(0), Timestamp(0), Draft::default());
        CachedRow {
            seq,
            failures: 0,
            expires_at: None,
            order: Default::default(),
            message: Payload::Whole(message),
        }
    }

    #[test]
    fn a_message_that_is_taken_out_of_turn_does_not_come_back_with_a_page() {
        let mut ready = Ready::new(&QueueState::default());
        let seqs = [(); 3].map(|()| ready.take_seq(0));
        seqs.into_iter().for_each(|seq| ready.append(row(seq)));
        assert_eq!(ready.take_row(seqs[1]).unwrap().seq, seqs[1]);

        ready.trim(0, false);
        assert!(ready.head().is_none());
        ready.add_page(seqs[0]..seqs[2] + 1, seqs.map(row).into());
        for seq in [seqs[0], seqs[2]] {
            assert_eq!(ready.head().unwrap().seq, seq);
            ready.take_row(seq).unwrap();
        }
        assert!(!ready.may_have_any());
        assert_eq!(ready.tally().messages, 0);
    }
}
