//! A real RabbitMQ, by way of `amqp/rabbitmq.py`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// RabbitMQ runs until this is dropped.
pub struct RabbitMqLauncher(Child);

impl RabbitMqLauncher {
    /// Also returns the values that the launcher gives these variables.
    pub fn start<const N: usize>(options: &[&str], variables: [&str; N]) -> (Self, [String; N]) {
        let script = format!("printenv {}; cat", variables.join(" "));
        let mut child = Command::new("python3")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/amqp/rabbitmq.py"))
            .args(options)
            .args(["--", "sh", "-ec", &script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let values = variables.map(|_| lines.next().expect("RabbitMQ did not start").unwrap());
        (Self(child), values)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for RabbitMqLauncher {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}
