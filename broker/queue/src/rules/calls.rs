//! The calls whose answers may not have been heard. Each commit stores them with what they did, so that this owner
//! or a later one answers a repeat as it did the first time, and stores nothing.

use std::collections::BTreeMap;
use std::iter::repeat_n;

use crate::{Admission, Answer, CallId, CallerId, CallerRecord, Fate, REPEAT_WINDOW, Recorded};

/// In minutes. A session may use up its window twice: while it writes a handoff, and while it sends it.
pub const MAX_AGE: u8 = (2 * REPEAT_WINDOW.as_secs() / 60) as u8;

pub struct Calls(BTreeMap<CallerId, CallerRecord>);

impl Calls {
    pub fn new(stored: &[CallerRecord]) -> Self {
        Self(stored.iter().map(|it| (it.caller, it.clone())).collect())
    }

    pub fn records(&self) -> Vec<CallerRecord> {
        self.0.values().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first answer to a publish of `count` messages, if this is a repeat.
    pub fn published(&self, call: CallId, count: usize) -> Option<Answer> {
        self.0
            .get(&call.caller)
            .filter(|it| call.number <= it.last_call)?;
        let usual = || Answer::Published(vec![Admission::Taken; count]);
        Some(self.unusual(call).unwrap_or_else(usual))
    }

    /// The first answer to a call, if this is a repeat and that answer was not the usual one.
    pub fn unusual(&self, call: CallId) -> Option<Answer> {
        let mut unusual = self.0.get(&call.caller)?.unusual.iter();
        let (_, runs) = unusual.find(|(number, _)| *number == call.number)?;
        let mut admissions = Vec::new();
        let mut fates = Vec::new();
        for &(result, count) in runs {
            match result {
                Recorded::Admission(each) => admissions.extend(repeat_n(each, count as usize)),
                Recorded::Fate(each) => fates.extend(repeat_n(each, count as usize)),
            }
        }
        Some(match fates.is_empty() {
            true => Answer::Published(admissions),
            false => Answer::Settled(fates),
        })
    }

    pub fn record(&mut self, call: CallId, answer: &Answer) {
        let unusual = match answer {
            _ if !answer.is_recorded() => return,
            Answer::Published(all) => runs(all, Admission::Taken, Recorded::Admission),
            Answer::Settled(all) => runs(all, Fate::Removed, Recorded::Fate),
            _ => None,
        };
        let record = self.0.entry(call.caller).or_default();
        record.caller = call.caller;
        record.last_call = record.last_call.max(call.number);
        record.age = 0;
        record
            .unusual
            .extend(unusual.map(|runs| (call.number, runs)));
    }

    pub fn forget_through(&mut self, call: CallId) {
        let Some(record) = self.0.get_mut(&call.caller) else {
            return;
        };
        record.unusual.retain(|(number, _)| *number > call.number);
        if record.last_call <= call.number {
            self.0.remove(&call.caller);
        }
    }

    /// A caller that has died never says what it has heard.
    pub fn age_by_a_minute(&mut self) {
        self.0.values_mut().for_each(|record| record.age += 1);
        self.0.retain(|_, record| record.age <= MAX_AGE);
    }
}

/// `None` if all the results are the usual one.
fn runs<T: Copy + Eq>(
    results: &[T],
    usual: T,
    wrap: fn(T) -> Recorded,
) -> Option<Vec<(Recorded, u32)>> {
    let runs = results
        .chunk_by(T::eq)
        .map(|run| (wrap(run[0]), run.len() as u32));
    results
        .iter()
        .any(|result| *result != usual)
        .then(|| runs.collect())
}
