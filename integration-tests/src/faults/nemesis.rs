//! Brings the faults of a step about, lets them last, and mends them.

use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::plan::Fault::*;
use super::plan::Planned;
use super::replication::ReadOnlyBy;
use super::world::{NODES, ROLE, World};
use crate::{PgBouncer, Proxy, Signal, run, wait_until};

/// How often a fault that consists of many small blows deals one.
const BLOW_INTERVAL: Duration = Duration::from_millis(250);

/// A planned fault that has found its victim.
pub struct Strike {
    plan: Planned,
    victim: usize,
    is_leader: bool,
    is_paired: bool,
}

/// Two faults get two victims. The cluster must be whole.
pub fn aim(step: &[Planned], world: &World) -> Vec<Strike> {
    let leader = world.cluster.leader();
    let wanted = |plan: &Planned| {
        plan.queue
            .map_or(leader, |queue| world.cluster.owner_of(queue))
    };
    let mut victims: Vec<_> = step.iter().map(wanted).collect();
    let strikes_two_nodes =
        step.len() == 2 && !step.iter().any(|plan| plan.fault.strikes_database());
    if strikes_two_nodes && victims[0] == victims[1] {
        let yielding = if step[1].fault == KillLeader { 0 } else { 1 };
        victims[yielding] = victims[yielding] % NODES.len() + 1;
    }
    let is_paired = step.len() > 1;
    let strike = |(&plan, victim)| Strike {
        plan,
        victim,
        is_leader: victim == leader,
        is_paired,
    };
    step.iter().zip(victims).map(strike).collect()
}

/// The nodes that may be out of touch with an owner while they live. With a second fault on a node, the owner
/// itself may be the one that is cut off, and stay the owner.
pub fn severed(strikes: &[Strike]) -> Vec<usize> {
    let severs = |strike: &&Strike| {
        matches!(
            strike.plan.fault,
            Pause | Isolate | Mute | Deaf | Uncallable
        )
    };
    let on_nodes = strikes
        .iter()
        .filter(|strike| !strike.plan.fault.is_outage());
    match strikes.iter().find(severs) {
        None => Vec::new(),
        Some(strike) if on_nodes.count() == 1 => vec![strike.victim],
        Some(_) => NODES.into(),
    }
}

/// Returns once all are mended, though a switchover's old primary is still up then.
pub fn carry_out(strikes: &[Strike], world: &mut World) {
    // The time that it takes to begin or mend one is not counted, so that they overlap on a slow machine too.
    let mut clock = Duration::ZERO;
    let mut active = Vec::new();
    for strike in strikes {
        keep_up(&active, world, strike.plan.start - clock);
        clock = strike.plan.start;
        strike.begin(world);
        active.push(strike);
    }
    active.sort_by_key(|strike| strike.plan.end());
    while let Some(next) = active.first() {
        keep_up(&active, world, next.plan.end() - clock);
        clock = next.plan.end();
        active.remove(0).mend(world);
    }
}

fn keep_up(active: &[&Strike], world: &World, length: Duration) {
    let end = Instant::now() + length;
    while Instant::now() < end {
        active.iter().for_each(|strike| strike.deal_blow(world));
        sleep(BLOW_INTERVAL.min(end.saturating_duration_since(Instant::now())));
    }
}

impl Strike {
    fn begin(&self, world: &mut World) {
        let victim = self.victim;
        let others: [usize; 2] = world.cluster.others(victim);
        world
            .condition
            .ended_nodes
            .fetch_add(self.ended_nodes(world).len(), SeqCst);
        match self.plan.fault {
            KillLeader | KillOwner | KillTwo | KillAll => {
                self.ended_nodes(world)
                    .into_iter()
                    .for_each(|id| world.cluster[id].kill());
            }
            Pause => {
                world.cluster[victim].process().signal(Signal::STOP);
                world.condition.is_paused[victim - 1].store(true, SeqCst);
            }
            Wipe => {
                world.cluster[victim].kill();
                world.cluster[victim].wipe();
            }
            Restart => world.cluster[victim].process().signal(Signal::TERM),
            Drain => self.operate(world, &format!("drain {victim}")),
            Replace => {
                self.operate(world, &format!("remove {victim}"));
                world.cluster[victim].process().wait();
                world.cluster[victim].wipe();
            }
            Isolate => others.into_iter().for_each(|other| {
                world.hold_between(victim, other);
                world.hold_between(other, victim);
            }),
            Mute => others
                .into_iter()
                .for_each(|other| world.hold_between(victim, other)),
            Deaf => others
                .into_iter()
                .for_each(|other| world.hold_between(other, victim)),
            Uncallable => world.hold_calls_to(victim),
            CutFromDatabase => world.hold_database_of(victim),
            CutCommit => world.database_paths[&victim]
                .iter()
                .for_each(Proxy::lose_replies),
            RestartDatabase => world.cluster.postgres.stop(),
            KillDatabase => world.cluster.postgres.crash(),
            FullDisk => world.cluster.postgres.refuse_writes(),
            NoConnections => {
                limit_connections(world, 2);
                signal_backends(world, "pg_terminate_backend", "true");
            }
            EndIdleSessions => {}
            RestartPooler => world.poolers.iter_mut().for_each(PgBouncer::kill),
            FailOver if self.plan.is_variant => world.cut_off_standby(),
            FailOver => world.cluster.postgres.crash(),
            Switchover if self.plan.is_variant => world.begin_switchover(ReadOnlyBy::AlterDatabase),
            Switchover => world.begin_switchover(ReadOnlyBy::AlterSystem),
            StallStandby if self.plan.is_variant => world.standby.stop(),
            StallStandby | CancelCommits => world.cut_off_standby(),
        }
    }

    fn deal_blow(&self, world: &World) {
        match self.plan.fault {
            EndIdleSessions => signal_backends(world, "pg_terminate_backend", "state = 'idle'"),
            CancelCommits => signal_backends(world, "pg_cancel_backend", "wait_event = 'SyncRep'"),
            _ => {}
        }
    }

    fn mend(&self, world: &mut World) {
        let victim = self.victim;
        match self.plan.fault {
            KillLeader | KillOwner | KillTwo | KillAll | Wipe => {
                self.ended_nodes(world)
                    .into_iter()
                    .for_each(|id| world.cluster[id].spawn());
            }
            Pause => {
                world.condition.is_paused[victim - 1].store(false, SeqCst);
                world.cluster[victim].process().signal(Signal::CONT);
            }
            Restart => {
                assert_eq!(
                    world.cluster[victim].process().wait().code(),
                    Some(0),
                    "after SIGTERM"
                );
                world.cluster[victim].spawn();
            }
            Drain => {
                self.operate(world, &format!("drain {victim} --undo"));
                self.operate(world, "rebalance");
            }
            Replace => {
                self.operate(world, &format!("join {victim}"));
                world.cluster[victim].spawn();
            }
            Isolate | Mute | Deaf | Uncallable | CutFromDatabase => world.heal_partitions(),
            CutCommit => world.database_paths[&victim].iter().for_each(Proxy::cut),
            RestartDatabase | KillDatabase | FullDisk => {
                world.cluster.postgres.crash();
                world.cluster.postgres.resume();
            }
            NoConnections => limit_connections(world, -1),
            EndIdleSessions | Switchover => {}
            RestartPooler => world.poolers.iter_mut().for_each(PgBouncer::resume),
            FailOver | CancelCommits => world.fail_over(),
            StallStandby if self.plan.is_variant => world.standby.resume(),
            StallStandby => world.reconnect_standby(),
        }
    }

    fn ended_nodes(&self, world: &World) -> Vec<usize> {
        match self.plan.fault {
            KillLeader | KillOwner | Wipe | Restart | Replace => vec![self.victim],
            KillTwo => vec![self.victim, world.cluster.others::<2>(self.victim)[0]],
            KillAll => NODES.into(),
            _ => Vec::new(),
        }
    }

    /// Asks a node other than the victim. Only another fault is a reason to have to ask twice.
    #[track_caller]
    fn operate(&self, world: &World, arguments: &str) {
        let mut askable = world.cluster.others::<2>(self.victim).into_iter().cycle();
        wait_until(&format!("`cluster {arguments}` succeeds"), || {
            let node = &world.cluster[askable.next().unwrap()];
            let finished = run(node.command(&["cluster"]).args(arguments.split(' ')), b"");
            assert!(
                finished.status.success() || self.is_paired,
                "{}",
                finished.stderr
            );
            finished.status.success()
        });
    }
}

impl fmt::Display for Strike {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Planned {
            fault,
            start,
            length,
            is_variant,
            ..
        } = self.plan;
        if !start.is_zero() {
            write!(out, "after {start:.1?} ")?;
        }
        write!(out, "{fault:?}")?;
        match (fault, is_variant) {
            (FailOver, true) => write!(out, " to a standby that is cut off")?,
            (Switchover, false) => write!(out, " by ALTER SYSTEM")?,
            (Switchover, true) => write!(out, " by ALTER DATABASE")?,
            (StallStandby, false) => write!(out, " (cut off)")?,
            (StallStandby, true) => write!(out, " (stopped)")?,
            _ if fault.strikes_database() => {}
            _ if self.is_leader => write!(out, " on node {}, the leader,", self.victim)?,
            _ => write!(out, " on node {}", self.victim)?,
        }
        write!(out, " for {length:.1?}")
    }
}

fn limit_connections(world: &World, limit: i32) {
    world
        .cluster
        .postgres
        .sql(&format!("ALTER ROLE {ROLE} CONNECTION LIMIT {limit}"));
}

/// Calls `function` on each of the broker's backends that meets `condition`.
fn signal_backends(world: &World, function: &str, condition: &str) {
    let query = format!(
        "SELECT {function}(pid) FROM pg_stat_activity WHERE usename = '{ROLE}' AND {condition}"
    );
    world.cluster.postgres.sql(&query);
}
