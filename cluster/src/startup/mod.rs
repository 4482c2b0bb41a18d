//! How a node becomes a member: by founding a cluster, by joining one, or from its own log. This is the one place
//! that knows every part, and hands each what it uses.

mod discovery;
mod founding;

use std::sync::Arc;

use postern_catalog::{CatalogCopy, Command, Identity};
use postern_seams::Thread;
use tokio::sync::{mpsc, watch};
use tokio::task::{LocalSet, spawn_local};

use self::discovery::{Member, discover};
use self::founding::finish_founding;
use crate::cluster::{Cluster, Parts};
use crate::config::Config;
use crate::copy::{COPIED_KEY, Copier, check_copy, judge_status};
use crate::election::Election;
use crate::error::ClusterError;
use crate::leader::{Commits, LeadTransfer, Leases, Liveness, Membership};
use crate::lease::NodeLease;
use crate::peer::{IncomingLink, Listener, Peers};
use crate::presence::Presence;
use crate::progress::Progress;
use crate::proposals::Proposals;
use crate::raft::{Disk, Group};
use crate::requests::Requests;
use crate::responder::Responder;
use crate::run::Run;
use crate::waiting::{run_on, wait_for_database};

const MEMBER_KEY: &str = "member";

impl Cluster {
    /// Returns once this node is a voter, holds a lease, and is up in the catalog. Call it within a `LocalSet`.
    pub async fn start(
        config: Config,
        copy: Arc<impl CatalogCopy>,
        links: mpsc::Sender<IncomingLink>,
    ) -> Result<Self, ClusterError> {
        let disk = open_disk(&config)?;
        let copied = disk.get(COPIED_KEY).map_err(ClusterError::storage)?;
        let copied = copied.unwrap_or(0);
        let stored: Option<Member> = disk.get(MEMBER_KEY).map_err(ClusterError::storage)?;
        let peers = Arc::new(Peers::new(
            config.node,
            config.peers.clone(),
            config.secret.clone(),
            config.release.clone(),
            config.transport.clone(),
        ));
        if let Some(member) = stored {
            if member.node != config.node {
                return Err(ClusterError::OtherNode {
                    stored: member.node,
                    configured: config.node,
                });
            }
            let check = |status| check_copy(&config.log_path(), member.identity, copied, status);
            wait_for_database(&*copy, async |copy| judge_status(copy, check).await).await??;
            peers.set_identity(member.identity);
        }

        let thread = config.thread.clone().map_or_else(start_thread, Ok);
        let thread = thread.map_err(ClusterError::thread)?;
        let listener = Listener::new(peers.clone(), config.secret.clone(), links);
        if !config.peers.is_empty() {
            listen(&config, &thread, listener.clone()).await?;
        }
        let member = match stored {
            Some(member) => member,
            None => {
                let member = discover(&thread, &peers, &*copy, &config.random).await?;
                let saved = disk.set(MEMBER_KEY, &member).await;
                saved.map_err(ClusterError::storage)?;
                peers.set_identity(member.identity);
                member
            }
        };

        let identity = member.identity;
        let group = Group::start(
            config.snapshot_interval,
            config.random.clone(),
            disk.clone(),
            peers.clone(),
        );
        let group = run_on(&thread, group).await??;
        check_voters(&config, &group).await?;
        if member.is_founder {
            let address = config.own_address();
            finish_founding(&group, &peers, &*copy, address, identity.generation).await?;
        }

        let database = copy.clone();
        let has_database = move || !database.is_away();
        let (parts, presence) = start_parts(
            &config,
            identity,
            thread,
            group,
            peers,
            &listener,
            has_database,
        );
        let copier = Copier {
            copy,
            identity,
            release: config.release.clone(),
            group: parts.group.clone(),
            progress: parts.progress.clone(),
            disk,
            log_path: config.log_path(),
        };
        let failure = parts.failure.clone();
        spawn_local(async move { failure.send_replace(Some(copier.run(copied).await)) });
        let cluster = Self(Arc::new(parts));
        tokio::select! {
            joined = run_on(&cluster.0.thread, presence.join()) => joined?.map(|()| cluster.clone()),
            failure = cluster.failure() => Err(failure),
        }
    }
}

/// Builds the parts, lets the listener pass requests to them, and starts their tasks.
fn start_parts(
    config: &Config,
    identity: Identity,
    thread: Thread,
    group: Group,
    peers: Arc<Peers>,
    listener: &Listener,
    has_database: impl Fn() -> bool + Send + 'static,
) -> (Parts, Presence) {
    let run = Arc::new(Run::new(config.node, config.run_id));
    let lease = Arc::new(NodeLease::expired());
    let progress = Arc::<Progress>::default();
    let failure = watch::Sender::default();
    let leases = Leases::new(group.clone());
    let membership = Membership::new(group.clone(), peers.clone());
    let transfer = LeadTransfer {
        group: group.clone(),
        peers: peers.clone(),
        leases: leases.clone(),
    };
    let liveness = Liveness {
        group: group.clone(),
        peers: peers.clone(),
        own_lease: lease.clone(),
        leases: leases.clone(),
        transfer: transfer.clone(),
    };
    let election = Election {
        group: group.clone(),
        peers: peers.clone(),
        random: config.random.clone(),
    };
    let responder = Arc::new(Responder {
        election: election.clone(),
        run: run.clone(),
        group: group.clone(),
        peers: peers.clone(),
        progress: progress.clone(),
        leases: leases.clone(),
        membership: membership.clone(),
        commits: Commits {
            group: group.clone(),
            peers: peers.clone(),
            progress: progress.clone(),
            leases: leases.clone(),
            membership: membership.clone(),
        },
    });
    let requests = Requests {
        group: group.clone(),
        peers: peers.clone(),
        responder: responder.clone(),
    };
    let replica = group.replica.clone();
    let proposals = Proposals::new(config, &thread, &requests, &replica, &lease, &progress);
    let presence = Presence {
        run: run.clone(),
        address: config.own_address(),
        requests,
        replica,
        lease: lease.clone(),
        progress: progress.clone(),
        failure: failure.clone(),
    };
    let node_up = Command::NodeUp {
        node: config.node,
        run_id: config.run_id,
        native_address: config.native_address.clone(),
        http_address: Some(config.http_address.clone()),
        spares_others_exclusive_queues: true,
        release: Some(config.release.reported()),
    };

    listener.answer_with(Box::new(move |from, request| {
        let responder = responder.clone();
        Box::pin(async move { responder.answer(from, request).await })
    }));
    thread.spawn(presence.clone().keep_lease(has_database));
    thread.spawn(group.clone().follow_members(peers.clone()));

    thread.spawn(election.replace_dead_leaders());
    thread.spawn(membership.watch(run.clone(), leases, transfer.clone()));
    thread.spawn(presence.clone().keep_up(proposals.clone(), node_up));
    thread.spawn(liveness.watch());
    let parts = Parts {
        identity,
        thread,
        run,
        group,
        peers,
        lease,
        progress,
        proposals,
        transfer,
        failure,
    };
    (parts, presence)
}

fn open_disk(config: &Config) -> Result<Disk, ClusterError> {
    if let Some(storage) = &config.storage {
        return Ok(Disk(storage.clone()));
    }
    let path = config.log_path();
    Disk::open(&path).map_err(|error| match error.is_already_open() {
        true => ClusterError::DataDirInUse(config.data_dir.clone()),
        false => ClusterError::storage(format_args!("{}: {error}", path.display())),
    })
}

fn start_thread() -> std::io::Result<Thread> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("raft-disk")
        .build()?;
    let (thread, starter) = Thread::new();
    std::thread::Builder::new()
        .name("raft".into())
        .spawn(move || LocalSet::new().block_on(&runtime, starter))?;
    Ok(thread)
}

async fn listen(
    config: &Config,
    thread: &Thread,
    listener: Arc<Listener>,
) -> Result<(), ClusterError> {
    let address = config.peer_addr;
    let transport = config.transport.clone();
    let bound = run_on(thread, async move { transport.listen(address).await }).await?;
    let incoming = bound.map_err(|error| ClusterError::Listen {
        address,
        cause: error.to_string(),
    })?;
    thread.spawn(listener.run(incoming));
    Ok(())
}

/// A node without `peers` does not listen, so it can only be the one voter.
async fn check_voters(config: &Config, group: &Group) -> Result<(), ClusterError> {
    let members = group.membership().await.unwrap_or_default();
    match members.voter_ids().find(|id| *id != config.node) {
        Some(other) if config.peers.is_empty() => Err(ClusterError::UnlistedMember(other)),
        _ => Ok(()),
    }
}
