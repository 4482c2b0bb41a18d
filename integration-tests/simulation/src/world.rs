//! The machines, the network and the database of one run, and what an operator does with them.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{Command, Node, NodeState};
use postern_cluster::ProposeError;
use tokio::time::{sleep, timeout};

use crate::chance::Chance;
use crate::database::Database;
use crate::machine::Machine;
use crate::network::Network;

/// How long anything may take once all faults are mended.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct World {
    pub chance: Chance,
    pub network: Arc<Network>,
    pub database: Arc<Database>,
    pub machines: Vec<Rc<Machine>>,
    /// The operator has asked for the next level. Even a refused request may have a twin on its way, so no node goes back.
    pub has_asked_for_level: Cell<bool>,
}

pub async fn holds_in_time(mut holds: impl FnMut() -> bool) -> bool {
    let waiting = async {
        while !holds() {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(PATIENCE, waiting).await.is_ok()
}

impl World {
    pub fn new(chance: &Chance, size: u64) -> Rc<Self> {
        let network = Network::new(chance);
        let database = Database::new(chance);
        let machine = |id| Machine::new(id, size, chance, &network, &database);
        let machines = (1..=size).map(machine).collect();
        Rc::new(Self {
            chance: chance.clone(),
            network,
            database,
            machines,
            has_asked_for_level: Cell::new(false),
        })
    }

    pub fn any_machine(&self) -> &Rc<Machine> {
        &self.machines[self.chance.among(0..self.machines.len() as u64) as usize]
    }

    pub fn leader(&self) -> Option<&Rc<Machine>> {
        let leads = |machine: &&Rc<Machine>| machine.cluster().is_some_and(|it| it.is_leader());
        self.machines.iter().find(leads)
    }

    /// Starts the nodes that have exited. One that was removed comes back empty, once it has been invited.
    pub async fn keep_running(self: Rc<Self>, machine: Rc<Machine>) {
        loop {
            if machine.was_turned_away.get() && machine.holds.get() == 0 {
                machine.disk.wipe();
                self.operate(Command::InviteNode(machine.id)).await;
            }
            machine.start_if_wanted();
            sleep(self.chance.millis(1..300)).await;
        }
    }

    /// Asks one node after another, until one answers. Returns whether it was not refused.
    pub async fn operate(&self, command: Command) -> bool {
        loop {
            let machine = self.any_machine();
            if let Some(cluster) = machine
                .cluster()
                .filter(|it| it.holds_lease() && !machine.is_paused())
            {
                match cluster.propose(command.clone()).await {
                    Err(ProposeError::Unavailable) => {}
                    answer => return answer.is_ok(),
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Whether every node serves, and knows every other to be a voter that is fit for queues.
    pub fn is_whole(&self) -> bool {
        let is_fit =
            |node: &&Node| node.state == NodeState::Up && !node.is_drained && !node.lacks_database;
        self.machines.iter().all(|machine| {
            machine.cluster().is_some_and(|cluster| {
                let voters = cluster
                    .raft_members()
                    .into_values()
                    .filter(|it| it.is_voter)
                    .count();
                let fit = cluster.catalog().nodes().values().filter(is_fit).count();
                cluster.holds_lease() && [voters, fit] == [self.machines.len(); 2]
            })
        })
    }

    /// For a failure's report.
    pub fn describe(&self) -> String {
        let describe = |machine: &Rc<Machine>| match machine.cluster() {
            None => format!("node {} has not started", machine.id),
            Some(cluster) => {
                let status = cluster.raft_status();
                let catalog = cluster.catalog();
                let nodes = catalog
                    .nodes()
                    .iter()
                    .map(|(id, it)| (id, it.state, it.is_drained, it.lacks_database));
                let voters = cluster
                    .raft_members()
                    .into_iter()
                    .map(|(id, it)| (id, it.is_voter));
                format!(
                    "node {} is a {} in term {}, lease: {}, nodes: {:?}, voters: {:?}",
                    machine.id,
                    status.role.name(),
                    status.term,
                    cluster.holds_lease(),
                    Vec::from_iter(nodes),
                    Vec::from_iter(voters),
                )
            }
        };
        Vec::from_iter(self.machines.iter().map(describe)).join("\n")
    }
}
