//! Order by key. Each message that leaves the backlog joins its key's line, and a line offers one message at a time.
//!
//! ```text
//! backlog ─► line of its key: [ waiting, in memory ][ unread, in the database only ] ─► offered ─► in flight
//! ```
//! A key is free again when the removal of its message is committed. So after a failover, only the first stored
//! message of a key can have been delivered. A key with nothing out and nothing waiting has no line.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use postern_protocol::{OrderKey, Timestamp};

use super::backlog::NO_COMMIT;
use super::line::{Line, Marks, Waiting};
use super::pace::{BRISK_TURNS, Pace};
use super::returned::Returned;
use crate::rules::reads::Read;
use crate::{CachedRow, RowSummary, Seq, held_bytes};

/// With this many keys busy or backing off, no further key starts.
const MAX_LINES: usize = if cfg!(test) { 3 } else { 65_536 };
/// Beyond these, a line keeps only its next message in memory.
const MAX_WAITING: usize = if cfg!(test) { 4 } else { 32_768 };
const MAX_WAITING_IN_LINE: usize = if cfg!(test) { 2 } else { 256 };
const MAX_KEYS_PER_READ: usize = 1024;
const SUMMARIES_PER_READ: usize = 8192;

#[derive(Default)]
pub struct Lines {
    all: HashMap<OrderKey, Line>,
    /// These four follow the lines' marks.
    by_first: BTreeSet<(Seq, OrderKey)>,
    by_retry: BTreeSet<(Timestamp, OrderKey)>,
    with_unread: BTreeSet<OrderKey>,
    needing_read: BTreeSet<OrderKey>,
    /// Messages that came back before the backlog had reached them, as after a failover.
    ahead: BTreeMap<Seq, RowSummary>,
    /// Taken out of turn, each with the commit that deletes it. Until then, a read may still bring it.
    withdrawn: BTreeMap<Seq, u64>,
    /// The keys that each commit frees, in order.
    leaving: VecDeque<(u64, OrderKey)>,
    /// An earlier owner may have delivered the messages before this.
    inherited_end: Seq,
    /// The live messages that a consumer may have seen.
    pub seen: BTreeSet<Seq>,
    waiting: usize,
    contents_bytes: usize,
    contents_limit: usize,
    pace: Pace,
    now: Timestamp,
}

impl Lines {
    pub fn new(inherited_end: Seq) -> Self {
        Self {
            inherited_end,
            ..Self::default()
        }
    }

    pub fn is_full(&self) -> bool {
        self.all.len() >= MAX_LINES
    }

    /// Whether the backlog's next message should join its line now.
    pub fn wants_more(&self, offered: &Returned) -> bool {
        let has_plenty = self.contents_bytes + offered.cached_bytes() >= self.contents_limit
            || self.with_unread.len() >= BRISK_TURNS;
        !(self.is_full() || (has_plenty && self.pace.brisk_until(self.now).is_some()))
    }

    /// No message that waits in a line, or ahead of the backlog, is before this.
    pub fn first_seq(&self) -> Option<Seq> {
        let in_line = self.by_first.first().map(|(seq, _)| *seq);
        in_line
            .into_iter()
            .chain(self.ahead.keys().next().copied())
            .min()
    }

    /// That message, unless it has yet to be read.
    pub fn first(&self) -> Option<&RowSummary> {
        let seq = self.first_seq()?;
        self.ahead
            .get(&seq)
            .or_else(|| self.all.get(&self.by_first.first()?.1)?.next())
    }

    pub fn has_any_ahead(&self) -> bool {
        !self.ahead.is_empty()
    }

    /// Whether a read or a commit may yet bring a message its turn.
    pub fn may_offer_soon(&self) -> bool {
        !self.needing_read.is_empty() || !(self.leaving.is_empty() || self.by_first.is_empty())
    }

    /// When a back-off ends, or the backlog is looked into again.
    pub fn next_alarm(&self) -> Option<Timestamp> {
        let retry = self.by_retry.first().map(|(time, _)| *time);
        retry
            .into_iter()
            .chain(self.pace.brisk_until(self.now))
            .min()
    }

    pub fn backing_off(&self) -> impl Iterator<Item = &RowSummary> {
        self.by_retry
            .iter()
            .filter_map(|(_, key)| self.all.get(key)?.next())
    }

    pub fn last_delivered_at(&self, key: OrderKey) -> Option<Timestamp> {
        Some(self.all.get(&key)?.last_delivered_at)
    }

    pub fn cached_bytes(&self) -> usize {
        self.contents_bytes + self.waiting * size_of::<Waiting>()
    }

    /// The keys whose further messages a page need not bring.
    pub fn keys_with_unread(&self) -> Vec<OrderKey> {
        self.with_unread
            .iter()
            .take(MAX_KEYS_PER_READ)
            .copied()
            .collect()
    }

    /// A waiting message as it is now. `row` is what the database showed of it, which may lack its latest failure.
    pub fn waiting(&self, seq: Seq, row: Option<RowSummary>) -> Option<RowSummary> {
        let in_line = || {
            let line = self.all.get(&row?.order.key?)?;
            Some(line.waiting[line.position_of(seq).ok()?].summary)
        };
        self.ahead.get(&seq).copied().or_else(in_line)
    }

    /// For the backlog's first message.
    pub fn sort(&mut self, row: CachedRow, offered: &mut Returned) {
        let (seq, summary) = (row.seq, row.summary());
        let line = summary.order.key.and_then(|key| self.all.get(&key));
        if seq < self.inherited_end && line.is_none_or(|line| seq <= line.lowest) {
            self.seen.insert(seq);
        }
        let Some(key) = summary.order.key else {
            return offered.offer(summary, Some(row.message));
        };
        let has_room =
            |line: &Line| self.waiting < MAX_WAITING && line.waiting.len() < MAX_WAITING_IN_LINE;
        if line.is_some_and(|line| {
            !line.unread.is_empty() || !(line.waiting.is_empty() || has_room(line))
        }) {
            return self.change(key, offered, |line| line.leave_unread(seq..seq + 1));
        }
        let is_affordable =
            line.is_none() || self.contents_bytes + offered.cached_bytes() < self.contents_limit;
        let contents = is_affordable.then_some(row.message);
        self.contents_bytes += contents.as_ref().map_or(0, held_bytes);
        self.change(key, offered, |line| {
            line.lowest = line.lowest.min(seq);
            line.insert(Waiting { summary, contents });
        });
    }

    /// Puts a message that was ahead in its line, if the backlog now starts after it. Returns whether there was one.
    pub fn catch_up(&mut self, backlog_start: Seq, offered: &mut Returned) -> bool {
        let Some(entry) = self
            .ahead
            .first_entry()
            .filter(|entry| *entry.key() < backlog_start)
        else {
            return false;
        };
        let summary = entry.remove();
        if let Some(key) = summary.order.key {
            self.change(key, offered, |line| {
                line.insert(Waiting {
                    summary,
                    contents: None,
                })
            });
        }
        true
    }

    /// For a page of `seqs` that has left these keys out.
    pub fn pass_over(&mut self, keys: Vec<OrderKey>, seqs: Range<Seq>, offered: &mut Returned) {
        for key in keys {
            self.change(key, offered, |line| line.leave_unread(seqs.clone()));
        }
    }

    /// For a message that a consumer gives back. It keeps its place.
    pub fn put_back(&mut self, summary: RowSummary, backlog_start: Seq, offered: &mut Returned) {
        let Some(key) = summary.order.key else {
            return offered.insert(summary);
        };
        let is_ahead = summary.seq >= backlog_start;
        self.ahead
            .extend(is_ahead.then_some((summary.seq, summary)));
        self.change(key, offered, |line| {
            line.out = line.out.saturating_sub(1);
            if !is_ahead {
                line.insert(Waiting {
                    summary,
                    contents: None,
                });
            }
        });
    }

    /// Whether a message that the database has shown is among a line's unread ones.
    pub fn has_unread(&self, row: &RowSummary) -> bool {
        let line = row.order.key.and_then(|key| self.all.get(&key));
        line.is_some_and(|line| line.unread.contains(&row.seq))
            && !self.withdrawn.contains_key(&row.seq)
    }

    /// For a message that is taken before its turn, from here or from the backlog. Its key is busy meanwhile.
    pub fn withdraw(&mut self, summary: &RowSummary, offered: &mut Returned) {
        let (seq, Some(key)) = (summary.seq, summary.order.key) else {
            return;
        };
        self.ahead.remove(&seq);
        self.withdrawn.insert(seq, NO_COMMIT);
        let waited = self.change(key, offered, |line| {
            line.out += 1;
            line.waiting.remove(line.position_of(seq).ok()?)?.contents
        });
        self.contents_bytes -= waited.as_ref().map_or(0, held_bytes);
    }

    pub fn note_delivery(&mut self, key: OrderKey, now: Timestamp) {
        self.all
            .entry(key)
            .and_modify(|line| line.last_delivered_at = now);
    }

    /// For a message that `commit` deletes, or keeps as dead.
    pub fn let_go(&mut self, summary: &RowSummary, commit: u64) {
        self.seen.remove(&summary.seq);
        self.withdrawn
            .entry(summary.seq)
            .and_modify(|known| *known = commit);
        self.leaving
            .extend(summary.order.key.map(|key| (commit, key)));
    }

    pub fn free_keys(&mut self, last_commit: u64, offered: &mut Returned) {
        let offered_before = offered.count();
        while let Some((_, key)) = self
            .leaving
            .pop_front_if(|(commit, _)| *commit <= last_commit)
        {
            self.change(key, offered, |line| line.out = line.out.saturating_sub(1));
        }
        self.pace
            .note_turns(offered.count() - offered_before, self.now);
    }

    /// Offers the messages whose back-off has ended.
    pub fn advance_to(&mut self, now: Timestamp, offered: &mut Returned) {
        self.now = now;
        while let Some(&(_, key)) = self.by_retry.first().filter(|(time, _)| *time <= now) {
            self.change(key, offered, |_| {});
        }
    }

    pub fn next_read(&self) -> Option<Read> {
        let keys = self.needing_read.iter().take(MAX_KEYS_PER_READ);
        let wanted =
            Vec::from_iter(keys.filter_map(|key| Some((*key, self.all.get(key)?.unread.clone()))));
        let room = MAX_WAITING
            .saturating_sub(self.waiting)
            .min(SUMMARIES_PER_READ);
        // A share of the room, lest the first few lines take it all.
        let count = (room.checked_div(wanted.len())?).min(MAX_WAITING / self.with_unread.len());
        Some(Read::OfKeys(wanted, count.clamp(1, MAX_WAITING_IN_LINE)))
    }

    /// `found` are up to `count` messages of each key, in the order `asked`.
    pub fn add_found(
        &mut self,
        asked: Vec<(OrderKey, Range<Seq>)>,
        count: usize,
        mut found: &[RowSummary],
        offered: &mut Returned,
    ) {
        for (key, range) in asked {
            let (own, rest) = found.split_at(
                found
                    .iter()
                    .take_while(|row| row.order.key == Some(key))
                    .count(),
            );
            found = rest;
            let read_to = own.get(count - 1).map_or(range.end, |last| last.seq + 1);
            let ready = Vec::from_iter(
                own.iter()
                    .filter(|row| !self.withdrawn.contains_key(&row.seq)),
            );
            self.change(key, offered, |line| {
                line.unread.start = read_to;
                for &summary in ready {
                    line.insert(Waiting {
                        summary,
                        contents: None,
                    });
                }
            });
        }
    }

    /// No read may be under way.
    pub fn forget_removals(&mut self, last_commit: u64) {
        self.withdrawn.retain(|_, commit| *commit > last_commit);
    }

    /// Keeps about `limit` bytes of contents.
    pub fn trim(&mut self, limit: usize) {
        self.contents_limit = limit;
        if self.contents_bytes > 2 * limit {
            let waiting = self.all.values_mut().flat_map(|line| &mut line.waiting);
            waiting.for_each(|each| each.contents = None);
            self.contents_bytes = 0;
        }
        if self.all.is_empty() && limit == 0 {
            self.all.shrink_to_fit();
        }
    }

    /// Every change to a line passes here, which then offers the message whose turn has come.
    fn change<T>(
        &mut self,
        key: OrderKey,
        offered: &mut Returned,
        change: impl FnOnce(&mut Line) -> T,
    ) -> T {
        let line = self.all.entry(key).or_insert_with(|| Line::new(self.now));
        let before = line.marks();
        self.waiting -= line.waiting.len();
        let result = change(line);
        if let Some(Waiting { summary, contents }) = line.take_turn(self.now) {
            self.contents_bytes -= contents.as_ref().map_or(0, held_bytes);
            offered.offer(summary, contents);
        }
        self.waiting += line.waiting.len();
        let after = line.marks();
        if line.is_idle() {
            self.all.remove(&key);
        }
        self.follow(key, before, after);
        result
    }

    fn follow(&mut self, key: OrderKey, before: Marks, after: Marks) {
        let marks = [before, after];
        replace(
            &mut self.by_first,
            marks.map(|it| it.first.map(|seq| (seq, key))),
        );
        replace(
            &mut self.by_retry,
            marks.map(|it| it.retry_at.map(|time| (time, key))),
        );
        replace(
            &mut self.with_unread,
            marks.map(|it| it.has_unread.then_some(key)),
        );
        replace(
            &mut self.needing_read,
            marks.map(|it| it.needs_read.then_some(key)),
        );
    }
}

fn replace<T: Ord>(set: &mut BTreeSet<T>, [old, new]: [Option<T>; 2]) {
    if old != new {
        old.inspect(|old| _ = set.remove(old));
        set.extend(new);
    }
}
