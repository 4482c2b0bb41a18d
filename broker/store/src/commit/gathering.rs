//! Where the queues' writes wait for one of the node's writers. Each writer commits whatever gathered while it was busy.
//!
//! One writer takes only light writes, so that those never wait for a heavy one. The others take the heavy writes, those
//! that overlap another and so may wait for it, and light ones when so many have gathered that a commit of their own pays.

use std::collections::VecDeque;
use std::pin::pin;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use postern_queue::HandoffId;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::fence::{Progress, QueueWrite};
use super::group::GroupCommit;
use super::job::Job;
use super::meeting::Meeting;
use crate::error::Result;

/// Takes the database about as long as a flush.
pub const OVERLAP_WEIGHT: usize = 32 << 10;
/// In multiples of that: a heavy write, and the weights at which a light and a heavy statement take no more.
const HEAVY: usize = 8;
const FULL_IF_LIGHT: usize = 32;
const FULL_IF_HEAVY: usize = 128;
const MAX_JOBS: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriterKind {
    Light,
    Heavy,
}

/// Bounded by its users: each queue has one write in it at most.
pub struct Gathering {
    overlap_weight: usize,
    waiting: Mutex<Waiting>,
    /// By the kind of writer.
    changed: [Notify; 2],
}

#[derive(Default)]
struct Waiting {
    meeting: Meeting,
    light: Line,
    heavy: Line,
}

#[derive(Default)]
struct Line {
    /// The jobs of each must share a statement.
    groups: VecDeque<Vec<Job>>,
    weight: usize,
}

/// A group commit that a writer has taken.
pub struct Taken<'a> {
    pub group: GroupCommit,
    fan_outs: Vec<HandoffId>,
    gathering: &'a Gathering,
}

impl Gathering {
    pub fn new(overlap_weight: usize) -> Self {
        Self {
            overlap_weight,
            waiting: Mutex::default(),
            changed: Default::default(),
        }
    }

    /// The write is queued at once, and runs whether or not the future is polled.
    pub fn submit(&self, write: QueueWrite) -> BoxFuture<'static, Result<Progress>> {
        let (job, outcome) = Job::new(write);
        let mut waiting = self.waiting.lock();
        let may_be_heavy = !job.fan_outs().is_empty();
        match may_be_heavy {
            true => waiting.meeting.add(job),
            false => self.line_up(&mut waiting, vec![job]),
        }
        self.changed[WriterKind::Light as usize].notify_waiters();
        if may_be_heavy || self.has_work(&waiting, WriterKind::Heavy) {
            self.changed[WriterKind::Heavy as usize].notify_waiters();
        }
        outcome
    }

    pub async fn until_wanted(&self, kind: WriterKind) {
        loop {
            let mut changed = pin!(self.changed[kind as usize].notified());
            changed.as_mut().enable();
            let deadline = {
                let mut waiting = self.waiting.lock();
                let now = Instant::now();
                self.end_meetings(&mut waiting, now);
                if self.has_work(&waiting, kind) {
                    return;
                }
                waiting.meeting.deadline(now)
            };
            match deadline {
                Some(deadline) => _ = timeout_at(deadline, changed).await,
                None => changed.await,
            }
        }
    }

    /// `None` if another writer was first.
    pub fn take(&self, kind: WriterKind) -> Option<Taken<'_>> {
        let mut waiting = self.waiting.lock();
        self.has_work(&waiting, kind).then_some(())?;
        let jobs = match kind == WriterKind::Heavy && !waiting.heavy.groups.is_empty() {
            true => waiting.heavy.take(FULL_IF_HEAVY * self.overlap_weight),
            false => waiting.light.take(FULL_IF_LIGHT * self.overlap_weight),
        };
        let fan_outs = jobs
            .iter()
            .flat_map(Job::fan_outs)
            .map(|fan_out| fan_out.first)
            .collect();
        Some(Taken {
            group: GroupCommit::new(jobs, self.overlap_weight),
            fan_outs,
            gathering: self,
        })
    }

    fn has_work(&self, waiting: &Waiting, kind: WriterKind) -> bool {
        match kind {
            WriterKind::Light => !waiting.light.groups.is_empty(),
            WriterKind::Heavy => {
                !waiting.heavy.groups.is_empty() || waiting.light.weight >= self.overlap_weight
            }
        }
    }

    fn end_meetings(&self, waiting: &mut Waiting, now: Instant) {
        for jobs in waiting.meeting.take_ready(now) {
            self.line_up(waiting, jobs);
            self.wake_all();
        }
    }

    fn line_up(&self, waiting: &mut Waiting, jobs: Vec<Job>) {
        let weight = weight_of(&jobs);
        let overlaps = jobs.iter().any(|job| job.write.after.is_some());
        let line = match overlaps || weight >= HEAVY * self.overlap_weight {
            true => &mut waiting.heavy,
            false => &mut waiting.light,
        };
        line.weight += weight;
        line.groups.push_back(jobs);
    }

    fn wake_all(&self) {
        self.changed.iter().for_each(Notify::notify_waiters);
    }
}

impl Taken<'_> {
    pub fn finish(self, result: &Result<()>) {
        if !self.fan_outs.is_empty() {
            self.gathering
                .waiting
                .lock()
                .meeting
                .note_ended(&self.fan_outs, result.is_ok());
            self.gathering.wake_all();
        }
        self.group.finish(result);
    }
}

impl Line {
    fn take(&mut self, full_weight: usize) -> Vec<Job> {
        let mut jobs = Vec::new();
        let weight_before = self.weight;
        while weight_before - self.weight < full_weight
            && jobs.len() < MAX_JOBS
            && let Some(group) = self.groups.pop_front()
        {
            self.weight -= weight_of(&group);
            jobs.extend(group);
        }
        jobs
    }
}

fn weight_of(jobs: &[Job]) -> usize {
    jobs.iter().map(|job| job.weight).sum()
}
