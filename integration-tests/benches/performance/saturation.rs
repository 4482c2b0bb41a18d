//! Whether a cluster that is short of CPU mistakes a slow node for a dead one.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use postern_integration_tests::Cluster;

use crate::brokers::{Broker, Postern};
use crate::{Choice, bench, rate};

const LENGTH: Duration = Duration::from_secs(600);
const SPINNERS_PER_CORE: usize = 2;
const QUEUES: [&str; 3] = ["a", "b", "c"];

pub fn run(choice: &Choice) -> bool {
    choice.names("saturation");
    let mut postern = Postern::start(3);
    for (node, queue) in postern.cluster.nodes.iter().zip(QUEUES) {
        node.client().declare(queue);
    }
    let before = roles(&postern.cluster);
    let (started, is_over) = (Instant::now(), AtomicBool::new(false));
    let spinners = SPINNERS_PER_CORE * thread::available_parallelism().unwrap().get();
    thread::scope(|scope| {
        for _ in 0..spinners {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        for node in postern
            .cluster
            .nodes
            .iter()
            .cycle()
            .take_while(|_| started.elapsed() < LENGTH)
        {
            let report = bench(node, "--queues 4");
            println!(
                "{:.0} messages a second through node {}",
                rate(&report),
                node.id
            );
            postern.tidy();
        }
        is_over.store(true, Relaxed);
    });
    let after = roles(&postern.cluster);
    let logs = postern
        .cluster
        .nodes
        .iter_mut()
        .map(|node| node.process().log());
    let suspicions: usize = logs
        .map(|log| log.matches("leader::liveness").count())
        .sum();
    println!(
        "{spinners} spinning threads for {LENGTH:?}: {suspicions} nodes suspected; term and owners {before:?}, then {after:?}"
    );
    suspicions == 0 && before == after
}

/// Raft's term, and the queues' owners.
fn roles(cluster: &Cluster) -> (u64, [usize; 3]) {
    let term = cluster[cluster.leader()].metrics().get("postern_raft_term");
    (term, QUEUES.map(|queue| cluster.owner_of(queue)))
}
