//! The child processes: started, watched, restarted and stopped.

use std::convert::Infallible;
use std::net::IpAddr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};

use futures_util::future::{join_all, try_join_all};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::{Instant, sleep, timeout};

use super::DevError;
use super::plan::{NodePlan, Plan};
use crate::server::settings::{Secret, Sources, VARIABLE_PREFIX, reachable, variable_name};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_millis(50);
/// Long enough to watch the other nodes take over.
const RESTART_DELAY: Duration = Duration::from_secs(5);

pub(super) struct Nodes<'plan>(Vec<Node<'plan>>);

struct Node<'plan> {
    plan: &'plan NodePlan,
    command: Command,
    child: Option<Child>,
    /// The node stops when this closes. It is kept apart because waiting for a child would close it.
    stdin: Option<ChildStdin>,
}

impl<'plan> Nodes<'plan> {
    pub fn new(program: &Path, plan: &'plan Plan, sources: &Sources, database_url: &str) -> Self {
        let cluster_secret = Secret::random();
        let nodes = plan.nodes.iter().map(|node| {
            let mut command = Command::new(program);
            command
                .args(["serve", "--supervised"])
                .stdin(Stdio::piped())
                .stdout(io::stderr())
                .process_group(0);
            // Unknown variables have been warned about once already.
            for (name, _) in env::vars_os() {
                if name.to_string_lossy().starts_with(VARIABLE_PREFIX) {
                    command.env_remove(name);
                }
            }
            command.envs(sources.variables());
            for (key, address) in node.settings.addresses() {
                command.env(variable_name(key), address.to_string());
            }
            command
                .env(variable_name("data_dir"), &node.settings.data_dir)
                .env(variable_name("node_id"), node.id.to_string())
                .env(variable_name("peers"), plan.peers())
                .env(variable_name("database_url"), database_url)
                .env(variable_name("cluster_secret"), cluster_secret.expose());
            // Otherwise clients would be sent to the host in `peers`.
            let host = &node.settings.advertised_host;
            if !host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
                command.env(variable_name("advertised_host"), host);
            }
            Node {
                plan: node,
                command,
                child: None,
                stdin: None,
            }
        });
        Self(nodes.collect())
    }

    /// Starts every node, and returns their pids once all are ready.
    pub async fn start(&mut self) -> Result<Vec<u32>, DevError> {
        let spawned = self.0.iter_mut().map(Node::spawn);
        let pids = spawned.collect::<Result<_, _>>()?;
        let deadline = Instant::now() + START_TIMEOUT;
        // Every round checks every node, since one that was ready may end while the others wait for it.
        loop {
            let ready = try_join_all(self.0.iter_mut().map(Node::is_ready)).await?;
            let Some((late, _)) = self.0.iter().zip(ready).find(|(_, ready)| !ready) else {
                return Ok(pids);
            };
            if Instant::now() >= deadline {
                return Err(DevError::NotReady {
                    node: late.plan.id,
                    waited: START_TIMEOUT,
                });
            }
            sleep(PROBE_INTERVAL).await;
        }
    }

    pub async fn keep_running(&mut self) -> Infallible {
        join_all(self.0.iter_mut().map(Node::keep_running)).await;
        std::future::pending().await
    }

    pub async fn stop(mut self) {
        join_all(self.0.iter_mut().map(Node::stop)).await;
    }
}

impl Node<'_> {
    fn spawn(&mut self) -> Result<u32, DevError> {
        let node = self.plan.id;
        let failed = |cause| DevError::Process { node, cause };
        let mut child = self.command.spawn().map_err(failed)?;
        self.stdin = child.stdin.take();
        Ok(self.child.insert(child).id().unwrap_or_default())
    }

    async fn is_ready(&mut self) -> Result<bool, DevError> {
        let node = self.plan.id;
        let address = reachable(self.plan.settings.metrics_addr);
        let url = format!("http://{address}/readyz");
        let probe = tokio::task::spawn_blocking(move || answers_ok(&url));
        let answered = probe.await.unwrap_or(false);
        match self.child.as_mut().map_or(Ok(None), Child::try_wait) {
            Ok(None) => Ok(answered),
            Ok(Some(status)) => Err(DevError::EndedEarly { node, status }),
            Err(cause) => Err(DevError::Process { node, cause }),
        }
    }

    async fn keep_running(&mut self) -> Infallible {
        let node = self.plan.id;
        loop {
            if let Some(child) = &mut self.child {
                match child.wait().await {
                    Ok(status) => {
                        tracing::error!(node, %status, "a node ended; it restarts in {RESTART_DELAY:?}")
                    }
                    Err(error) => tracing::error!(node, %error, "lost track of a node"),
                }
                self.child = None;
            }
            sleep(RESTART_DELAY).await;
            match self.spawn() {
                Ok(pid) => tracing::info!(node, pid, "restarted a node"),
                Err(error) => tracing::error!(%error, "trying again in {RESTART_DELAY:?}"),
            }
        }
    }

    async fn stop(&mut self) {
        let node = self.plan.id;
        let Some(child) = &mut self.child else { return };
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let Some(pid) = pid else { return };
        // A node that someone paused to watch a failover acts on SIGTERM only once it runs.
        let signal = |signal| kill_process(pid, signal);
        if let Err(error) = signal(Signal::TERM).and_then(|()| signal(Signal::CONT)) {
            tracing::warn!(node, %error, "cannot signal a node");
        }
        if timeout(STOP_TIMEOUT, child.wait()).await.is_err() {
            tracing::warn!(node, "a node did not stop in {STOP_TIMEOUT:?}; killing it");
            if let Err(error) = child.kill().await {
                tracing::error!(node, %error, "cannot kill a node");
            }
        }
    }
}

fn answers_ok(url: &str) -> bool {
    let request = ureq::get(url).config().proxy(None);
    let answer = request.timeout_global(Some(PROBE_TIMEOUT)).build().call();
    answer.is_ok_and(|response| response.status() == 200)
}
