//! The faults of a round. They are drawn before it, so that a seed gives the same ones whatever the cluster does.

use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use self::Fault::*;
use super::workload::QUEUES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillLeader,
    KillOwner,
    KillTwo,
    KillAll,
    Pause,
    Wipe,
    Restart,
    Drain,
    /// The victim is removed, and joins again empty.
    Replace,
    Isolate,
    /// What the victim sends is held.
    Mute,
    Deaf,
    /// Only the connections that others open to the victim are held.
    Uncallable,
    CutFromDatabase,
    CutCommit,
    RestartDatabase,
    KillDatabase,
    FullDisk,
    NoConnections,
    EndIdleSessions,
    RestartPooler,
    /// In its variant, the standby is first cut off for a while.
    FailOver,
    /// The old primary stays up, made read-only by `ALTER SYSTEM` or, in its variant, by `ALTER DATABASE`.
    Switchover,
    /// The standby is cut off or, in its variant, stopped.
    StallStandby,
    /// The standby is cut off, the commits that wait for it are cancelled, and then it is promoted.
    CancelCommits,
}

impl Fault {
    pub const ALL: [Self; 25] = [
        KillLeader,
        KillOwner,
        KillTwo,
        KillAll,
        Pause,
        Wipe,
        Restart,
        Drain,
        Replace,
        Isolate,
        Mute,
        Deaf,
        Uncallable,
        CutFromDatabase,
        CutCommit,
        RestartDatabase,
        KillDatabase,
        FullDisk,
        NoConnections,
        EndIdleSessions,
        RestartPooler,
        FailOver,
        Switchover,
        StallStandby,
        CancelCommits,
    ];

    pub fn strikes_database(self) -> bool {
        matches!(
            self,
            RestartDatabase
                | KillDatabase
                | FullDisk
                | NoConnections
                | EndIdleSessions
                | RestartPooler
                | FailOver
                | Switchover
                | StallStandby
                | CancelCommits
        )
    }

    /// Clients must keep their connections through these.
    pub fn is_outage(self) -> bool {
        self.strikes_database() || self == CutCommit
    }

    /// An operator's command needs a working cluster, so these begin before another fault and end after it.
    pub fn is_by_operator(self) -> bool {
        matches!(self, Drain | Replace)
    }

    /// The promises assume that PostgreSQL keeps its commits, and that a majority keeps its logs.
    fn may_overlap(self, other: Self) -> bool {
        let both = [self, other];
        match both.map(Self::strikes_database) {
            [true, true] => false,
            [true, false] | [false, true] => true,
            [false, false] => {
                let needs_several_victims =
                    both.iter().any(|fault| matches!(fault, KillTwo | KillAll));
                let empties_two = both.iter().all(|fault| matches!(fault, Wipe | Replace));
                !needs_several_victims
                    && !empties_two
                    && !both.iter().all(|fault| fault.is_by_operator())
            }
        }
    }
}

/// A fault, with all that is left to chance about it.
#[derive(Clone, Copy, Debug)]
pub struct Planned {
    pub fault: Fault,
    /// From the start of its step.
    pub start: Duration,
    pub length: Duration,
    /// The victim is this queue's owner, or else the leader.
    pub queue: Option<&'static str>,
    pub is_variant: bool,
}

impl Planned {
    fn draw(fault: Fault, random: &mut StdRng) -> Self {
        let hits_leader = fault == KillLeader || (fault != KillOwner && random.random_bool(0.4));
        let queue = QUEUES.choose(random).copied().filter(|_| !hits_leader);
        let is_variant = random.random_bool(0.5);
        let stalls_standby =
            matches!(fault, StallStandby | CancelCommits) || (fault == FailOver && is_variant);
        let extra_seconds = match fault {
            // Longer than a lease, and now and then than it takes for a node's connections and queues to be ended.
            Pause | Isolate | Mute | Deaf | Uncallable | CutFromDatabase => {
                if random.random_ratio(1, 8) { 14 } else { 2 }
            }
            // Now and then longer than `database_timeout`.
            _ if stalls_standby && random.random_ratio(1, 3) => 12,
            _ if stalls_standby => 1,
            _ => 0,
        };
        let length = Duration::from_millis(random.random_range(200..4000) + 1000 * extra_seconds);
        Self {
            fault,
            start: Duration::ZERO,
            length,
            queue,
            is_variant,
        }
    }

    pub fn end(&self) -> Duration {
        self.start + self.length
    }
}

/// One fault, or two of which the second begins while the first lasts.
pub type Step = Vec<Planned>;

/// Each of `kinds` strikes once, and about half of the steps have two.
pub fn draw_round(kinds: &[Fault], random: &mut StdRng) -> Vec<Step> {
    let mut left = kinds.to_vec();
    left.shuffle(random);
    let mut steps = Vec::new();
    while let Some(fault) = left.pop() {
        let partner = left.iter().position(|other| fault.may_overlap(*other));
        steps.push(match partner.filter(|_| random.random_bool(0.5)) {
            Some(place) => draw_pair([fault, left.remove(place)], random),
            None => vec![Planned::draw(fault, random)],
        });
    }
    steps
}

fn draw_pair(mut faults: [Fault; 2], random: &mut StdRng) -> Step {
    faults.sort_by_key(|fault| !fault.is_by_operator());
    let [mut first, mut second] = faults.map(|fault| Planned::draw(fault, random));
    second.start = first.length.mul_f64(random.random_range(0.0..0.9));
    if first.fault.is_by_operator() {
        first.length = second.end() + Duration::from_millis(1);
    }
    vec![first, second]
}
