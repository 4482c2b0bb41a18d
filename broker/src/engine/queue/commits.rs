//! Stores a queue's changes, one commit at a time, and answers each operation once its commit has succeeded.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use actix::SpawnHandle;
use postern_memory::Reservation;
use postern_queue::rules::Rules;
use postern_queue::{Answer, AttachmentId, Changes, Reply, Totals};
use postern_store::{Fence, QueueWrite, StoreError};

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
    under_way: Option<UnderWay>,
    ack_wait: AckWait,
}

impl Committer {
    pub fn new(fence: Fence) -> Self {
        Self {
            fence,
            answers: Vec::new(),
            memory: Vec::new(),
            under_way: None,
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
        self.under_way.is_some()
    }

    /// Only for when nothing is left to commit, and no commit is under way.
    pub fn answer_at_once(&mut self, rules: &mut Rules, host: &mut impl Host) {
        host.owned().stats.lock().totals += rules.take_totals();
        answer(take(&mut self.answers), host);
    }

    pub fn begin(&mut self, rules: &mut Rules, is_last: bool, host: &mut impl Host) {
        let commit = rules.begin_commit(is_last);
        let changes = Arc::new(commit.changes);
        self.under_way = Some(UnderWay {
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
        };
        let written = host.owned().resources.store.commits.commit(write);
        host.spawn(async { Event::Committed(written.await) });
    }

    pub fn finish(
        &mut self,
        result: Result<(), StoreError>,
        rules: &mut Rules,
        host: &mut impl Host,
    ) -> Result<(), StoreError> {
        let Some(commit) = self.under_way.take() else {
            return result;
        };
        drop(commit.memory);
        result?;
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
                "dead-lettered messages that fit no consumer's frames"
            );
        }
        answer(commit.answers, host);
        Ok(())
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
