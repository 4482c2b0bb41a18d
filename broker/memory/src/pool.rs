//! Memory that is reserved whole, and given back when the reservation is dropped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::SMALL_BYTES;

/// While others wait, a holder keeps its memory for this long without progress, and for this long in all.
const LONGEST_STALL: Duration = Duration::from_millis(500);
const LONGEST_TURN: Duration = Duration::from_secs(5);
/// How often a holder should ask whether its reservation [is due back](Reservation::is_due_back).
pub const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    total: usize,
    state: Mutex<State>,
    /// What was taken without asking. It is bounded elsewhere, and keeps nobody out.
    charged: AtomicUsize,
}

#[derive(Default)]
struct State {
    reserved: usize,
    /// By the order of their arrival.
    waiting: BTreeMap<u64, (usize, oneshot::Sender<Reservation>)>,
    arrivals: u64,
    /// The oldest and the newest take turns, so that nobody starves and a crowd does not hold up a newcomer.
    is_newests_turn: bool,
}

impl Pool {
    pub fn new(total: usize) -> Self {
        Self(Arc::new(Shared {
            total,
            state: Mutex::default(),
            charged: AtomicUsize::new(0),
        }))
    }

    pub fn held(&self) -> usize {
        self.0.state.lock().reserved + self.0.charged.load(Ordering::Relaxed)
    }

    pub fn has_waiters(&self) -> bool {
        !self.0.state.lock().waiting.is_empty()
    }

    /// Counts bytes that are in memory already.
    pub fn charge(&self, bytes: usize) -> Reservation {
        self.0.charged.fetch_add(bytes, Ordering::Relaxed);
        Reservation {
            pool: self.clone(),
            bytes,
            reserved_at: None,
        }
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut state = self.0.state.lock();
        (state.waiting.is_empty() && self.fits(&state, bytes)).then(|| self.take(&mut state, bytes))
    }

    /// Never fails for what is small. `earlier` serves if it is large enough.
    pub fn try_cover(&self, bytes: usize, earlier: Option<Reservation>) -> Option<Reservation> {
        if bytes <= SMALL_BYTES {
            return Some(self.charge(bytes));
        }
        match earlier.filter(|earlier| earlier.bytes >= bytes) {
            Some(mut earlier) => {
                earlier.resize(bytes);
                Some(earlier)
            }
            None => self.try_reserve(bytes),
        }
    }

    /// The caller must hold nothing of this pool that only its own progress would free.
    pub async fn reserve(&self, bytes: usize) -> Reservation {
        loop {
            if let Some(reservation) = self.try_cover(bytes, None) {
                return reservation;
            }
            let (sender, granted) = oneshot::channel();
            let _place = self.line_up(bytes, sender);
            if let Ok(reservation) = granted.await {
                return reservation;
            }
        }
    }

    /// For a read whose size shows only afterwards. What does not fit is dropped at once, and read again when it does.
    pub async fn cover_read<T, E>(
        &self,
        read: impl AsyncFn() -> Result<T, E>,
        bytes_of: impl Fn(&T) -> usize,
    ) -> Result<(T, Reservation), E> {
        let mut granted = None;
        loop {
            let found = read().await?;
            let bytes = bytes_of(&found);
            if let Some(memory) = self.try_cover(bytes, granted) {
                return Ok((found, memory));
            }
            drop(found);
            granted = Some(self.reserve(bytes).await);
        }
    }

    fn line_up(&self, bytes: usize, sender: oneshot::Sender<Reservation>) -> PlaceInLine<'_> {
        let number = self.change(|state| {
            state.arrivals += 1;
            state.waiting.insert(state.arrivals, (bytes, sender));
            state.arrivals
        });
        PlaceInLine { pool: self, number }
    }

    /// What is larger than the whole pool gets it to itself.
    fn fits(&self, state: &State, bytes: usize) -> bool {
        state.reserved == 0 || state.reserved + bytes <= self.0.total
    }

    fn take(&self, state: &mut State, bytes: usize) -> Reservation {
        state.reserved += bytes;
        Reservation {
            pool: self.clone(),
            bytes,
            reserved_at: Some(Instant::now()),
        }
    }

    /// Afterwards serves those who wait, as far as it can.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.state.lock();
        let result = change(&mut state);
        let mut grants = Vec::new();
        while let Some((bytes, sender)) = self.next_served(&mut state) {
            grants.push((sender, self.take(&mut state, bytes)));
        }
        // A grant that nobody takes is dropped, which needs the lock.
        drop(state);
        for (sender, reservation) in grants {
            _ = sender.send(reservation);
        }
        result
    }

    fn next_served(&self, state: &mut State) -> Option<(usize, oneshot::Sender<Reservation>)> {
        let waiting = &state.waiting;
        let next = if state.is_newests_turn {
            waiting.last_key_value()
        } else {
            waiting.first_key_value()
        };
        let (&number, _) = next.filter(|(_, (bytes, _))| self.fits(state, *bytes))?;
        state.is_newests_turn = !state.is_newests_turn;
        state.waiting.remove(&number)
    }
}

/// One who stops waiting must not hold up those behind.
struct PlaceInLine<'a> {
    pool: &'a Pool,
    number: u64,
}

impl Drop for PlaceInLine<'_> {
    fn drop(&mut self) {
        self.pool.change(|state| state.waiting.remove(&self.number));
    }
}

pub struct Reservation {
    pool: Pool,
    bytes: usize,
    /// `None` if it was charged.
    reserved_at: Option<Instant>,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// To what is really held, whether or not that fits.
    pub fn resize(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        let pool = &self.pool;
        if self.reserved_at.is_some() {
            pool.change(|state| state.reserved = state.reserved - before + bytes);
        } else {
            let growth = bytes.wrapping_sub(before);
            pool.0.charged.fetch_add(growth, Ordering::Relaxed);
        }
    }

    /// Whether others wait for it, and its holder has stalled or had its turn.
    pub fn is_due_back(&self, last_progress: Instant) -> bool {
        let is_overdue = |reserved_at: Instant| {
            last_progress.elapsed() >= LONGEST_STALL || reserved_at.elapsed() >= LONGEST_TURN
        };
        self.reserved_at.is_some_and(is_overdue) && self.pool.has_waiters()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn the_oldest_and_the_newest_take_turns_and_the_small_never_wait() {
        let pool = Pool::new(MIB);
        let mut held = pool.try_reserve(MIB);
        let mut waiting: Vec<_> = (0..4)
            .map(|number| (number, Box::pin(pool.reserve(MIB))))
            .collect();
        waiting
            .iter_mut()
            .for_each(|(_, wait)| assert!(wait.now_or_never().is_none()));
        assert!(pool.reserve(SMALL_BYTES).now_or_never().is_some());
        for expected in [0, 3, 1, 2] {
            drop(held.take());
            waiting.retain_mut(|(number, wait)| {
                let Some(granted) = wait.now_or_never() else {
                    return true;
                };
                assert_eq!((*number, pool.held()), (expected, MIB));
                held = Some(granted);
                false
            });
        }
        drop(held);
        assert_eq!((waiting.len(), pool.held()), (0, 0));
    }

    #[test]
    fn what_exceeds_the_pool_waits_for_all_of_it_and_blocks_nobody_once_it_gives_up() {
        let pool = Pool::new(2 * MIB);
        let held = pool.try_reserve(MIB);
        let mut oversized = Box::pin(pool.reserve(3 * MIB));
        let mut modest = Box::pin(pool.reserve(MIB));
        assert!(
            (&mut oversized).now_or_never().is_none() && (&mut modest).now_or_never().is_none()
        );
        drop(oversized);
        assert!(modest.now_or_never().is_some());
        drop(held);
        assert!(pool.try_reserve(3 * MIB).is_some());
    }
}
