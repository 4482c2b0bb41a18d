//! What a node does to stay in the cluster: it asks to be admitted, renews its lease, and reports that it is up.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Command;
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::error::ClusterError;
use crate::lease::{LEASE, NodeLease};
use crate::peer::{Request, Response};
use crate::progress::Progress;
use crate::proposals::Proposals;
use crate::replica::{Applied, Replica};
use crate::requests::Requests;
use crate::run::Run;
use crate::waiting::{PROBE_TIMEOUT, Retry};

const RENEWAL_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Presence {
    pub run: Arc<Run>,
    /// Where the other nodes reach this one.
    pub address: String,
    pub requests: Requests,
    pub replica: Arc<Replica>,
    pub lease: Arc<NodeLease>,
    pub progress: Arc<Progress>,
    pub failure: watch::Sender<Option<ClusterError>>,
}

impl Presence {
    /// Returns once this node is a voter, is up in the catalog, and holds a lease.
    pub async fn join(self) -> Result<(), ClusterError> {
        const NO_LEADER: &str = "waiting for a leader; a majority of the nodes must be running";
        let mut retry = Retry::new();
        loop {
            match self.ask_for_admission().await {
                Response::Done => break,
                Response::NotAMember => return Err(ClusterError::NotAMember(self.run.node)),
                _ => retry.pause(NO_LEADER).await,
            }
        }
        spawn_local(self.clone().watch_for_removal());
        let is_up = |applied: &Applied| self.run.is_up(&applied.catalog);
        self.replica.until(is_up).await;
        self.lease.held().await;
        Ok(())
    }

    async fn ask_for_admission(&self) -> Response {
        let admit = || Request::Admit {
            address: self.address.clone(),
        };
        self.requests.ask_everyone(admit).await
    }

    /// No leader calls a removed node, so one that has lost track of the leader must ask everyone.
    async fn watch_for_removal(self) {
        loop {
            sleep(LEASE).await;
            if !self.lease.holds()
                && let Ok(answer) = timeout(PROBE_TIMEOUT, self.ask_for_admission()).await
            {
                self.stop_if_removed(&answer);
            }
        }
    }

    fn stop_if_removed(&self, answer: &Response) {
        if let Response::NotAMember = answer {
            let removed = ClusterError::NotAMember(self.run.node);
            self.failure.send_replace(Some(removed));
        }
    }

    pub async fn keep_lease(self, has_database: impl Fn() -> bool) {
        loop {
            // The lease counts from the request, so the leader always thinks it longer than this node does.
            let asked = Instant::now();
            if let Ok(true) = timeout(LEASE / 2, self.renew_lease(has_database())).await {
                self.lease.extend_to(asked + LEASE);
                sleep_until(asked + RENEWAL_INTERVAL).await;
            } else {
                sleep_until(asked + RETRY_INTERVAL).await;
            }
        }
    }

    async fn renew_lease(&self, has_database: bool) -> bool {
        let request = Request::Lease {
            holds_one: self.lease.holds(),
            has_database,
        };
        let answer = self.requests.ask_leader(request).await;
        self.stop_if_removed(&answer);
        let Response::Lease {
            index,
            settled,
            copied,
        } = answer
        else {
            return false;
        };
        self.progress.note_copied(copied);
        self.replica.reached(index).await;
        self.progress.note_settled(settled);
        true
    }

    /// Proposes `node_up` at the start, and whenever this node has been taken for dead.
    pub async fn keep_up(self, proposals: Arc<Proposals>, node_up: Command) {
        let is_down = |Applied { catalog, .. }: &Applied| {
            catalog.nodes().contains_key(&self.run.node) && !self.run.is_up(catalog)
        };
        loop {
            self.replica.until(is_down).await;
            self.lease.held().await;
            if self.run.is_leaving() {
                return;
            }
            if proposals.propose(node_up.clone()).await.is_err() {
                sleep(RETRY_INTERVAL).await;
            }
        }
    }
}
