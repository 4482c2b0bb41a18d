//! The memory for large messages on their way in. Whoever would read one waits its turn for all of it.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::SMALL_BYTES;

#[derive(Clone)]
pub struct IngressMemory {
    free: Arc<Semaphore>,
    total: usize,
}

pub type IngressPermit = OwnedSemaphorePermit;

impl IngressMemory {
    pub fn new(total: usize) -> Self {
        let total = total.min(u32::MAX as usize);
        Self {
            free: Arc::new(Semaphore::new(total)),
            total,
        }
    }

    /// What is larger than all of the memory gets it to itself.
    pub async fn reserve(self, bytes: usize) -> Option<IngressPermit> {
        let permits = bytes.min(self.total) as u32;
        self.free.acquire_many_owned(permits).await.ok()
    }

    pub fn held(&self) -> usize {
        self.total - self.free.available_permits()
    }

    /// Also true while anyone waits, since the first in line is given whatever comes free.
    pub fn is_full(&self) -> bool {
        self.free.available_permits() == 0
    }
}

/// What one connection has of the memory.
#[derive(Default)]
pub struct Occupancy {
    held: Option<IngressPermit>,
    awaited: Option<LocalBoxFuture<'static, Option<IngressPermit>>>,
}

impl Occupancy {
    /// Holds, or begins to wait for, memory for a message of `arriving` bytes and those that await their commit.
    pub fn cover(
        &mut self,
        ingress: &IngressMemory,
        arriving: usize,
        unanswered: usize,
        context: &mut Context<'_>,
    ) {
        let needed = if arriving > SMALL_BYTES {
            (arriving + unanswered).min(ingress.total)
        } else {
            0
        };
        if self.held() >= needed {
            self.awaited = None;
            return self.keep(needed.max(unanswered));
        }
        // Those who wait keep only what a commit will free, so they cannot wait for each other.
        self.keep(unanswered);
        let missing = needed - self.held();
        let reserve = || ingress.clone().reserve(missing).boxed_local();
        let awaited = self.awaited.get_or_insert_with(reserve);
        let Poll::Ready(Some(mut reserved)) = awaited.poll_unpin(context) else {
            return;
        };
        if let Some(held) = self.held.take() {
            reserved.merge(held);
        }
        self.held = Some(reserved);
        self.awaited = None;
        // What it held when it began to wait may have gone since.
        self.cover(ingress, arriving, unanswered, context);
    }

    pub fn is_waiting(&self) -> bool {
        self.awaited.is_some()
    }

    fn held(&self) -> usize {
        self.held.as_ref().map_or(0, IngressPermit::num_permits)
    }

    fn keep(&mut self, most: usize) {
        if let Some(held) = &mut self.held {
            drop(held.split(held.num_permits().saturating_sub(most)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn memory_is_held_until_the_commit_and_those_who_wait_never_block_each_other() {
        let ingress = IngressMemory::new(4 * MIB);
        let [mut first, mut second] = [(); 2].map(|()| Occupancy::default());
        let cover = |occupancy: &mut Occupancy, arriving, unanswered| {
            let mut context = Context::from_waker(Waker::noop());
            occupancy.cover(&ingress, arriving, unanswered, &mut context);
            !occupancy.is_waiting()
        };
        assert!(cover(&mut first, 2 * MIB, 0) && cover(&mut second, 2 * MIB, 0));
        assert!(cover(&mut Occupancy::default(), SMALL_BYTES, 0));
        assert!(!cover(&mut first, 3 * MIB, 2 * MIB) && !cover(&mut second, 9 * MIB, 2 * MIB));
        let mut asks = |first_arriving, first_unanswered| {
            let mut both = || {
                let is_first_covered = cover(&mut first, first_arriving, first_unanswered);
                [is_first_covered, cover(&mut second, 9 * MIB, 0)]
            };
            (both(), both()).1
        };
        assert_eq!(asks(3 * MIB, 0), [true, false]);
        assert_eq!(asks(0, 3 * MIB), [true, false]);
        assert_eq!(asks(0, 0), [true, true]);
        assert_eq!([first.held(), second.held()], [0, 4 * MIB]);
    }
}
