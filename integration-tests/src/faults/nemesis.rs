//! The faults. Each is brought about, lasts a while, and is mended.

use std::thread::sleep;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use self::Fault::*;
use super::workload::QUEUES;
use super::world::{NODES, ROLE, World};
use crate::{Node, Proxy, Signal, run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillLeader,
    KillOwner,
    KillTwo,
    KillAll,
    Pause,
    Wipe,
    Restart,
    Isolate,
    /// What the victim sends is held.
    Mute,
    Deaf,
    /// Only the connections that others open to the victim are held.
    Uncallable,
    CutFromDatabase,
    RestartDatabase,
    KillDatabase,
    FullDisk,
    NoConnections,
    CutCommit,
    FailOver,
    Drain,
    /// The victim is removed, and joins again empty.
    Replace,
}

pub const ALL: [Fault; 20] = [
    KillLeader,
    KillOwner,
    KillTwo,
    KillAll,
    Pause,
    Wipe,
    Restart,
    Isolate,
    Mute,
    Deaf,
    Uncallable,
    CutFromDatabase,
    RestartDatabase,
    KillDatabase,
    FullDisk,
    NoConnections,
    CutCommit,
    FailOver,
    Drain,
    Replace,
];

impl Fault {
    /// Clients must keep their connections through these.
    pub fn is_outage(self) -> bool {
        matches!(self, RestartDatabase | KillDatabase | FullDisk | NoConnections | CutCommit | FailOver)
    }

    /// Calls `begin` just before it strikes. Returns what it did, once it has been mended.
    pub fn strike(self, world: &mut World, random: &mut StdRng, begin: impl FnOnce()) -> String {
        // Both are drawn whatever the cluster's state, so that a seed always gives the same faults.
        let (queue, hits_leader) = (QUEUES.choose(random).unwrap(), random.random_bool(0.4));
        let mut length = Duration::from_millis(random.random_range(200..4000));
        let (cluster, is_leader) =
            (&mut world.cluster, self == KillLeader || (hits_leader && self != KillOwner));
        let victim = if is_leader { cluster.leader() } else { cluster.owner_of(queue) };
        let [second, third] = cluster.others(victim);
        if matches!(self, Pause | Isolate | Mute | Deaf | Uncallable | CutFromDatabase) {
            // Longer than a lease, and now and then than the time after which a node closes its connections.
            length += Duration::from_secs(if length.as_millis().is_multiple_of(8) { 12 } else { 2 });
        }
        begin();
        match self {
            KillLeader | KillOwner => kill(world, &[victim], length),
            KillTwo => kill(world, &[victim, second], length),
            KillAll => kill(world, &NODES, length),
            Pause => {
                cluster[victim].process().signal(Signal::STOP);
                sleep(length);
                cluster[victim].process().signal(Signal::CONT);
            }
            Wipe => {
                cluster[victim].kill();
                cluster[victim].wipe();
                sleep(length);
                cluster[victim].spawn();
            }
            Restart => {
                cluster[victim].stop();
                cluster[victim].spawn();
            }
            Isolate => partition(
                world,
                &[(victim, second), (victim, third), (second, victim), (third, victim)],
                length,
            ),
            Mute => partition(world, &[(victim, second), (victim, third)], length),
            Deaf => partition(world, &[(second, victim), (third, victim)], length),
            Uncallable => {
                world.hold_calls_to(victim);
                partition(world, &[], length);
            }
            CutFromDatabase => {
                world.hold_database_of(victim);
                partition(world, &[], length);
            }
            RestartDatabase | KillDatabase | FullDisk => {
                match self {
                    RestartDatabase => cluster.postgres.stop(),
                    KillDatabase => cluster.postgres.crash(),
                    _ => cluster.postgres.refuse_writes(),
                }
                sleep(length);
                cluster.postgres.crash();
                cluster.postgres.resume();
            }
            NoConnections => {
                let limit =
                    |count| cluster.postgres.sql(&format!("ALTER ROLE {ROLE} CONNECTION LIMIT {count}"));
                limit(2);
                cluster.postgres.sql(&format!(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{ROLE}'"
                ));
                sleep(length);
                limit(-1);
            }
            CutCommit => {
                world.database_paths[&victim].iter().for_each(Proxy::lose_replies);
                sleep(length / 4);
                world.database_paths[&victim].iter().for_each(Proxy::cut);
            }
            FailOver => world.fail_over(),
            Drain => {
                operate(&cluster[second], &format!("drain {victim}"));
                sleep(length / 4);
                operate(&cluster[second], &format!("drain {victim} --undo"));
                operate(&cluster[third], "rebalance");
            }
            Replace => {
                operate(&cluster[second], &format!("remove {victim}"));
                cluster[victim].process().wait();
                cluster[victim].wipe();
                operate(&cluster[third], &format!("join {victim}"));
                cluster[victim].spawn();
            }
        }
        format!(
            "{self:?} for {length:?}, with node {victim}{} picked",
            if is_leader { ", the leader," } else { "" }
        )
    }
}

#[track_caller]
fn operate(node: &Node, arguments: &str) {
    run(node.command(&["cluster"]).args(arguments.split(' ')), b"").output();
}

fn kill(world: &mut World, nodes: &[usize], length: Duration) {
    nodes.iter().for_each(|id| world.cluster[*id].kill());
    sleep(length);
    nodes.iter().for_each(|id| world.cluster[*id].spawn());
}

fn partition(world: &World, blocked: &[(usize, usize)], length: Duration) {
    blocked.iter().for_each(|(from, to)| world.hold_between(*from, *to));
    sleep(length);
    world.heal_partitions();
}
