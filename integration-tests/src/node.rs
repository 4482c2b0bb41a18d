//! One `postern serve`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::amqp::Amqp;
use crate::mqtt::{Device, Hello};
use crate::process::command_of;
use crate::{
    Client, Metrics, Process, Signal, Web, free_ports, http, postern_program, scratch_folder,
    wait_until,
};

pub struct Node {
    pub id: usize,
    /// By key; a change counts from the next start.
    pub settings: BTreeMap<String, String>,
    /// A change counts from the next start.
    pub program: PathBuf,
    process: Option<Process>,
    folder: TempDir,
}

impl Node {
    /// Not started yet.
    pub fn new(id: usize) -> Self {
        let mut node = Self {
            id,
            settings: BTreeMap::new(),
            program: postern_program(),
            process: None,
            folder: scratch_folder(),
        };
        // Each leaves room for the next nodes of a `postern dev`.
        for key in [
            "native_addr",
            "amqp_addr",
            "mqtt_addr",
            "stomp_addr",
            "http_addr",
            "management_addr",
            "metrics_addr",
            "peer_addr",
        ] {
            node.set(key, &format!("127.0.0.1:{}", free_ports(3)));
        }
        node.set("node_id", &id.to_string());
        node.set("data_dir", node.data_dir().to_str().unwrap());
        node
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.settings.insert(key.to_owned(), value.to_owned());
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn address(&self) -> &str {
        &self.settings["native_addr"]
    }

    pub fn amqp_address(&self) -> &str {
        &self.settings["amqp_addr"]
    }

    pub fn mqtt_address(&self) -> &str {
        &self.settings["mqtt_addr"]
    }

    pub fn management_url(&self) -> String {
        format!("http://{}", self.settings["management_addr"])
    }

    /// `postern` with this node's settings, and pointed at it.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = command_of(&self.program, arguments);
        command.envs(
            self.settings
                .iter()
                .map(|(key, value)| (format!("POSTERN_{}", key.to_uppercase()), value)),
        );
        command
            .env("POSTERN_ADDRESS", self.address())
            .env("POSTERN_MANAGEMENT_URL", self.management_url());
        command
    }

    pub fn spawn(&mut self) {
        self.spawn_with(&mut self.command(&["serve"]));
    }

    pub fn spawn_with(&mut self, command: &mut Command) {
        // Only the node can stop its private database.
        let last_signal = if self.settings.contains_key("database_url") {
            Signal::KILL
        } else {
            Signal::TERM
        };
        self.process = Some(Process::spawn(
            command,
            &self.folder.path().join(format!("node-{}.log", self.id)),
            last_signal,
        ));
    }

    #[track_caller]
    pub fn start(&mut self) {
        self.spawn();
        self.wait_until_ready();
    }

    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        wait_until("the node is ready", || {
            assert_eq!(self.process().exit_status(), None, "the node ended");
            self.probe("readyz") == Some(200)
        });
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the node was never started")
    }

    pub fn kill(&mut self) {
        self.process().signal(Signal::KILL);
        self.process().wait();
    }

    /// SIGTERM, which must end in status 0.
    #[track_caller]
    pub fn stop(&mut self) {
        self.process().signal(Signal::TERM);
        assert_eq!(self.process().wait().code(), Some(0));
    }

    pub fn wipe(&self) {
        std::fs::remove_dir_all(self.data_dir()).unwrap();
    }

    /// The status of `/healthz` or `/readyz`.
    pub fn probe(&self, name: &str) -> Option<u16> {
        http(
            "GET",
            &format!("http://{}/{name}", self.settings["metrics_addr"]),
            &[],
            "",
        )
        .map(|response| response.status)
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let response = http(
            "GET",
            &format!("http://{}/metrics", self.settings["metrics_addr"]),
            &[],
            "",
        )
        .unwrap();
        assert_eq!(response.status, 200);
        Metrics(response.body)
    }

    /// The management API, as guest. Paths follow `/api/`.
    pub fn api(&self) -> Web {
        Web::at(format!("{}/api", self.management_url())).as_user("guest", "guest")
    }

    /// HTTP messaging, with no login.
    pub fn web(&self) -> Web {
        Web::at(format!("http://{}", self.settings["http_addr"]))
    }

    /// Logged in as guest.
    #[track_caller]
    pub fn client(&self) -> Client {
        Client::log_in(self.address(), "/", "guest", "guest").unwrap()
    }

    #[track_caller]
    pub fn mqtt(&self, hello: Hello<'_>) -> Device {
        Device::connect(self.mqtt_address(), hello)
    }

    #[track_caller]
    pub fn amqp(&self) -> Amqp {
        Amqp::connect(self.amqp_address())
    }
}
