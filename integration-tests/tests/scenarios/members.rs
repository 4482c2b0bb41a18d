//! Changing a cluster while it serves.

use std::time::Duration;

use postern_integration_tests::faults::World;
use postern_integration_tests::{
    Client, Cluster, Consumer, Finished, Node, Publisher, Seen, Target, each, run, wait_until,
};
use serde_json::{Value, json};

fn operate(node: &Node, arguments: &str) -> Finished {
    run(
        node.command(&["cluster", "--json"])
            .args(arguments.split(' ')),
        b"",
    )
}

#[track_caller]
fn members_after(node: &Node, arguments: &str) -> Value {
    serde_json::from_str(&operate(node, arguments).output()).unwrap()
}

#[test]
fn a_node_joins_takes_its_share_and_outlives_the_founders() {
    let mut cluster = Cluster::start(2);
    let mut client = cluster[1].client();
    (0..6).for_each(|number| client.declare(&format!("q{number}")));
    let publisher = Publisher::start(client, &[Target::Queue("q0")]);
    let new = cluster.add_node();
    run(&mut cluster[new].command(&["serve"]), b"").fails_with("postern cluster join 3");
    assert_eq!(
        each(&members_after(&cluster[2], "join 3"), "state"),
        json!(["up", "up", "invited"])
    );
    cluster[new].start();
    assert_eq!(
        each(&members_after(&cluster[2], "rebalance"), "queues"),
        json!([2, 2, 2])
    );
    assert_ne!(cluster.owner_of("q0"), 1);
    publisher.wait_for_progress();
    let (confirmed, _) = publisher.stop();

    // A founder that has lost its log learns of the new member, though its `peers` does not list it.
    members_after(&cluster[2], "drain 1");
    members_after(&cluster[2], "drain 2");
    assert_eq!(cluster.leader(), new);
    cluster[1].kill();
    cluster[1].wipe();
    cluster[1].start();

    operate(&cluster[new], "remove 3").fails_with("ask another");
    for (founder, left) in [(2, json!([1, 3])), (1, json!([3]))] {
        assert_eq!(
            each(
                &members_after(&cluster[new], &format!("remove {founder}")),
                "id"
            ),
            left
        );
        assert_eq!(cluster[founder].process().wait().code(), Some(0));
    }
    run(&mut cluster[1].command(&["serve"]), b"").fails_with("not a member");
    let seen = Seen::draining(&mut cluster[new].client(), "q0");
    seen.assert_complete(confirmed);
    assert_eq!(seen.repeats, 0);
    operate(&cluster[new], "drain 3").fails_with("no other node");
    operate(&cluster[new], "drain 9").fails_with("no node 9");
}

#[test]
fn a_dead_node_is_replaced_and_the_leader_can_be_removed() {
    let mut cluster = Cluster::start(3);
    cluster[3].client().declare("q");
    cluster[3].client().publish("q", "kept");
    cluster[3].kill();
    operate(&cluster[1], "remove 2").fails_with("no majority");
    members_after(&cluster[1], "remove 3");
    members_after(&cluster[1], "join 4");
    let new = cluster.add_node();
    cluster[new].start();
    let leader = cluster.leader();
    let asked = if leader == new { 1 } else { new };
    assert_eq!(
        each(
            &members_after(&cluster[asked], &format!("remove {leader}")),
            "state"
        ),
        json!(["up", "up"])
    );
    assert_eq!(cluster[leader].process().wait().code(), Some(0));
    assert_eq!(cluster[asked].client().drain("q"), ["kept"]);
}

#[test]
fn removing_one_of_two_nodes_causes_no_election() {
    let mut cluster = Cluster::start(2);
    let leader = cluster.leader();
    let ([removed], term) = (
        cluster.others(leader),
        cluster[leader].metrics().get("postern_raft_term"),
    );
    members_after(&cluster[leader], &format!("remove {removed}"));
    assert_eq!(cluster[removed].process().wait().code(), Some(0));
    assert_eq!(cluster[leader].metrics().get("postern_raft_term"), term);
    assert!(!cluster[leader].process().log().contains("steps down"));
}

#[test]
fn a_node_that_is_removed_while_it_knows_no_leader_exits() {
    let mut world = World::start();
    let (cluster, leader) = (&world.cluster, world.cluster.leader());
    let [removed, other] = cluster.others(leader);
    for peer in [leader, other] {
        world.hold_between(removed, peer);
        world.hold_between(peer, removed);
    }
    let term = |id: usize| cluster[id].metrics().get("postern_raft_term");
    wait_until("it stands in vain", || term(removed) > term(leader));
    members_after(&cluster[leader], &format!("remove {removed}"));
    let removed_at = term(removed);
    wait_until("Raft has had time to drop it", || {
        term(removed) > removed_at + 3
    });
    world.heal_partitions();
    assert_eq!(world.cluster[removed].process().wait().code(), Some(0));
}

#[test]
fn changes_that_a_leader_applied_but_never_answered_are_answered_as_done() {
    let world = World::start();
    let (cluster, leader) = (&world.cluster, world.cluster.leader());
    let asked = &cluster[cluster.others::<2>(leader)[0]];
    let [api, creator, deleter] = [(); 3].map(|()| asked.api());
    api.put("vhosts/old", json!({})).expect(201);
    // The leader answers only once a change is in the database.
    world.hold_database_of(leader);
    std::thread::scope(|scope| {
        scope.spawn(move || creator.put("vhosts/new", json!({})).expect(201));
        scope.spawn(move || deleter.delete("vhosts/old").expect(204));
        wait_until("both are applied", || {
            each(&api.get("vhosts").expect(200), "name") == json!(["/", "new"])
        });
        api.delete(&format!("cluster/members/{leader}")).expect(204);
    });
    api.delete("vhosts/old").expect(404);
}

#[test]
fn a_drained_node_gives_up_its_queues_its_clients_and_the_lead() {
    let cluster = Cluster::start(3);
    let drained = cluster.leader();
    let (mut resident, [other, _]) = (cluster[drained].client(), cluster.others(drained));
    resident.declare("q");
    resident.publish("q", "unseen");
    assert_eq!(
        members_after(&cluster[other], &format!("drain {drained}"))[drained - 1]["queues"],
        0
    );
    assert_ne!(cluster.leader(), drained);
    assert_eq!(cluster[drained].probe("readyz"), Some(503));
    for mut client in [resident, Client::open(cluster[drained].address())] {
        assert!(
            client.event("ERROR")["message"]
                .as_str()
                .unwrap()
                .contains("drained")
        );
    }
    members_after(&cluster[other], &format!("drain {drained} --undo"));
    let mut client = cluster[drained].client();
    client.consume("q", 1);
    let delivery = client.delivery();
    assert_eq!(
        (&delivery["body"], &delivery["redelivered"]),
        (&json!("unseen"), &json!(false))
    );
}

#[test]
fn a_rolling_restart_fails_no_publish_on_the_other_nodes() {
    let mut cluster = Cluster::start(3);
    for id in [cluster.leader(), 1, 2, 3] {
        let (queue, [first, second]) = (
            &*format!("q{}", rand::random::<u32>()).leak(),
            cluster.others(id),
        );
        cluster[id].client().declare(queue);
        let consumer = Consumer::start(cluster[second].client(), queue);
        let publisher = Publisher::start(cluster[first].client(), &[Target::Queue(queue)]);
        publisher.wait_for_progress();
        cluster[id].stop();
        cluster[id].start();
        publisher.wait_for_progress();
        let (confirmed, longest_wait) = publisher.stop();
        println!("confirms stopped for {longest_wait:?}");
        assert!(longest_wait < Duration::from_secs(5));
        consumer.wait_for_all(confirmed);
    }
}

#[test]
fn a_leader_that_alone_lacks_the_database_gives_up_its_queues_and_the_lead() {
    let mut world = World::start();
    let (cluster, cut_off) = (&world.cluster, world.cluster.leader());
    let [other, _] = cluster.others(cut_off);
    cluster[cut_off].client().declare("q");
    let publisher = Publisher::start(cluster[other].client(), &[Target::Queue("q")]);
    publisher.wait_for_progress();
    world.hold_database_of(cut_off);
    wait_until("it is not ready", || {
        cluster[cut_off].probe("readyz") == Some(503)
    });
    assert_ne!(cluster.owner_of("q"), cut_off);
    publisher.wait_for_progress();
    cluster[other]
        .client()
        .declare("needs a leader with the database");
    world.heal_partitions();
    world.wait_until_whole();
    let node = &world.cluster[cut_off];
    wait_until("it is fit again", || {
        members_after(node, "status")[cut_off - 1]["lacks_database"] == false
    });
    let (confirmed, _) = publisher.stop();
    Seen::draining(&mut node.client(), "q").assert_complete(confirmed);
}

#[test]
fn an_outage_for_all_moves_no_queue() {
    let mut cluster = Cluster::start(3);
    (1..=3).for_each(|id| cluster[id].client().declare(&format!("q{id}")));
    cluster.postgres.crash();
    let since = std::time::Instant::now();
    wait_until(
        "a node that was alone in this would have lost its queues",
        || since.elapsed() > Duration::from_secs(5),
    );
    cluster.postgres.resume();
    cluster.nodes.iter_mut().for_each(Node::wait_until_ready);
    assert_eq!(
        each(&members_after(&cluster[1], "status"), "queues"),
        json!([1, 1, 1])
    );
}

#[test]
fn a_leader_that_cannot_be_called_steps_down_and_is_not_elected_again() {
    let world = World::start();
    let (cluster, unreachable) = (&world.cluster, world.cluster.leader());
    let [other, _] = cluster.others(unreachable);
    cluster[unreachable].client().declare("q");
    let publisher = Publisher::start(cluster[other].client(), &[Target::Queue("q")]);
    world.hold_calls_to(unreachable);
    wait_until("it is not ready", || {
        cluster[unreachable].probe("readyz") == Some(503)
    });
    assert_ne!(cluster.leader(), unreachable);
    publisher.wait_for_progress();
    let term = |id: usize| cluster[id].metrics().get("postern_raft_term");
    wait_until("it stands in vain", || term(unreachable) > term(other) + 3);
    publisher.wait_for_progress();
}

#[test]
fn a_new_node_at_a_dead_members_address_counts_once() {
    let mut cluster = Cluster::start(3);
    cluster[3].kill();
    members_after(&cluster[1], "join 4");
    let (new, address) = (cluster.add_node(), cluster[3].settings["peer_addr"].clone());
    let peers = cluster[1].settings["peers"].replace(",3=", ",4=");
    cluster[new].set("peer_addr", &address);
    cluster[new].set("peers", &peers);
    cluster[new].start();
    cluster[2].kill();
    wait_until("two of four are no majority", || {
        [1, new]
            .iter()
            .all(|id| cluster[*id].probe("readyz") == Some(503))
    });
    wait_until("the log says why", || {
        cluster[1]
            .process()
            .log()
            .contains("node 4 answers at its address")
    });
}
