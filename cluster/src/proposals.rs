//! Sends this node's changes to the leader, again and again until they are answered.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{Command, Outcome, ProposalId, Quota, Refusal, Release};
use postern_seams::{Random, Thread};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::config::Config;
use crate::error::ProposeError;
use crate::lease::NodeLease;
use crate::peer::{Request, Response};
use crate::progress::Progress;
use crate::replica::Replica;
use crate::requests::Requests;
use crate::waiting::PROPOSAL_TIMEOUT;

const MAX_CONCURRENT_PROPOSALS: usize = 64;
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

pub struct Proposals {
    quota: Quota,
    release: Release,
    random: Random,
    thread: Thread,
    requests: Requests,
    replica: Arc<Replica>,
    lease: Arc<NodeLease>,
    progress: Arc<Progress>,
    under_way: Semaphore,
}

impl Proposals {
    pub fn new(
        config: &Config,
        thread: &Thread,
        requests: &Requests,
        replica: &Arc<Replica>,
        lease: &Arc<NodeLease>,
        progress: &Arc<Progress>,
    ) -> Arc<Self> {
        Arc::new(Self {
            quota: config.quota,
            release: config.release.clone(),
            random: config.random.clone(),
            thread: thread.clone(),
            requests: requests.clone(),
            replica: replica.clone(),
            lease: lease.clone(),
            progress: progress.clone(),
            under_way: Semaphore::new(MAX_CONCURRENT_PROPOSALS),
        })
    }

    /// Declaring what every node already knows needs no log entry.
    pub async fn propose(self: &Arc<Self>, command: Command) -> Result<Outcome, ProposeError> {
        if let Ok(Some(id)) = self.replica.catalog().already_declared(&command)
            && id < self.progress.settled()
            && self.lease.holds()
        {
            return Ok(Outcome::Existed(id));
        }
        self.quota.admit(&self.replica.catalog(), &command)?;
        self.propose_beyond_quota(command).await
    }

    pub async fn propose_beyond_quota(
        self: &Arc<Self>,
        command: Command,
    ) -> Result<Outcome, ProposeError> {
        // A member that cannot read an entry could not follow the log past it.
        let needed = self.release.level_needed_by(&command);
        if needed > self.replica.catalog().level() {
            return Err(Refusal::NeedsLevel(needed).into());
        }
        let this = self.clone();
        let sending = async move { timeout(PROPOSAL_TIMEOUT, this.send(command)).await };
        match self.thread.run(sending).await {
            Some(Ok(answer)) => answer,
            _ => Err(ProposeError::Unavailable),
        }
    }

    async fn send(&self, command: Command) -> Result<Outcome, ProposeError> {
        let _permit = self.under_way.acquire().await;
        let id = ProposalId(self.random.draw());
        loop {
            let request = Request::Propose(id, command.clone());
            if let Response::Proposed(proposed) = self.requests.ask_leader(request).await {
                self.replica.reached(proposed.index).await;
                self.progress.note_settled(proposed.settled);
                return Ok(proposed.result?);
            }
            sleep(RETRY_INTERVAL).await;
        }
    }
}
