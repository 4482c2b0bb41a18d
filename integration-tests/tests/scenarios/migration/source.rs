//! A broker to migrate from, which can be killed.

use postern_integration_tests::amqp::Amqp;
use postern_integration_tests::{Cluster, RabbitMqLauncher, Web, wait_until};
use rustix::process::{Pid, Signal, kill_process};

pub struct Source {
    pub api: Web,
    amqp_address: String,
    broker: Broker,
}

enum Broker {
    Postern(Box<Cluster>),
    RabbitMq(RabbitMqLauncher),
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
        let (launcher, [management, nodes]) =
            RabbitMqLauncher::start(&[], ["AMQP_MANAGEMENT", "AMQP_NODES"]);
        let api = Web::at(format!("{management}/api"))
            .as_user("guest", "guest")
            .with("Content-Type", "application/json");
        Self {
            api,
            amqp_address: nodes.split(',').next().unwrap().into(),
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
                let launcher = Pid::from_raw(launcher.id().cast_signed()).unwrap();
                kill_process(launcher, Signal::USR1).unwrap();
                wait_until("RabbitMQ is down", || {
                    self.api.try_call("GET", "overview", "").is_none()
                });
            }
        }
    }
}
