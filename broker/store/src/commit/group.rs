//! A group commit: the writes of many queues, as one statement.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use postern_catalog::QueueId;
use postern_queue::{FanOut, Handoff};

use super::fence::QueueWrite;
use super::job::Job;
use crate::database::PrimaryNumber;
use crate::error::{Result, StoreError};

/// A database session, as a group commit uses it.
#[async_trait]
pub trait CommitSession: Send {
    fn primary(&self) -> PrimaryNumber;

    /// Returns the queues that it refuses. If there is any, it has changed nothing.
    async fn apply(&mut self, group: &GroupCommit) -> Result<Vec<QueueId>>;

    /// Opens a transaction, so that what is applied next waits for [`Self::end`].
    async fn begin(&mut self) -> Result<()>;

    async fn end(&mut self, commits: bool) -> Result<()>;
}

/// A fan-out that only some of its queues take in this commit.
pub struct PartialFanOut<'a> {
    pub fan_out: &'a FanOut,
    /// One of those.
    pub taken_by: QueueId,
    pub absent: Arc<[QueueId]>,
}

impl PartialFanOut<'_> {
    /// To be written, unless an earlier commit has done so.
    pub fn handoffs(&self) -> impl Iterator<Item = Handoff> {
        self.fan_out.handoffs_to(self.absent.clone())
    }
}

#[derive(Default)]
pub struct GroupCommit {
    jobs: Vec<Job>,
    /// From this weight on, a write is worth overlapping.
    overlap_weight: usize,
}

impl GroupCommit {
    pub(super) fn new(jobs: Vec<Job>, overlap_weight: usize) -> Self {
        Self {
            jobs,
            overlap_weight,
        }
    }

    pub fn writes(&self) -> impl Iterator<Item = &QueueWrite> {
        self.jobs.iter().map(|job| &job.write)
    }

    pub fn weight(&self) -> usize {
        self.jobs.iter().map(|job| job.weight).sum()
    }

    pub fn partial_fan_outs(&self) -> Vec<PartialFanOut<'_>> {
        partial_fan_outs(&self.jobs)
    }

    /// Answers the writes that are refused. The others are left for [`Self::finish`].
    pub async fn run(&mut self, session: &mut impl CommitSession) -> Result<()> {
        // The statement tells queues apart by id, so a stopping actor must not ride on its successor's fence.
        let mut newest = BTreeMap::new();
        for write in self.writes() {
            let token = newest.entry(write.queue.id).or_insert(write.fence.token);
            *token = write.fence.token.max(*token);
        }
        let primary = session.primary();
        self.refuse(|write| {
            newest[&write.queue.id] != write.fence.token || write.fence.primary != primary
        });
        self.jobs
            .iter_mut()
            .for_each(|job| job.offer_overlap(self.overlap_weight));
        while !self.jobs.is_empty() {
            let refused = self.attempt(session).await?;
            if refused.is_empty() {
                break;
            }
            self.refuse(|write| refused.contains(&write.queue.id));
        }
        Ok(())
    }

    /// Does its work beside the commits that it overlaps, and commits only after them. Returns the queues it refuses.
    async fn attempt(&self, session: &mut impl CommitSession) -> Result<Vec<QueueId>> {
        let overlapping = self
            .writes()
            .filter_map(|write| Some((write.queue.id, write.after.clone()?)));
        let awaited = Vec::from_iter(overlapping.filter(|(_, after)| !after.has_succeeded()));
        if awaited.is_empty() {
            return session.apply(self).await;
        }
        session.begin().await?;
        let mut refused = session.apply(self).await?;
        if refused.is_empty() {
            for (queue, after) in awaited {
                refused.extend((!after.succeeds().await).then_some(queue));
            }
        }
        session.end(refused.is_empty()).await?;
        Ok(refused)
    }

    pub(super) fn finish(self, result: &Result<()>) {
        self.jobs
            .into_iter()
            .for_each(|job| job.finish(result.clone()));
    }

    fn refuse(&mut self, is_refused: impl Fn(&QueueWrite) -> bool) {
        for job in self.jobs.extract_if(.., |job| is_refused(&job.write)) {
            job.finish(Err(StoreError::NotOwner));
        }
    }
}

pub fn partial_fan_outs(jobs: &[Job]) -> Vec<PartialFanOut<'_>> {
    let mut takers = BTreeMap::new();
    for Job { write, .. } in jobs {
        for fan_out in &write.changes.fan_outs {
            let new = || (fan_out, write.queue.id, BTreeSet::new());
            takers
                .entry(fan_out.first)
                .or_insert_with(new)
                .2
                .insert(write.queue.id);
        }
    }
    let all = takers.into_values().map(|(fan_out, taken_by, present)| {
        let absent = fan_out
            .queues
            .iter()
            .filter(|queue| !present.contains(queue));
        PartialFanOut {
            fan_out,
            taken_by,
            absent: absent.copied().collect(),
        }
    });
    all.filter(|each| !each.absent.is_empty()).collect()
}
