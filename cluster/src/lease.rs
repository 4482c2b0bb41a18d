//! A node's right to serve clients. While it holds, the node has applied every change that was answered.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::catalog::Command;
use crate::peer::{Request, Response};
use crate::{Cluster, ClusterError};

/// Also how long the leader waits before it gives away a silent node's queues.
pub const LEASE: Duration = Duration::from_millis(1500);
const RENEWAL_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

pub struct Lease(watch::Sender<Term>);

/// A time during which the lease has had no gap.
#[derive(Clone, Copy)]
struct Term {
    began: Instant,
    ends: Instant,
}

impl Lease {
    pub fn expired() -> Self {
        let now = Instant::now();
        Self(watch::Sender::new(Term {
            began: now,
            ends: now,
        }))
    }

    pub fn holds(&self) -> bool {
        Instant::now() < self.0.borrow().ends
    }

    pub fn has_held_since(&self, time: Instant) -> bool {
        let term = *self.0.borrow();
        term.began <= time && Instant::now() < term.ends
    }

    fn extend_to(&self, ends: Instant) {
        self.0.send_modify(|term| {
            let now = Instant::now();
            *term = Term {
                began: if now < term.ends { term.began } else { now },
                ends,
            };
        });
    }

    pub async fn held(&self) {
        _ = self
            .0
            .subscribe()
            .wait_for(|term| Instant::now() < term.ends)
            .await;
    }
}

impl Cluster {
    pub(crate) async fn keep_lease(self, has_database: impl Fn() -> bool) {
        loop {
            // The lease counts from the asking, so the leader always thinks it longer than this node does.
            let asked = Instant::now();
            let renewed = timeout(LEASE / 2, self.renew_lease(has_database()))
                .await
                .unwrap_or(false);
            if renewed {
                self.0.lease.extend_to(asked + LEASE);
            }
            sleep_until(
                asked
                    + if renewed {
                        RENEWAL_INTERVAL
                    } else {
                        RETRY_INTERVAL
                    },
            )
            .await;
        }
    }

    async fn renew_lease(&self, has_database: bool) -> bool {
        let answer = self
            .ask_leader(Request::Lease {
                holds_one: self.holds_lease(),
                has_database,
            })
            .await;
        if let Response::NotAMember = answer {
            self.0
                .failure
                .send_replace(Some(ClusterError::NotAMember(self.node())));
        }
        let Response::Lease {
            index,
            settled,
            copied,
        } = answer
        else {
            return false;
        };
        self.note_copied(copied);
        self.0.replica.reached(index).await;
        self.note_settled(settled);
        true
    }

    /// Tells the catalog that this node is up: at the start, and after it was taken for dead.
    pub(crate) async fn keep_present(self) {
        loop {
            self.0
                .replica
                .until(|applied| {
                    applied.catalog.nodes().contains_key(&self.node())
                        && !self.is_present(&applied.catalog)
                })
                .await;
            self.0.lease.held().await;
            if self.is_leaving() {
                return;
            }
            let config = &self.0.config;
            let (native_address, http_address) = (
                config.native_address.clone(),
                Some(config.http_address.clone()),
            );
            let up = Command::NodeUp {
                node: self.node(),
                run_id: self.run_id(),
                native_address,
                http_address,
                spares_others_exclusive_queues: true,
            };
            if self.propose(up).await.is_err() {
                sleep(RETRY_INTERVAL).await;
            }
        }
    }
}
