//! Writes that carry a fan-out wait here for those of its other queues, so that one commit takes all its copies.
//!
//! Nothing depends on their meeting. A commit that lacks some of the queues writes handoff rows for them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use postern_queue::HandoffId;
use tokio::time::Instant;

use super::group::partial_fan_outs;
use super::job::Job;

/// Enough for the other queues to end the commits that they have under way.
const PATIENCE: Duration = Duration::from_millis(50);
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Meeting {
    jobs: Vec<Job>,
    /// The fan-outs that have left without some of their queues, and whether their commits have ended.
    /// Those queues need not wait for anyone, but they must not race with the commit that writes their rows.
    partial: BTreeMap<HandoffId, bool>,
}

impl Meeting {
    pub fn add(&mut self, job: Job) {
        self.jobs.push(job);
    }

    /// For the fan-outs of a commit that has ended.
    pub fn note_ended(&mut self, fan_outs: &[HandoffId], has_succeeded: bool) {
        for id in fan_outs {
            if self.partial.remove(id).is_some() && has_succeeded {
                self.partial.insert(*id, true);
            }
        }
    }

    /// When the patience of a write ends next.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let ends = self.jobs.iter().map(|job| job.submitted_at + PATIENCE);
        ends.filter(|end| *end > now).min()
    }

    /// Each group is to go in one statement.
    pub fn take_ready(&mut self, now: Instant) -> Vec<Vec<Job>> {
        let (group_of, is_ready) = self.groups(now);
        let mut ready = BTreeMap::<_, Vec<_>>::new();
        for (job, group) in std::mem::take(&mut self.jobs).into_iter().zip(group_of) {
            match is_ready[group] {
                true => ready.entry(group).or_default().push(job),
                false => self.jobs.push(job),
            }
        }
        for each in ready.values().flat_map(|jobs| partial_fan_outs(jobs)) {
            self.partial.entry(each.fan_out.first).or_insert(false);
        }
        while self.partial.len() > MAX_REMEMBERED {
            self.partial.pop_first();
        }
        ready.into_values().collect()
    }

    /// The group of each job, and whether each group is ready. A queue whose write is here cannot send another, so a
    /// fan-out draws that write into its group even if it lacks the fan-out.
    fn groups(&self, now: Instant) -> (Vec<usize>, Vec<bool>) {
        let numbered = self.jobs.iter().enumerate();
        let job_of: BTreeMap<_, _> = numbered
            .clone()
            .map(|(index, job)| (job.write.queue.id, index))
            .collect();
        let mut group_of = Vec::from_iter(0..self.jobs.len());
        let mut followed = BTreeSet::new();
        let (mut incomplete, mut racing) = (Vec::new(), Vec::new());
        for (index, job) in numbered.clone() {
            for fan_out in job.fan_outs() {
                match self.partial.get(&fan_out.first) {
                    Some(true) => {}
                    Some(false) => racing.push(index),
                    None if followed.insert(fan_out.first) => {
                        for queue in fan_out.queues.iter() {
                            match job_of.get(queue) {
                                Some(other) => merge(&mut group_of, index, *other),
                                None => incomplete.push(index),
                            }
                        }
                    }
                    None => {}
                }
            }
        }
        let mut is_ready = vec![true; self.jobs.len()];
        let overdue = numbered.filter(|(_, job)| job.submitted_at + PATIENCE <= now);
        incomplete
            .into_iter()
            .for_each(|index| is_ready[group_of[index]] = false);
        overdue.for_each(|(index, _)| is_ready[group_of[index]] = true);
        racing
            .into_iter()
            .for_each(|index| is_ready[group_of[index]] = false);
        (group_of, is_ready)
    }
}

fn merge(group_of: &mut [usize], one: usize, other: usize) {
    let (kept, dissolved) = (group_of[one], group_of[other]);
    if kept != dissolved {
        group_of
            .iter_mut()
            .filter(|group| **group == dissolved)
            .for_each(|group| *group = kept);
    }
}
