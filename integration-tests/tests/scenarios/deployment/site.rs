//! The hosts of a deployment, on loopback.

use std::collections::BTreeMap;
use std::process::Command;

use postern_integration_tests::{Client, Process, Signal, Web, free_ports, scratch_folder};
use tempfile::TempDir;

use super::{PASSWORD, read};

pub const HAPROXY_HOST: &str = "127.0.0.1";

pub fn host_of(id: usize) -> String {
    format!("127.0.0.{}", id + 1)
}

/// As in a deployment, every host has the same ports, on an address of its own.
pub struct Site {
    ports: BTreeMap<u16, u16>,
    pub folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let usual = [5672, 5678, 7800, 8405, 9090, 15672, 15692, 25672];
        Self {
            ports: usual.map(|port| (port, free_ports(1))).into(),
            folder: scratch_folder(),
        }
    }

    pub fn address(&self, host: &str, usual_port: u16) -> String {
        format!("{host}:{}", self.ports[&usual_port])
    }

    pub fn web(&self, usual_port: u16) -> Web {
        Web::at(format!("http://{}", self.address(HAPROXY_HOST, usual_port)))
            .as_user("admin", PASSWORD)
    }

    pub fn client(&self) -> Client {
        Client::log_in(&self.address(HAPROXY_HOST, 5678), "/", "admin", PASSWORD).unwrap()
    }

    /// `text` as the machine `host` would have it here.
    pub fn adapt(&self, text: &str, host: &str) -> String {
        let text = text
            .replace("0.0.0.0", host)
            .replace("haproxy:", &format!("{HAPROXY_HOST}:"));
        let text = (1..=3).fold(text, |text, id| {
            text.replace(&format!("postern-{id}"), &host_of(id))
        });
        let runs = text
            .as_bytes()
            .chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
        runs.map(|run| str::from_utf8(run).unwrap())
            .map(|run| {
                run.parse()
                    .ok()
                    .and_then(|port| self.ports.get(&port))
                    .map_or(run.into(), u16::to_string)
            })
            .collect()
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn spawn(&self, program: &str, arguments: &[&str]) -> Process {
        let log = self.folder.path().join(program).with_extension("log");
        Process::spawn(
            Command::new(program)
                .args(arguments)
                .current_dir(&self.folder),
            &log,
            Signal::KILL,
        )
    }

    pub fn start_haproxy(&self) -> Process {
        let file = self.write(
            "haproxy.cfg",
            &self.adapt(&read("haproxy.cfg"), HAPROXY_HOST),
        );
        self.spawn("haproxy", &["-db", "-f", &file])
    }
}
