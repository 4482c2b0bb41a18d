//! The two sides of the comparison.

use postern_integration_tests::{Cluster, Postgres, RabbitMqLauncher, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::usage::Usage;

pub const DATABASE_SETTINGS: &str = include_str!("../../../deploy/postgresql.conf");

pub trait Broker {
    /// Its nodes' AMQP addresses.
    fn addresses(&self) -> Vec<String>;

    fn usage(&mut self) -> Usage;

    /// Does now what it would otherwise do during the other side's turn.
    fn tidy(&self) {}

    /// What its database has logged so far: bytes, and transactions.
    fn logged(&self) -> [f64; 2] {
        [f64::NAN; 2]
    }
}

pub struct Postern {
    pub cluster: Cluster,
    standby: Option<Postgres>,
}

impl Postern {
    /// Several nodes get a synchronous standby.
    pub fn start(nodes: usize) -> Self {
        let mut cluster = Cluster::new(nodes);
        cluster.postgres.restart_with(DATABASE_SETTINGS);
        let standby = (nodes > 1).then(|| {
            let (primary, mut standby) = (&cluster.postgres, Postgres::empty());
            primary
                .sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
            standby.follow(primary);
            wait_until("the standby is synchronous", || {
                primary.has_synchronous_standby()
            });
            standby
        });
        let durable = "SELECT current_setting('fsync'), current_setting('synchronous_commit')";
        assert_eq!(cluster.postgres.sql(durable), "on|on");
        cluster.start_all();
        Self { cluster, standby }
    }
}

impl Broker for Postern {
    fn addresses(&self) -> Vec<String> {
        self.cluster
            .nodes
            .iter()
            .map(|node| node.amqp_address().to_owned())
            .collect()
    }

    fn usage(&mut self) -> Usage {
        let servers = [&self.cluster.postgres]
            .into_iter()
            .chain(&self.standby)
            .map(Postgres::pid);
        Usage(
            servers
                .chain(
                    self.cluster
                        .nodes
                        .iter_mut()
                        .map(|node| node.process().pid()),
                )
                .collect(),
        )
    }

    fn tidy(&self) {
        self.cluster.postgres.sql(
            "VACUUM postern.messages, postern.body_parts, postern.handoffs, postern.queue_states; CHECKPOINT",
        );
    }

    fn logged(&self) -> [f64; 2] {
        let positions = [
            "SELECT pg_current_wal_lsn() - '0/0'",
            "SELECT txid_current()",
        ];
        positions.map(|query| self.cluster.postgres.number(query) as f64)
    }
}

/// With its default settings and no plugins.
pub struct RabbitMq {
    launcher: RabbitMqLauncher,
    addresses: Vec<String>,
    processes: Vec<Pid>,
}

impl RabbitMq {
    pub fn start(nodes: usize) -> Self {
        let options = ["--bare", &format!("--nodes={nodes}")];
        let (launcher, [addresses, processes]) =
            RabbitMqLauncher::start(&options, ["AMQP_NODES", "RABBITMQ_PIDS"]);
        let process = |pid: &str| Pid::from_raw(pid.parse().unwrap()).unwrap();
        Self {
            launcher,
            addresses: addresses.split(',').map(String::from).collect(),
            processes: processes.split(',').map(process).collect(),
        }
    }

    /// Nodes are numbered from 0.
    pub fn signal(&self, node: usize, signal: Signal) {
        kill_process(self.processes[node], signal).unwrap();
    }
}

impl Broker for RabbitMq {
    fn addresses(&self) -> Vec<String> {
        self.addresses.clone()
    }

    fn usage(&mut self) -> Usage {
        Usage(vec![self.launcher.id()])
    }
}
