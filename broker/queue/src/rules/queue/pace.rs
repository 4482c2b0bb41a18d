//! Whether an ordered queue's keys take their turns briskly.
//!
//! While they do, looking further into the backlog for another key gains little. It also costs much, since each
//! message that is passed over has to be read again.

use std::time::Duration;

use postern_protocol::Timestamp;

/// So many turns within that time.
pub const BRISK_TURNS: usize = 256;
const BRISK_TIME: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Pace {
    turns: usize,
    counted_since: Timestamp,
    brisk_until: Timestamp,
}

impl Pace {
    pub fn note_turns(&mut self, turns: usize, now: Timestamp) {
        if now.since(self.counted_since) > BRISK_TIME {
            (self.turns, self.counted_since) = (0, now);
        }
        self.turns += turns;
        if self.turns >= BRISK_TURNS {
            (self.turns, self.counted_since) = (0, now);
            self.brisk_until = now.plus(BRISK_TIME);
        }
    }

    /// `None` unless it is brisk now. A clock that has been set back does not prolong that.
    pub fn brisk_until(&self, now: Timestamp) -> Option<Timestamp> {
        Some(self.brisk_until).filter(|end| now < *end && *end <= now.plus(BRISK_TIME))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_turns_in_a_short_time_count_and_not_for_long() {
        let at = |millis: u64| Timestamp(1000 * millis);
        let mut pace = Pace::default();
        for millis in [100, 130, 160] {
            pace.note_turns(BRISK_TURNS - 1, at(millis));
            assert_eq!(pace.brisk_until(at(millis)), None);
        }
        pace.note_turns(1, at(170));
        let found = [170, 194, 195, 100].map(|millis| pace.brisk_until(at(millis)));
        assert_eq!(found, [Some(at(195)), Some(at(195)), None, None]);
    }
}
