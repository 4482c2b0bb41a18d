//! Rolling upgrades to a build that poses as the next release, and back.

use std::path::PathBuf;
use std::time::Duration;

use lapin::options::BasicRejectOptions;
use postern_integration_tests::amqp::Wait;
use postern_integration_tests::faults::{self, Fault, World};
use postern_integration_tests::mqtt::{Hello, PUBACK, Publish};
use postern_integration_tests::next_release::{LEVEL, NEW_FEATURE, VERSION, with_new_fields};
use postern_integration_tests::{
    Cluster, Consumer, Finished, Node, Postgres, Publisher, Target, each, next_program,
    postern_program, run, wait_until,
};
use postern_queue::Positions;
use redb::{ReadableTable, TableDefinition};
use serde_json::json;

fn restart_with(node: &mut Node, program: PathBuf) {
    node.stop();
    node.program = program;
    node.start();
}

fn operate(node: &Node, arguments: &str) -> Finished {
    run(node.command(&["cluster"]).args(arguments.split(' ')), b"")
}

fn has(postgres: &Postgres, relation: &str) -> bool {
    postgres.sql(&format!(
        "SELECT to_regclass('postern.{relation}') IS NOT NULL"
    )) == "t"
}

/// The node owns a queue that clients of the two others use. They must notice nothing.
fn restart_under_load(cluster: &mut Cluster, id: usize, program: PathBuf) {
    let queue = &*format!("q{}", rand::random::<u32>()).leak();
    let [first, second] = cluster.others(id);
    cluster[id].client().declare(queue);
    let consumer = Consumer::start(cluster[second].client(), queue);
    let publisher = Publisher::start(cluster[first].client(), &[Target::Queue(queue)]);
    publisher.wait_for_progress();
    restart_with(&mut cluster[id], program);
    publisher.wait_for_progress();
    consumer.wait_for_all(publisher.stop().0);
}

#[test]
fn nodes_are_upgraded_one_by_one_and_can_go_back_until_the_level_rises() {
    let mut cluster = Cluster::start(3);
    let use_new_feature = |node: &Node| {
        let path = format!("global-parameters/{NEW_FEATURE}");
        node.api().put(&path, json!({ "value": 1 }))
    };
    restart_under_load(&mut cluster, 1, next_program());
    restart_under_load(&mut cluster, 2, next_program());
    assert!(has(&cluster.postgres, "new_index"));
    for node in &cluster.nodes {
        let versions = json!([VERSION, VERSION, env!("CARGO_PKG_VERSION")]);
        for list in ["cluster/members", "nodes"] {
            assert_eq!(each(&node.api().get(list).expect(200), "version"), versions);
        }
        node.api()
            .post("cluster/level/raise", "")
            .fails(409, "upgrade that node first");
    }
    let status = operate(&cluster[3], "status").stderr;
    assert!(
        status.contains("Nodes with version next: 1, 2."),
        "{status}"
    );
    assert!(
        status.contains("cannot be raised to 2 yet: node 3"),
        "{status}"
    );
    use_new_feature(&cluster[1]).fails(409, "raise-level");

    restart_under_load(&mut cluster, 3, next_program());
    restart_under_load(&mut cluster, 1, postern_program());
    operate(&cluster[2], "raise-level --yes").fails_with("node 1 runs a version");
    restart_under_load(&mut cluster, 1, next_program());
    cluster[3].stop();
    operate(&cluster[2], "raise-level --yes").fails_with("node 3 is not running");
    cluster[3].start();
    operate(&cluster[2], "raise-level").fails_with("add --yes");
    assert!(has(&cluster.postgres, "scaffolding"));

    operate(&cluster[2], "raise-level --yes").output();
    use_new_feature(&cluster[1]).expect(201);
    wait_until("the schema has contracted", || {
        !has(&cluster.postgres, "scaffolding")
    });
    cluster[1].stop();
    cluster[1].program = postern_program();
    for command in ["serve", "doctor"] {
        let refused = run(&mut cluster[1].command(&[command]), b"");
        let said = refused.stderr + &String::from_utf8_lossy(&refused.stdout);
        assert!(
            !refused.status.success() && said.contains("supports only up to level 1"),
            "{said}"
        );
    }

    // The level outlasts the Raft log.
    cluster[1].program = next_program();
    [2, 3].into_iter().for_each(|id| cluster[id].kill());
    cluster.nodes.iter().for_each(Node::wipe);
    cluster.start_all();
    assert_eq!(
        cluster[1].api().get("cluster/level").expect(200)["level"],
        LEVEL.0
    );
}

#[test]
fn an_old_node_goes_on_with_every_feature_after_a_new_one_has_added_columns_and_fields() {
    let mut cluster = Cluster::start(3);
    use_many_features(&cluster, 1, "before");
    restart_with(&mut cluster[2], next_program());
    for (id, name) in [(1, "old"), (2, "new")] {
        use_many_features(&cluster, id, name);
    }
    let log = String::from_utf8(cluster.postgres.log()).unwrap();
    let is_fault = |line: &&str| line.contains("ERROR") && !line.contains("lock timeout");
    assert_eq!(log.lines().find(is_fault), None);
}

/// Each kind of row is written and read.
fn use_many_features(cluster: &Cluster, id: usize, name: &str) {
    let (node, dead) = (&cluster[id], &format!("{name}-dead"));
    let (api, mut client) = (node.api(), node.client());
    client.declare(dead);
    client.declare_with(
        name,
        json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead }),
    );
    cluster.postgres.sql(&format!(
        "SELECT postern.publish('', '{name}', 'soon'::text, '{{\"h\": \"v\"}}', delay => '50 ms')"
    ));
    let mut consumer = node.amqp().consume(name, 1, json!({ "x-receipts": true }));
    consumer.take().reject(BasicRejectOptions::default()).wait();
    cluster.wait_for_queue(dead, "messages_ready", 1);
    for state in ["ready", "dead", "delayed"] {
        api.get(&format!("queues/%2F/{dead}/messages?state={state}"))
            .expect(200);
    }

    let filter = json!({ "header": { "name": "h", "value": "v" } });
    let order =
        json!({ "vhost": "/", "queue": dead, "to_queue": name, "reason": "r", "filter": filter });
    api.post("moves", order).expect(201);
    let headers = consumer.take().properties.headers().clone().unwrap();
    let receipt = headers.inner()["x-receipt"]
        .as_long_string()
        .unwrap()
        .to_string();
    assert_eq!(
        cluster
            .postgres
            .sql(&format!("SELECT postern.ack('{receipt}')")),
        "t"
    );
    cluster.wait_for_queue(name, "messages_unacked", 0);

    let mut device = node.mqtt(Hello {
        id: name,
        is_lasting: true,
        ..Hello::default()
    });
    device.ask(
        &Publish {
            is_retained: true,
            ..Publish::new(name, "kept", 1)
        }
        .packet(),
        PUBACK,
    );
    device.subscribe(name, 1);
    assert_eq!(device.take_acked().text(), "kept");
}

#[test]
fn a_mixed_cluster_breaks_no_promise_under_faults() {
    use Fault::*;
    let mut world = World::start();
    restart_with(&mut world.cluster[2], next_program());
    let kinds = [KillLeader, KillOwner, Pause, Wipe, Drain, FailOver];
    faults::run_on(world, 3, &kinds, Duration::ZERO);
}

#[test]
fn a_migration_waits_for_a_backup_while_clients_go_on_and_survives_its_nodes_death() {
    let mut cluster = Cluster::start(3);
    cluster[1].client().declare("q");
    let consumer = Consumer::start(cluster[2].client(), "q");
    let publisher = Publisher::start(cluster[1].client(), &[Target::Queue("q")]);
    let (mut backup, mut report) = (cluster.postgres.session(), cluster.postgres.session());
    backup.execute("BEGIN; LOCK postern.messages IN ACCESS SHARE MODE");
    report.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    // As under an old snapshot.
    cluster.postgres.sql(
        "CREATE TABLE postern.messages_kept (LIKE postern.messages) INHERITS (postern.messages)",
    );
    let file_of_messages = "SELECT pg_relation_filenode('postern.messages')";
    let file = cluster.postgres.sql(file_of_messages);

    cluster[3].stop();
    cluster[3].program = next_program();
    cluster[3].spawn();
    wait_until("it waits", || {
        cluster[3].process().log().contains("waits for a lock")
    });
    publisher.wait_for_progress();
    backup.execute("COMMIT");
    wait_until("it waits for the snapshot", || {
        cluster[3]
            .process()
            .log()
            .contains("migration=\"new_index\"")
    });
    publisher.wait_for_progress();
    assert!(!has(&cluster.postgres, "new_index"));
    cluster[3].kill();
    // What a build that is interrupted leaves.
    let interrupted = "SET lock_timeout = '200ms'; CREATE INDEX CONCURRENTLY new_index ON postern.messages (new_column)";
    assert!(
        cluster
            .postgres
            .try_sql(interrupted)
            .stderr
            .contains("lock timeout")
    );
    assert!(has(&cluster.postgres, "new_index"));
    report.execute("COMMIT");
    cluster[3].spawn();
    cluster[3].wait_until_ready();

    let indexed = "SELECT string_agg(indrelid::regclass || ' ' || indisvalid, ', ' ORDER BY indrelid) FROM pg_index
                   WHERE pg_get_indexdef(indexrelid) LIKE '%new_column%' AND indrelid::regclass::text !~ '[0-9]'";
    assert_eq!(
        cluster.postgres.sql(indexed),
        "messages true, messages_kept true"
    );
    assert_eq!(cluster.postgres.sql(file_of_messages), file);
    consumer.wait_for_all(publisher.stop().0);
}

#[test]
fn what_a_later_release_stored_with_more_fields_opens_after_going_back() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish_all("q", 0..3);
    let policy = json!({ "pattern": "q", "definition": { "max-length": 9 } });
    cluster[1].api().put("policies/%2F/p", policy).expect(201);
    let definitions = |node: &Node| node.api().get("definitions").expect(200);
    let before = definitions(&cluster[1]);
    cluster[1].stop();

    add_fields_to_rows(&cluster.postgres);
    add_fields_to_log(&cluster[1]);
    for has_log in [true, false] {
        cluster[1].start();
        assert_eq!(definitions(&cluster[1]), before, "with its log: {has_log}");
        cluster.wait_for_queue("q", "messages_ready", 3);
        cluster[1].stop();
        cluster[1].wipe();
    }
}

fn add_fields_to_rows(postgres: &Postgres) {
    let amend = |table: &str, column: &str, by_name: fn(&[u8]) -> Vec<u8>| {
        let rows = postgres.sql(&format!(
            "SELECT DISTINCT encode({column}, 'hex') FROM postern.{table}"
        ));
        assert!(!rows.is_empty());
        for old in rows.lines() {
            let new = hex::encode(with_new_fields(&by_name(&hex::decode(old).unwrap())));
            postgres.sql(&format!(
                "UPDATE postern.{table} SET {column} = '\\x{new}' WHERE {column} = '\\x{old}'"
            ));
        }
    };
    amend("catalog", "record", <[u8]>::to_vec);
    amend("queue_states", "positions", |by_position| {
        rmp_serde::to_vec_named(&rmp_serde::from_slice::<Positions>(by_position).unwrap()).unwrap()
    });
}

fn add_fields_to_log(node: &Node) {
    let database = redb::Database::open(node.data_dir().join("raft.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    let mut log = transaction
        .open_table(TableDefinition::<u64, &[u8]>::new("log"))
        .unwrap();
    let amend = |(index, entry): (redb::AccessGuard<u64>, redb::AccessGuard<&[u8]>)| {
        let (format, record) = entry.value().split_at(1);
        (index.value(), [format, &with_new_fields(record)].concat())
    };
    let entries = Vec::from_iter(log.iter().unwrap().map(Result::unwrap).map(amend));
    assert!(!entries.is_empty());
    for (index, entry) in entries {
        log.insert(index, entry.as_slice()).unwrap();
    }
    drop(log);
    transaction.commit().unwrap();
}

#[test]
fn a_new_database_starts_at_the_highest_level_and_a_restore_keeps_it() {
    let mut old = Cluster::start(1);
    old[1].client().declare("q");
    old[1].client().publish_all("q", 0..3);
    old[1].stop();
    let mut new = Cluster::new(1);
    new[1].program = next_program();
    new[1].start();
    let level = |node: &Node| node.api().get("cluster/level").expect(200)["level"].clone();
    assert_eq!(level(&new[1]), LEVEL.0);
    new[1].stop();

    let restore = ["restore", "--yes", "--from", &old.postgres.url()];
    run(&mut new[1].command(&restore), b"").output();
    new[1].wipe();
    new[1].start();
    assert_eq!(level(&new[1]), LEVEL.0);
    assert_eq!(new[1].client().drain("q"), [0, 1, 2]);
}

#[test]
fn a_backup_from_before_an_upgrade_restores_after_going_back_and_brings_its_level_to_a_new_database()
 {
    let [mut backup, mut live] = [(); 2].map(|()| Cluster::start(1));
    backup[1].client().declare("q");
    backup[1].client().publish_all("q", 0..3);
    backup[1].stop();
    restart_with(&mut live[1], next_program());
    live[1].stop();
    live[1].wipe();
    let mut empty = Cluster::new(1);

    for (target, program) in [(&mut live, postern_program()), (&mut empty, next_program())] {
        target[1].program = program;
        let restore = ["restore", "--yes", "--from", &backup.postgres.url()];
        run(&mut target[1].command(&restore), b"").output();
        target[1].program = postern_program();
        target[1].start();
        assert_eq!(target[1].client().drain("q"), [0, 1, 2]);
    }
}
