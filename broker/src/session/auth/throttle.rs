//! Slows down whoever guesses a user's password.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Each further guess doubles the pause, from one second up to this many doublings.
const MAX_DOUBLINGS: usize = 6;
const MEMORY: Duration = Duration::from_secs(15 * 60);
const MAX_GUESSERS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("too many wrong passwords or keys; try again in {seconds} s")]
pub struct Throttled {
    pub seconds: u64,
}

pub struct Throttle {
    free_guesses: usize,
    /// By address and user. Neither names nor passwords are kept, only keyed hashes.
    guessers: Mutex<HashMap<u64, Guesser>>,
    hasher: RandomState,
}

struct Guesser {
    /// A client that only repeats an outdated password is not guessing, and must not lock others out.
    wrong_passwords: VecDeque<u64>,
    last_guess: Instant,
}

impl Guesser {
    fn pause_left(&self, free_guesses: usize, now: Instant) -> Option<Duration> {
        let doublings = self.wrong_passwords.len().checked_sub(free_guesses)?;
        (self.last_guess + Duration::from_secs(1 << doublings)).checked_duration_since(now)
    }
}

impl Throttle {
    pub fn new(free_guesses: usize) -> Self {
        Self {
            free_guesses,
            guessers: Mutex::default(),
            hasher: RandomState::new(),
        }
    }

    pub fn check(&self, who: (IpAddr, &str), now: Instant) -> Result<(), Throttled> {
        let pause = self
            .guessers
            .lock()
            .get(&self.hasher.hash_one(who))
            .and_then(|guesser| guesser.pause_left(self.free_guesses, now));
        pause.map_or(Ok(()), |pause| {
            Err(Throttled {
                seconds: pause.as_secs() + 1,
            })
        })
    }

    pub fn note_failure(&self, who: (IpAddr, &str), password: &str, now: Instant) {
        let mut guessers = self.guessers.lock();
        if guessers.len() >= MAX_GUESSERS {
            let mut times: Vec<_> = guessers
                .values()
                .map(|guesser| guesser.last_guess)
                .collect();
            let median = *times.select_nth_unstable(MAX_GUESSERS / 2).1;
            guessers.retain(|_, guesser| guesser.last_guess > median);
        }
        let fresh = || Guesser {
            wrong_passwords: VecDeque::new(),
            last_guess: now,
        };
        let who = self.hasher.hash_one(who);
        let guesser = guessers.entry(who).or_insert_with(fresh);
        let password = self.hasher.hash_one(password);
        if now.duration_since(guesser.last_guess) > MEMORY {
            *guesser = fresh();
        }
        if !guesser.wrong_passwords.contains(&password) {
            guesser.wrong_passwords.push_front(password);
            guesser
                .wrong_passwords
                .truncate(self.free_guesses + MAX_DOUBLINGS);
            guesser.last_guess = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_guesses_lengthen_the_pause_and_a_repeated_password_does_not() {
        let (throttle, now, who) = (
            Throttle::new(5),
            Instant::now(),
            (IpAddr::from([10, 0, 0, 1]), "ada"),
        );
        (0..100).for_each(|_| throttle.note_failure(who, "outdated", now));
        let pause_after = |guess: u32| {
            throttle.note_failure(who, &guess.to_string(), now);
            throttle
                .check(who, now + Duration::from_millis(1))
                .err()
                .map_or(0, |throttled| throttled.seconds)
        };
        assert_eq!(
            (0..12).map(pause_after).collect::<Vec<_>>(),
            [0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 64, 64]
        );
        assert_eq!(
            [
                throttle.check((who.0, "bob"), now),
                throttle.check(who, now + Duration::from_secs(65))
            ],
            [Ok(()); 2]
        );
    }
}
