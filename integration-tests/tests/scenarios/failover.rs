//! Owners that die, pause, stop and come back empty.

use std::time::Duration;

use postern_integration_tests::{Cluster, Consumer, Publisher, Seen, Signal, Target, wait_until};
use serde_json::json;

const PROMISED_RECOVERY: Duration = Duration::from_secs(5);

struct Traffic {
    publisher: Publisher,
    consumer: Consumer,
}

impl Traffic {
    /// Through a queue on `owner`, between clients on the other two nodes.
    fn start(cluster: &Cluster, owner: usize) -> Self {
        cluster[owner].client().declare("q");
        assert_eq!(cluster.owner_of("q"), owner);
        let [first, second] = cluster.others(owner);
        let consumer = Consumer::start(cluster[second].client(), "q");
        let publisher = Publisher::start(cluster[first].client(), &[Target::Queue("q")]);
        publisher.wait_for_progress();
        Self {
            publisher,
            consumer,
        }
    }

    #[track_caller]
    fn finish(self) {
        self.publisher.wait_for_progress();
        let (confirmed, longest_wait) = self.publisher.stop();
        assert!(
            longest_wait < PROMISED_RECOVERY,
            "confirms stopped for {longest_wait:?}"
        );
        println!("confirms stopped for {longest_wait:?}");
        assert_eq!(
            self.consumer.wait_for_all(confirmed),
            0,
            "some were repeated"
        );
    }
}

fn kill_the_owner(choose: impl Fn(&Cluster) -> usize) {
    let mut cluster = Cluster::start(3);
    let owner = choose(&cluster);
    let traffic = Traffic::start(&cluster, owner);
    cluster[owner].kill();
    traffic.finish();
    assert_ne!(cluster.owner_of("q"), owner);
    cluster[owner].start();
    cluster.wait_for_queue("q", "messages_ready", 0);
    wait_until("every row is gone", || {
        cluster.postgres.rows_in("messages") == 0
    });
}

fn pause_the_owner(choose: impl Fn(&Cluster) -> usize) {
    let mut cluster = Cluster::start(3);
    let owner = choose(&cluster);
    let traffic = Traffic::start(&cluster, owner);
    let mut resident = cluster[owner].client();
    cluster[owner].process().signal(Signal::STOP);
    traffic.publisher.wait_for_progress();
    cluster[owner].process().signal(Signal::CONT);
    cluster[owner].wait_until_ready();
    traffic.finish();
    assert_eq!(
        cluster[owner].metrics().of_queue("q", "published_total"),
        None
    );
    resident.declare("after");
    resident.publish("after", "the resumed node serves its old clients");
    wait_until("every row of q is gone", || {
        cluster.postgres.rows_in("messages") == 1
    });
}

fn follower(cluster: &Cluster) -> usize {
    cluster.others::<2>(cluster.leader())[0]
}

#[test]
fn the_owner_is_killed() {
    kill_the_owner(follower);
}

#[test]
fn the_owner_is_killed_while_it_leads() {
    kill_the_owner(Cluster::leader);
}

#[test]
fn the_owner_is_paused_past_its_lease() {
    pause_the_owner(follower);
}

#[test]
fn the_owner_is_paused_while_it_leads() {
    pause_the_owner(Cluster::leader);
}

#[test]
fn sigterm_hands_the_queue_over_and_repeats_no_publish() {
    let mut cluster = Cluster::start(3);
    let owner = cluster.leader();
    cluster[owner].client().declare("q");
    let [first, second] = cluster.others(owner);
    let (publisher, mut resident) = (
        Publisher::start(cluster[first].client(), &[Target::Queue("q")]),
        cluster[owner].client(),
    );
    publisher.wait_for_progress();
    cluster[owner].stop();
    assert!(
        cluster[owner]
            .process()
            .log()
            .contains("commits_finished=true queues_handed_over=true")
    );
    assert_eq!(resident.event("ERROR")["code"], "ERR_CONNECTION_CLOSED");
    publisher.wait_for_progress();
    let (confirmed, longest_wait) = publisher.stop();
    assert!(
        longest_wait < PROMISED_RECOVERY,
        "confirms stopped for {longest_wait:?}"
    );
    let seen = Seen::draining(&mut cluster[second].client(), "q");
    seen.assert_complete(confirmed);
    assert_eq!(seen.repeats, 0);
}

fn restart_all_under_load(between: impl Fn(&Cluster)) {
    let mut cluster = Cluster::start(3);
    let mut client = cluster[1].client();
    client.declare("q");
    client.declare_fanout("e", &["q"]);
    let publisher = Publisher::start(cluster[2].client(), &[Target::Exchange("e", 1)]);
    publisher.wait_for_progress();
    cluster.kill_all();
    let (confirmed, _) = publisher.stop();
    between(&cluster);
    cluster.start_all();
    let mut client = cluster[3].client();
    Seen::draining(&mut client, "q").assert_complete(confirmed);
    assert_eq!(
        client.ok("PUBLISH", json!({ "exchangeName": "e", "message": 0 }))["routedQueues"],
        1
    );
}

#[test]
fn all_nodes_are_killed_and_restarted() {
    restart_all_under_load(|_| {});
}

#[test]
fn empty_nodes_start_on_the_same_database() {
    restart_all_under_load(|cluster| cluster.nodes.iter().for_each(|node| node.wipe()));
}

#[test]
fn what_a_paused_nodes_consumer_held_goes_to_another() {
    let mut cluster = Cluster::start(3);
    let (mut survivor, mut victim) = (cluster[1].client(), cluster[3].client());
    survivor.declare("q");
    survivor.publish("q", "m");
    victim.consume("q", 1);
    victim.delivery();
    survivor.consume("q", 1);
    cluster[3].process().signal(Signal::STOP);
    let delivery = survivor.delivery();
    assert_eq!(
        json!([delivery["redelivered"], delivery["deliveryCount"]]),
        json!([true, 1])
    );
}
