//! How a node becomes a member: by founding a cluster, by joining one, or from its own log.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use openraft::BasicNode;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout};

use crate::catalog::Command;
use crate::cluster::{MAX_CONCURRENT_PROPOSALS, PROPOSAL_TIMEOUT, Shared};
use crate::copy::{COPIED_KEY, patiently};
use crate::enrolment::{Member, enrol};
use crate::lease::{LEASE, Lease};
use crate::peer::{Listener, Peers, Request, Response};
use crate::raft::{self, Disk};
use crate::replica::Replica;
use crate::{CatalogCopy, Cluster, ClusterError, Config, IncomingLink};

const MEMBER_KEY: &str = "member";
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const REMINDER_INTERVAL: Duration = Duration::from_secs(5);
/// Small enough that an append of many such entries fits in one heartbeat interval.
const RECORDS_PER_ENTRY: usize = 64;

impl Cluster {
    /// Returns once this node is a voter, holds a lease, and is up in the catalog.
    pub async fn start(
        config: Config,
        copy: Arc<impl CatalogCopy>,
        links: mpsc::Sender<IncomingLink>,
    ) -> Result<Self, ClusterError> {
        let disk = config.open_disk()?;
        let copied = disk
            .get(COPIED_KEY)
            .map_err(ClusterError::storage)?
            .unwrap_or(0);
        let stored: Option<Member> = disk.get(MEMBER_KEY).map_err(ClusterError::storage)?;
        let peers = Arc::new(Peers::new(
            config.node,
            config.peers.clone(),
            config.secret.clone(),
            config.tls.clone(),
        ));
        if let Some(member) = stored {
            if member.node != config.node {
                return Err(ClusterError::OtherNode {
                    stored: member.node,
                    configured: config.node,
                });
            }
            config.check_copy(
                member.identity,
                copied,
                patiently(&*copy, async |copy| copy.status().await).await?,
            )?;
            peers.identity.get_or_init(|| member.identity);
        }

        let runtime = start_thread().map_err(|error| ClusterError::Thread(error.to_string()))?;
        let listener = Arc::new(Listener {
            peers: peers.clone(),
            cluster: OnceLock::new(),
            links,
        });
        if !config.peers.is_empty() {
            let socket = on(&runtime, tokio::net::TcpListener::bind(config.peer_addr)).await?;
            let socket = socket.map_err(|error| ClusterError::Listen {
                address: config.peer_addr,
                cause: error.to_string(),
            })?;
            runtime.spawn(listener.clone().run(socket));
        }

        let member = match stored {
            Some(member) => member,
            None => {
                let member = enrol(&runtime, &peers, &*copy).await?;
                disk.set(MEMBER_KEY, &member)
                    .await
                    .map_err(ClusterError::storage)?;
                peers.identity.get_or_init(|| member.identity);
                member
            }
        };
        let replica = Arc::<Replica>::default();
        let raft = raft::start(
            config.node,
            config.snapshot_interval,
            disk.clone(),
            replica.clone(),
            peers.clone(),
        );
        let cluster = Self(Arc::new(Shared {
            raft: on(&runtime, raft).await??,
            identity: member.identity,
            lease: Lease::expired(),
            tenure: Default::default(),
            changing_members: Default::default(),
            proposals: Semaphore::new(MAX_CONCURRENT_PROPOSALS),
            copied: Default::default(),
            settled: Default::default(),
            leaving: Default::default(),
            failure: Default::default(),
            config,
            runtime,
            disk,
            replica,
            peers,
        }));
        cluster.check_members().await?;
        if member.is_founder {
            cluster.finish_founding(&*copy).await?;
        }
        listener.cluster.get_or_init(|| cluster.clone());
        cluster.spawn_duties(copy, copied);
        tokio::select! {
            joined = on(&cluster.0.runtime, cluster.clone().join()) => joined?.map(|()| cluster.clone()),
            failure = cluster.failure() => Err(failure),
        }
    }

    async fn check_members(&self) -> Result<(), ClusterError> {
        let members = self.members().await.unwrap_or_default();
        let unlisted = members
            .voter_ids()
            .find(|id| *id != self.node() && self.0.config.peers.is_empty());
        unlisted.map_or(Ok(()), |id| Err(ClusterError::UnlistedMember(id)))
    }

    /// Loads the database's copy into a group of one. No peer is admitted first, so a crash can resume here.
    async fn finish_founding(&self, copy: &impl CatalogCopy) -> Result<(), ClusterError> {
        let raft = &self.0.raft;
        if !raft.is_initialized().await.map_err(ClusterError::storage)? {
            let alone =
                BTreeMap::from([(self.node(), BasicNode::new(self.0.config.own_address()))]);
            raft.initialize(alone)
                .await
                .map_err(ClusterError::storage)?;
        }
        if self.members().await.unwrap_or_default().nodes().count() > 1 {
            return Ok(());
        }
        raft.wait(None)
            .current_leader(self.node(), "founding")
            .await
            .map_err(ClusterError::storage)?;
        let write = async |command| {
            raft.client_write(command)
                .await
                .map_err(ClusterError::storage)
        };
        // Once an entry of this run is applied, so is all that the log held before.
        write(Command::Restore(Vec::new())).await?;
        if self.catalog().is_open() {
            return Ok(());
        }
        for records in patiently(copy, async |copy| copy.records().await)
            .await?
            .chunks(RECORDS_PER_ENTRY)
        {
            write(Command::Restore(records.to_vec())).await?;
        }
        let founders = self.0.peers.others().chain([self.node()]).collect();
        write(Command::Open {
            generation: self.0.identity.generation,
            founders,
        })
        .await?;
        tracing::info!(
            generation = self.0.identity.generation,
            "founded a cluster from the database's copy"
        );
        Ok(())
    }

    fn spawn_duties(&self, copy: Arc<impl CatalogCopy>, copied: u64) {
        let database = copy.clone();
        self.0
            .runtime
            .spawn(self.clone().keep_lease(move || !database.is_away()));
        self.0.runtime.spawn(self.clone().learn_addresses());
        self.0.runtime.spawn(self.clone().watch_members());
        self.0.runtime.spawn(self.clone().keep_present());
        self.0.runtime.spawn(self.clone().watch_nodes());
        let cluster = self.clone();
        tokio::spawn(async move {
            cluster
                .0
                .failure
                .send_replace(Some(cluster.clone().keep_copy(copy, copied).await))
        });
    }

    async fn join(self) -> Result<(), ClusterError> {
        let mut reminder = Reminder::new();
        loop {
            match self.ask_for_admission().await {
                Response::Done => break,
                Response::NotAMember => return Err(ClusterError::NotAMember(self.node())),
                _ => {
                    reminder
                        .pause("waiting for a leader; a majority of the nodes must be running")
                        .await
                }
            }
        }
        self.0
            .replica
            .until(|applied| self.is_present(&applied.catalog))
            .await;
        self.leased().await;
        self.0.runtime.spawn(self.clone().watch_for_removal());
        Ok(())
    }

    async fn ask_for_admission(&self) -> Response {
        let admit = || Request::Admit {
            address: self.0.config.own_address(),
        };
        let everyone = self.0.peers.others().chain([self.node()]);
        leaders_answer(everyone.map(|node| self.ask(node, admit()))).await
    }

    /// No leader calls a removed node, so one that has lost track of the leader must ask everyone.
    async fn watch_for_removal(self) {
        loop {
            sleep(LEASE).await;
            if !self.holds_lease()
                && let Ok(Response::NotAMember) =
                    timeout(PROBE_TIMEOUT, self.ask_for_admission()).await
            {
                self.0
                    .failure
                    .send_replace(Some(ClusterError::NotAMember(self.node())));
            }
        }
    }
}

/// Asks everyone, since only the leader will answer and a new node does not know which that is.
pub async fn leaders_answer(
    calls: impl Iterator<Item = impl Future<Output = Response>>,
) -> Response {
    let calls: FuturesUnordered<_> = calls.collect();
    let mut answers =
        calls.filter(|response| std::future::ready(!matches!(response, Response::Declined)));
    timeout(PROPOSAL_TIMEOUT, answers.next())
        .await
        .ok()
        .flatten()
        .unwrap_or(Response::Declined)
}

impl Config {
    pub(crate) fn log_path(&self) -> PathBuf {
        self.data_dir.join("raft.redb")
    }

    fn own_address(&self) -> String {
        self.peers
            .get(&self.node)
            .cloned()
            .unwrap_or_else(|| self.peer_addr.to_string())
    }

    fn open_disk(&self) -> Result<Disk, ClusterError> {
        Disk::open(&self.log_path()).map_err(|error| match error.is_already_open() {
            true => ClusterError::DataDirInUse(self.data_dir.clone()),
            false => ClusterError::storage(format_args!("{}: {error}", self.log_path().display())),
        })
    }
}

fn start_thread() -> std::io::Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("raft-disk")
        .build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("raft".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

pub async fn on<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, ClusterError> {
    runtime
        .spawn(work)
        .await
        .map_err(|error| ClusterError::Thread(error.to_string()))
}

/// Paces a retry loop, and says now and then what it is waiting for.
pub struct Reminder(Instant);

impl Reminder {
    pub fn new() -> Self {
        Self(Instant::now() + PROBE_TIMEOUT)
    }

    pub async fn pause(&mut self, waiting_for: &str) {
        if Instant::now() >= self.0 {
            tracing::warn!("{waiting_for}");
            self.0 = Instant::now() + REMINDER_INTERVAL;
        }
        sleep(RETRY_INTERVAL).await;
    }
}
