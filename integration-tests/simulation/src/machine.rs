//! A node's machine, and the service manager that keeps the node running unless a fault holds it down.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use postern::embedded::{self, ServeError, Surroundings};
use postern::settings::Settings;
use postern_catalog::Release;
use postern_cluster::{Cluster, ClusterError};
use postern_integration_tests::next_release;
use postern_seams::{Random, Thread};
use tokio::sync::mpsc::UnboundedSender;

use crate::chance::Chance;
use crate::clock::WallClock;
use crate::database::{Database, Driver, start_writers};
use crate::disk::Disk;
use crate::network::{Interface, Network, address_of};
use crate::node::{self, Input};
use crate::process::Process;
use crate::socket::Host;

pub struct Machine {
    pub id: Host,
    pub disk: Arc<Disk>,
    pub clock: WallClock,
    /// How many faults keep its process from being started.
    pub holds: Cell<usize>,
    /// Whether its last process exited, or could not start, for not being a member.
    pub was_turned_away: Cell<bool>,
    /// Whether its next process is of the next release.
    pub is_upgraded: Cell<bool>,
    pub was_ever_upgraded: Cell<bool>,
    /// The level may then have risen while it was no member.
    pub was_ever_removed: Cell<bool>,
    settings: Settings,
    chance: Chance,
    network: Arc<Network>,
    database: Arc<Database>,
    process: RefCell<Option<Process>>,
    serving: RefCell<Option<(Cluster, UnboundedSender<Input>)>>,
}

impl Machine {
    pub fn new(
        id: Host,
        size: u64,
        chance: &Chance,
        network: &Arc<Network>,
        database: &Arc<Database>,
    ) -> Rc<Self> {
        let peers = Vec::from_iter((1..=size).map(|id| format!("{id}={}", address_of(id))));
        let keys = [
            ("node_id", id.to_string()),
            ("peers", peers.join(",")),
            ("peer_addr", address_of(id).to_string()),
            (
                "cluster_secret",
                "a secret that only a simulation uses".to_owned(),
            ),
            ("database_url", "postgres://model".to_owned()),
            (
                "raft_snapshot_interval",
                chance.pick(&[20, 100, 5000]).to_string(),
            ),
        ];
        Rc::new(Self {
            id,
            disk: Arc::new(Disk::new(chance)),
            clock: WallClock::new(chance),
            holds: Cell::new(0),
            was_turned_away: Cell::new(false),
            is_upgraded: Cell::new(false),
            was_ever_upgraded: Cell::new(false),
            was_ever_removed: Cell::new(false),
            settings: embedded::settings(&keys).expect("the settings are valid"),
            chance: chance.clone(),
            network: network.clone(),
            database: database.clone(),
            process: RefCell::default(),
            serving: RefCell::default(),
        })
    }

    pub fn process(&self) -> Option<Process> {
        self.process.borrow().clone()
    }

    pub fn is_paused(&self) -> bool {
        self.process().is_some_and(|process| process.is_paused())
    }

    /// `None` unless the node has started.
    pub fn cluster(&self) -> Option<Cluster> {
        Some(self.serving.borrow().as_ref()?.0.clone())
    }

    /// `None` if the node is not listening.
    pub fn send(&self, input: Input) -> Option<()> {
        self.serving.borrow().as_ref()?.1.send(input).ok()
    }

    pub fn start_if_wanted(self: &Rc<Self>) {
        if self.holds.get() > 0 || self.process().is_some() {
            return;
        }
        let process = Process::default();
        self.process.replace(Some(process.clone()));
        self.was_turned_away.set(false);
        process.run(self.id, self.clone().run(process.clone()));
    }

    pub fn kill(&self) {
        if let Some(process) = self.process.take() {
            process.end();
            self.network.close_all_of(self.id);
            self.serving.take();
        }
    }

    async fn run(self: Rc<Self>, process: Process) {
        let run_id = self.chance.among(1..1 << 63);
        let driver = Driver::start(&self.database, self.id, process, run_id, self.clock.now());
        start_writers(&driver);
        let outside = Surroundings {
            run_id,
            release: match self.is_upgraded.get() {
                true => next_release::RELEASE,
                false => Release::THIS,
            },
            clock: self.clock.seam(),
            random: Random::seeded(run_id),
            store: driver.store(),
            catalog_copy: Arc::new(driver),
            transport: Arc::new(Interface(self.network.clone(), self.id)),
            storage: Some(self.disk.clone()),
            thread: Some(Thread::current()),
        };
        let serving = |cluster, inputs| _ = self.serving.replace(Some((cluster, inputs)));
        match node::run(self.settings.clone(), outside, serving).await {
            Ok(()) => {}
            Err(ServeError::Cluster(ClusterError::NotAMember(_))) => self.was_turned_away.set(true),
            Err(ServeError::Cluster(ClusterError::Level(_))) if self.was_ever_removed.get() => {
                self.is_upgraded.set(true);
                self.was_ever_upgraded.set(true);
            }
            Err(error) => panic!("node {} cannot go on: {error}", self.id),
        }
        self.kill();
    }
}
