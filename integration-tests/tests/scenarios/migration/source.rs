//! A broker to migrate from, which can be killed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use postern_integration_tests::amqp::Amqp;
use postern_integration_tests::{Cluster, Web, wait_until};
use rustix::process::{Pid, Signal, kill_process};

pub struct Source {
    pub api: Web,
    amqp_address: String,
    broker: Broker,
}

enum Broker {
    Postern(Box<Cluster>),
    /// Its launcher, which stops it when its input ends.
    RabbitMq(Child),
}

impl Source {
    pub fn postern() -> Self {
        let cluster = Cluster::start_with(1, &[("admin_password", "guest")]);
        Self {
            api: cluster[1].api(),
            amqp_address: cluster[1].amqp_address().into(),
            broker: Broker::Postern(cluster.into()),
        }
    }

    pub fn rabbitmq() -> Self {
        let mut launcher = Command::new("python3");
        launcher.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/amqp/rabbitmq.py"),
            "--",
            "sh",
            "-c",
            "echo $AMQP_MANAGEMENT,$AMQP_NODES; cat",
        ]);
        let mut launcher = launcher
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(launcher.stdout.take().unwrap())
            .lines()
            .next();
        let line = line.expect("RabbitMQ did not start").unwrap();
        let addresses = Vec::from_iter(line.split(','));
        let api = Web::at(format!("{}/api", addresses[0]))
            .as_user("guest", "guest")
            .with("Content-Type", "application/json");
        Self {
            api,
            amqp_address: addresses[1].into(),
            broker: Broker::RabbitMq(launcher),
        }
    }

    pub fn amqp(&self) -> Amqp {
        Amqp::connect(&self.amqp_address).confirming()
    }

    /// Kills it, and has it start again.
    pub fn crash(&mut self) {
        match &mut self.broker {
            Broker::Postern(cluster) => {
                cluster[1].kill();
                cluster[1].start();
            }
            Broker::RabbitMq(launcher) => {
                kill_process(Pid::from_child(launcher), Signal::USR1).unwrap();
                wait_until("RabbitMQ is down", || {
                    self.api.try_call("GET", "overview", "").is_none()
                });
            }
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if let Broker::RabbitMq(launcher) = &mut self.broker {
            _ = launcher.wait();
        }
    }
}
