//! A node's right to serve clients. While it holds, the node has applied every change that was answered.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

/// How long a lease lasts, and so how long the leader waits before it gives away a silent node's queues.
pub const LEASE: Duration = Duration::from_millis(1500);

pub struct NodeLease(watch::Sender<Period>);

/// A time during which the lease has had no gap.
#[derive(Clone, Copy)]
struct Period {
    began: Instant,
    ends: Instant,
}

impl NodeLease {
    pub fn expired() -> Self {
        let ends = Instant::now();
        Self(watch::Sender::new(Period { began: ends, ends }))
    }

    pub fn holds(&self) -> bool {
        Instant::now() < self.0.borrow().ends
    }

    pub fn has_held_since(&self, time: Instant) -> bool {
        let period = *self.0.borrow();
        period.began <= time && Instant::now() < period.ends
    }

    pub fn extend_to(&self, ends: Instant) {
        self.0.send_modify(|period| {
            let now = Instant::now();
            if now >= period.ends {
                period.began = now;
            }
            period.ends = ends;
        });
    }

    pub async fn held(&self) {
        let mut period = self.0.subscribe();
        _ = period.wait_for(|period| Instant::now() < period.ends).await;
    }
}
