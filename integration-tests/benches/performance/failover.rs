//! How long confirms stop when a queue's owner is killed.

use postern_integration_tests::{Cluster, Publisher, Target};

use crate::{bench, quantile};

const BACKLOGS: [(&str, u64); 2] = [("short", 1000), ("long", 5_000_000)];
const KILLS: usize = 9;
const MEDIAN_SECONDS: f64 = 3.0;
const WORST_SECONDS: f64 = 5.0;

pub fn owners_death() -> bool {
    let mut cluster = Cluster::start(3);
    BACKLOGS.iter().for_each(|(queue, count)| {
        _ = bench(&cluster[1], &format!("--fill {queue} --messages {count}"))
    });
    let kills: Vec<_> = (0..KILLS)
        .map(|_| BACKLOGS.map(|(queue, _)| kill_the_owner(&mut cluster, queue)))
        .collect();
    let judge = |index: usize| {
        let pauses: Vec<_> = kills.iter().map(|pair| pair[index].0).collect();
        let (worst, leaders) = (
            pauses.iter().copied().fold(0.0, f64::max),
            kills.iter().filter(|pair| pair[index].1).count(),
        );
        let (median, backlog) = (quantile(pauses, 0.5), BACKLOGS[index].1);
        println!(
            "{backlog} queued, {KILLS} kills, {leaders} of the leader: median {median:.2} s, worst {worst:.2} s"
        );
        median < MEDIAN_SECONDS && worst < WORST_SECONDS
    };
    [0, 1].map(judge) == [true; 2]
}

/// Returns the longest time between two confirms, and whether the owner was the leader.
fn kill_the_owner(cluster: &mut Cluster, queue: &'static str) -> (f64, bool) {
    let owner = cluster.owner_of(queue);
    let ([other, _], was_leader) = (cluster.others(owner), cluster.leader() == owner);
    let publisher = Publisher::start(cluster[other].client(), &[Target::Queue(queue)]);
    publisher.wait_for_progress();
    cluster[owner].kill();
    publisher.wait_for_progress();
    let (_, pause) = publisher.stop();
    cluster[owner].start();
    (pause.as_secs_f64(), was_leader)
}
