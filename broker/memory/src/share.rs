//! Shares an amount of memory among any number of holders.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone)]
pub struct Budget {
    total: usize,
    /// The least is enough to make progress, whatever the others hold.
    each: RangeInclusive<usize>,
    /// A holder may have one part in this many of what the others leave.
    parts: usize,
    used: Arc<AtomicUsize>,
}

impl Budget {
    pub fn new(total: usize, each: RangeInclusive<usize>) -> Self {
        Self {
            total,
            each,
            parts: 4,
            used: Arc::default(),
        }
    }

    /// For holders that are few and large.
    pub fn giving_halves(self) -> Self {
        Self { parts: 2, ..self }
    }

    pub fn held(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub fn share(&self) -> Share {
        Share {
            budget: self.clone(),
            held: 0,
        }
    }
}

pub struct Share {
    budget: Budget,
    held: usize,
}

impl Share {
    /// Shrinks smoothly as the budget fills, so that no holder is made to drop what it has just taken.
    pub fn limit(&self) -> usize {
        let budget = &self.budget;
        let held_by_others = budget.held().saturating_sub(self.held);
        let free = budget.total.saturating_sub(held_by_others);
        (free / budget.parts).clamp(*budget.each.start(), *budget.each.end())
    }

    pub fn held(&self) -> usize {
        self.held
    }

    pub fn hold(&mut self, bytes: usize) {
        if bytes != self.held {
            let growth = bytes.wrapping_sub(self.held);
            self.budget.used.fetch_add(growth, Ordering::Relaxed);
            self.held = bytes;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.hold(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holders_get_less_as_the_budget_fills_and_more_once_it_empties() {
        let budget = Budget::new(1000, 1..=100);
        let mut shares: Vec<_> = (0..50).map(|_| budget.share()).collect();
        shares
            .iter_mut()
            .for_each(|share| share.hold(share.limit()));
        assert_eq!((shares[0].held, shares[49].held), (100, 1));
        assert!(shares.iter().map(|share| share.held).sum::<usize>() <= 1000 + 50);
        shares.clear();
        assert_eq!(budget.share().limit(), 100);
    }
}
