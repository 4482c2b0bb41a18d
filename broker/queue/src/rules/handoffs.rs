//! A handoff can reach its queue twice: in a sweep, and from the session that wrote it. Whichever may be followed
//! by the other leaves a deduplication key. A mark for each origin spares all later handoffs the look-up.

use std::collections::HashSet;
use std::time::Duration;

use postern_protocol::{DeduplicationKey, KeyDigest, Timestamp};

use super::batch::Batch;
use super::calls::MAX_AGE;
use super::deduplication::Deduplication;
use crate::{Admission, HandoffId, HandoffMark};

/// Far longer than a mark lasts, since this goes by the time of day, and runs on while the database is away.
const KEY_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const ADMISSIONS: [Admission; 3] = [Admission::Taken, Admission::Duplicate, Admission::Refused];

/// One of these says what became of the handoff, if it has left any.
pub fn handoff_keys(id: HandoffId) -> [KeyDigest; 3] {
    ADMISSIONS.map(|admission| key(id, admission))
}

fn key(id: HandoffId, admission: Admission) -> KeyDigest {
    let text = format!("handoff {} {} {}", id.origin, id.number, admission as u8);
    DeduplicationKey::new(text.as_bytes(), true).digest
}

pub struct Handoffs {
    pub marks: Vec<HandoffMark>,
    /// Taken and not yet committed, so their rows still show. No sweep runs during a commit.
    uncommitted: HashSet<HandoffId>,
}

impl Handoffs {
    pub fn new(stored: &[HandoffMark]) -> Self {
        Self {
            marks: stored.to_vec(),
            uncommitted: HashSet::new(),
        }
    }

    pub fn may_have_key(&self, id: HandoffId) -> bool {
        let covers = |mark: &HandoffMark| mark.origin == id.origin && id.number <= mark.number;
        self.marks.iter().any(covers)
    }

    /// Deletes its row. Returns what became of it, unless it is new. The keys that it may have must be known.
    pub fn take(
        &mut self,
        id: HandoffId,
        keys: &Deduplication,
        batch: &mut Batch,
    ) -> Option<Admission> {
        batch.changes.taken.push(id);
        let is_in_this_batch = !self.uncommitted.insert(id);
        let has_left = |admission: &Admission| keys.has_seen(key(id, *admission), Timestamp(0));
        let known = self
            .may_have_key(id)
            .then(|| ADMISSIONS.into_iter().find(has_left));
        known
            .flatten()
            .or(is_in_this_batch.then_some(Admission::Taken))
    }

    pub fn remember(
        &mut self,
        id: HandoffId,
        admission: Admission,
        now: Timestamp,
        keys: &mut Deduplication,
        batch: &mut Batch,
    ) {
        keys.keep(key(id, admission), now.plus(KEY_LIFETIME), batch);
        let earlier = self.marks.extract_if(.., |mark| mark.origin == id.origin);
        let number = earlier.map(|mark| mark.number).fold(id.number, u64::max);
        self.marks.push(HandoffMark {
            origin: id.origin,
            number,
            age: 0,
        });
    }

    pub fn commit_began(&mut self) {
        self.uncommitted.clear();
    }

    pub fn age_by_a_minute(&mut self) {
        self.marks.iter_mut().for_each(|mark| mark.age += 1);
        self.marks.retain(|mark| mark.age <= MAX_AGE);
    }
}
