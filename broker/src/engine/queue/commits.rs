//! Stores a queue's changes, and answers each operation once its commit has succeeded.
//!
//! A busy queue has two commits under way. The database works on both at once, and commits them in order.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use actix::SpawnHandle;
use postern_memory::Reservation;
use postern_queue::rules::Rules;
use postern_queue::{Answer, AttachmentId, Changes, Reply, Totals};
use postern_store::{Fence, Overlap, Progress, QueueWrite};

use super::host::{Event, Host, Timer};

const LONGEST_ACK_WAIT: Duration = Duration::from_millis(1);

type Answers = Vec<(AttachmentId, Answer)>;

/// Whether acks wait a moment to share the next publish's commit, which would otherwise wait for theirs.
#[derive(Clone, Copy)]
enum AckWait {
    Off,
    /// A publish has been held up, and no wait since then has been in vain.
    On,
    Waiting(SpawnHandle),
}

struct UnderWay {
    version: u64,
    overlap: Option<Overlap>,
    /// The news of two commits may come in either order.
    has_succeeded: bool,
    changes: Arc<Changes>,
    totals: Totals,
    answers: Answers,
    memory: Vec<Reservation>,
}

pub(super) struct Committer {
    fence: Fence,
    /// Owed once the next commit has succeeded.
    answers: Answers,
    /// For what has been read into the next commit.
    memory: Vec<Reservation>,
    /// Two at most, the older first.
    under_way: VecDeque<UnderWay>,
    ack_wait: AckWait,
}

impl Committer {
    pub fn new(fence: Fence) -> Self {
        Self {
            fence,
            answers: Vec::new(),
            memory: Vec::new(),
            under_way: VecDeque::new(),
            ack_wait: AckWait::Off,
        }
    }

    pub fn owe(&mut self, attachment: AttachmentId, answer: Answer) {
        self.answers.push((attachment, answer));
    }

    pub fn hold(&mut self, memory: Reservation) {
        self.memory.push(memory);
    }

    pub fn release_memory(&mut self) {
        self.memory.clear();
    }

    pub fn is_under_way(&self) -> bool {
        !self.under_way.is_empty()
    }

    pub fn may_overlap(&self, rules: &Rules) -> bool {
        let pays = |overlap: &Overlap| rules.carried_bytes() >= overlap.least_bytes;
        self.under_way.len() == 1 && self.under_way[0].overlap.as_ref().is_some_and(pays)
    }

    /// Only for when nothing is left to commit, and no commit is under way.
    pub fn answer_at_once(&mut self, rules: &mut Rules, host: &mut impl Host) {
        host.owned().stats.lock().totals += rules.take_totals();
        answer(take(&mut self.answers), host);
    }

    pub fn begin(&mut self, rules: &mut Rules, is_last: bool, host: &mut impl Host) {
        let commit = rules.begin_commit(is_last);
        let changes = Arc::new(commit.changes);
        let version = commit.state.version;
        let overlap = self
            .under_way
            .back_mut()
            .and_then(|last| last.overlap.take());
        self.under_way.push_back(UnderWay {
            version,
            overlap: None,
            has_succeeded: false,
            changes: changes.clone(),
            totals: commit.totals,
            answers: take(&mut self.answers),
            memory: take(&mut self.memory),
        });
        if let AckWait::Waiting(timer) = self.ack_wait {
            host.cancel_timer(timer);
            self.ack_wait = AckWait::On;
        }
        let write = QueueWrite {
            queue: host.owned().queue.clone(),
            fence: self.fence,
            state: commit.state,
            changes,
            after: overlap.map(|overlap| overlap.after),
        };
        let written = host.owned().resources.store.commits.commit(write);
        host.spawn(async move { Event::Committing(version, written.await) });
    }

    pub fn advance(
        &mut self,
        version: u64,
        progress: Progress,
        rules: &mut Rules,
        host: &mut impl Host,
    ) {
        let Some(commit) = self.under_way.iter_mut().find(|it| it.version == version) else {
            return;
        };
        match progress {
            Progress::Begun(overlap, rest) => {
                commit.overlap = Some(overlap);
                host.spawn(async move { Event::Committing(version, rest.await) });
            }
            Progress::Committed => commit.has_succeeded = true,
        }
        while let Some(commit) = self.under_way.pop_front_if(|it| it.has_succeeded) {
            self.finish(commit, rules, host);
        }
    }

    fn finish(&mut self, commit: UnderWay, rules: &mut Rules, host: &mut impl Host) {
        drop(commit.memory);
        if commit.changes.only_deletes() && !rules.has_only_deletes() {
            self.ack_wait = AckWait::On;
        }
        let owned = host.owned();
        let changes = Arc::unwrap_or_clone(commit.changes);
        if !changes.dead_letters.is_empty() {
            owned.resources.relay.note_dead_letters();
        }
        if !changes.forwards.is_empty() {
            let destinations = changes.forwards.iter().map(|forward| forward.to);
            owned.resources.relay.note_handoffs(destinations);
        }
        // One that has failed is back from a retry, and has been shown before.
        let arrivals = changes.inserts.iter().filter(|row| row.failures == 0);
        let arrivals = arrivals.map(|row| &row.message);
        owned.resources.taps.show(&owned.queue, arrivals);
        rules.committed(changes);
        rules.setup.batch_limit.grow();
        let mut stats = owned.stats.lock();
        stats.totals += commit.totals;
        stats.levels = rules.levels();
        drop(stats);
        if commit.totals.too_large > 0 {
            tracing::warn!(
                vhost = owned.queue.vhost,
                queue = owned.queue.name,
                count = commit.totals.too_large,
                "dead-lettered messages that are too large for every consumer's maximum frame size"
            );
        }
        answer(commit.answers, host);
    }

    pub fn lets_acks_wait(&mut self, rules: &Rules, host: &mut impl Host) -> bool {
        if matches!(self.ack_wait, AckWait::Off) || !rules.has_only_deletes() {
            return false;
        }
        // A consumer that awaits each answer must be able to catch up with the publisher.
        let levels = rules.levels();
        if levels.ready + levels.unacked > 1 {
            return false;
        }
        if matches!(self.ack_wait, AckWait::On) {
            self.ack_wait = AckWait::Waiting(host.set_timer(LONGEST_ACK_WAIT, Timer::AckWait));
        }
        true
    }

    pub fn are_acks_waiting(&self) -> bool {
        matches!(self.ack_wait, AckWait::Waiting(_))
    }

    pub fn end_ack_wait(&mut self) {
        self.ack_wait = AckWait::Off;
    }
}

fn answer(answers: Answers, host: &mut impl Host) {
    for (attachment, answer) in answers {
        host.reply(attachment, Reply::Done(answer));
    }
}
