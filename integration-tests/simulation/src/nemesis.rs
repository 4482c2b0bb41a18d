//! The faults. Each strikes at its own time, lasts a while and is mended, whatever the others do.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use postern_catalog::Command;
use tokio::time::sleep;

use self::Fault::*;
use crate::chance::Chance;
use crate::machine::Machine;
use crate::network::Cut;
use crate::node::Input;
use crate::socket::Host;
use crate::upgrade::{go_back, next_to_upgrade, raise_level, upgrade};
use crate::world::World;

const MOST_FAULTS_IN_A_ROUND: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    Kill,
    KillAll,
    Terminate,
    Pause,
    SlowDisk,
    ClockJump,
    Wipe,
    /// The cluster is founded again, from the database.
    WipeAll,
    Drain,
    /// The victim is removed, and joins again empty.
    Replace,
    /// The next node that has the old release restarts with the new one.
    Upgrade,
    GoBack,
    RaiseLevel,
    Isolate,
    Mute,
    Deaf,
    Uncallable,
    /// What the victim sends to one other node is held.
    CutOneWay,
    Reject,
    ResetConnections,
    CutFromDatabase,
    /// The victim's statements are carried out, and their answers lost.
    CutCommits,
    LockTables,
    DatabaseClockJump,
    RestartDatabase,
    StallStandby,
    /// The standby is cut off, the commits that wait for it are cancelled, and then it is promoted.
    FailOver,
    Switchover,
}

impl Fault {
    pub const ALL: [Self; 28] = [
        Kill,
        KillAll,
        Terminate,
        Pause,
        SlowDisk,
        ClockJump,
        Wipe,
        WipeAll,
        Drain,
        Replace,
        Upgrade,
        GoBack,
        RaiseLevel,
        Isolate,
        Mute,
        Deaf,
        Uncallable,
        CutOneWay,
        Reject,
        ResetConnections,
        CutFromDatabase,
        CutCommits,
        LockTables,
        DatabaseClockJump,
        RestartDatabase,
        StallStandby,
        FailOver,
        Switchover,
    ];

    fn weight(self) -> usize {
        match self {
            Upgrade => 9,
            Kill | Pause => 6,
            KillAll | WipeAll => 1,
            _ => 3,
        }
    }

    /// Clients must keep their connections through these.
    fn is_outage(self) -> bool {
        self >= CutCommits
    }

    /// The promises assume that a majority keeps its logs.
    fn empties_a_node(self) -> bool {
        matches!(self, Wipe | WipeAll | Replace)
    }

    /// It may keep the victim from the others while it lives.
    fn severs(self) -> bool {
        matches!(
            self,
            Pause | SlowDisk | Isolate | Mute | Deaf | Uncallable | CutOneWay | Reject
        )
    }
}

/// What the checker must know of a round.
pub struct Round {
    pub faults: Vec<Fault>,
    pub is_outage: bool,
    pub severed: BTreeSet<Host>,
}

/// Returns once all of its faults are mended.
pub async fn play_round(world: &World) -> Round {
    let chance = &world.chance;
    let faults = draw(chance);
    let severed = RefCell::new(BTreeSet::new());
    let on_nodes = faults.iter().filter(|fault| !fault.is_outage()).count();
    let play = async |fault: Fault| {
        sleep(chance.millis(0..300 * faults.len() as u64)).await;
        let victim = world.leader().filter(|_| chance.one_in(3));
        let victim = victim.unwrap_or_else(|| world.any_machine());
        let length = match chance.among(0..40) {
            // Past the time after which a node's connections are closed, and past the database's deadline.
            0 => chance.millis(10_000..18_000),
            1..10 => chance.millis(0..300),
            _ => chance.millis(300..3000),
        };
        tracing::warn!(?fault, victim = victim.id, ?length, "a fault strikes");
        chance.note((fault, victim.id, length));
        if fault.severs() {
            // With another fault, or with a cut that leaves it its lease, the victim may stay an owner.
            let stays = on_nodes > 1 || matches!(fault, CutOneWay | Uncallable | SlowDisk);
            let all = world.machines.iter().map(|machine| machine.id);
            severed
                .borrow_mut()
                .extend(all.filter(|id| stays || *id == victim.id));
        }
        // A node that is removed while it runs is cut off at once, and may take seconds to learn of it.
        severed
            .borrow_mut()
            .extend((fault == Replace).then_some(victim.id));
        strike(fault, victim, length, world).await;
    };
    join_all(faults.iter().copied().map(play)).await;
    Round {
        is_outage: on_nodes == 0,
        severed: severed.take(),
        faults,
    }
}

/// A third of the rounds sever no node, so that nothing excuses a repeat to a consumer that stays connected.
fn draw(chance: &Chance) -> Vec<Fault> {
    let may_sever = !chance.one_in(3);
    let allowed = Fault::ALL
        .into_iter()
        .filter(|fault| may_sever || !fault.severs());
    let mut urn = Vec::from_iter(allowed.flat_map(|fault| vec![fault; fault.weight()]));
    let mut faults = Vec::new();
    for _ in 0..=chance.among(0..MOST_FAULTS_IN_A_ROUND) {
        let fault = chance.pick(&urn);
        urn.retain(|other| !(fault.empties_a_node() && other.empties_a_node()));
        faults.push(fault);
    }
    faults
}

async fn strike(fault: Fault, victim: &Machine, length: Duration, world: &World) {
    let World {
        chance,
        network,
        database,
        machines,
        ..
    } = world;
    let id = victim.id;
    let everyone = || machines.iter().map(|machine| &**machine);
    let cut_for = async |cuts: &[Cut]| {
        cuts.iter().for_each(|cut| network.cut(*cut));
        sleep(length).await;
        cuts.iter().for_each(|cut| network.mend(*cut));
    };
    let mute = Cut::OneWay {
        from: Some(id),
        to: None,
    };
    let deaf = Cut::OneWay {
        from: None,
        to: Some(id),
    };
    match fault {
        Kill => hold_down(victim, length, Machine::kill).await,
        KillAll => {
            _ = join_all(everyone().map(|each| hold_down(each, length, Machine::kill))).await
        }
        Terminate => hold_down(victim, length, |it| _ = it.send(Input::Terminate)).await,
        Wipe => hold_down(victim, length, wipe).await,
        WipeAll => {
            everyone().for_each(wipe);
            join_all(everyone().map(|each| hold_down(each, length, wipe))).await;
        }
        Pause => {
            let process = victim.process().unwrap_or_default();
            process.pause();
            sleep(length).await;
            process.resume();
        }
        SlowDisk => {
            victim.disk.slowed.fetch_add(1, Relaxed);
            sleep(length).await;
            victim.disk.slowed.fetch_sub(1, Relaxed);
        }
        ClockJump | DatabaseClockJump => {
            let clock = if fault == ClockJump {
                &victim.clock
            } else {
                &database.clock
            };
            let millis = chance.among(0..24_000) as i64 - 12_000;
            clock.jump(millis);
            sleep(length).await;
            clock.jump(-millis);
        }
        Drain => {
            world.operate(Command::SetDrained(id, true)).await;
            sleep(length).await;
            world.operate(Command::SetDrained(id, false)).await;
            world.operate(Command::Rebalance).await;
        }
        Replace => {
            victim.was_ever_removed.set(true);
            world.operate(Command::RemoveNode(id)).await;
            hold_down(victim, length, |_| {}).await;
        }
        Upgrade => hold_down(next_to_upgrade(world).unwrap_or(victim), length, upgrade).await,
        GoBack => hold_down(victim, length, |it| go_back(it, world)).await,
        RaiseLevel => raise_level(world).await,
        Isolate => cut_for(&[mute, deaf]).await,
        Mute => cut_for(&[mute]).await,
        Deaf => cut_for(&[deaf]).await,
        Uncallable => cut_for(&[Cut::Uncallable(id)]).await,
        CutOneWay => {
            let other =
                1 + (id + chance.among(0..machines.len() as u64 - 1)) % machines.len() as u64;
            cut_for(&[Cut::OneWay {
                from: Some(id),
                to: Some(other),
            }])
            .await
        }
        Reject => cut_for(&[Cut::Rejecting(id)]).await,
        ResetConnections => network.reset_peers_of(id),
        CutFromDatabase => database.cut_off(id, sleep(length)).await,
        CutCommits => database.lose_answers_to(id, sleep(length)).await,
        LockTables => database.lock_tables(sleep(length)).await,
        RestartDatabase => database.restart(sleep(length)).await,
        StallStandby => database.stall_standby(sleep(length)).await,
        FailOver => {
            let cancelling = async {
                sleep(length / 2).await;
                database.cancel_waits();
                sleep(length / 2).await;
                database.fail_over();
            };
            database.stall_standby(cancelling).await;
        }
        Switchover => database.switch_over(),
    }
}

fn wipe(machine: &Machine) {
    machine.kill();
    machine.disk.wipe();
}

async fn hold_down(machine: &Machine, length: Duration, blow: impl FnOnce(&Machine)) {
    machine.holds.update(|holds| holds + 1);
    blow(machine);
    sleep(length).await;
    machine.holds.update(|holds| holds - 1);
}
