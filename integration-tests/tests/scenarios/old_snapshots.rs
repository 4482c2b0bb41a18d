//! The tables stay small while a snapshot keeps vacuum from cleaning them, and no snapshot loses a row by that.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use postern_integration_tests::{Cluster, Postgres, SqlSession, run, wait_until};
use serde_json::json;

const SEGMENTS: &str = "FROM pg_class JOIN pg_inherits ON inhrelid = oid";
/// Each queue's count less its rows, and each body's size less its bytes.
const DISCREPANCIES: &str = "SELECT
    (SELECT count(*) FROM postern.queue_summaries s
     WHERE messages <> (SELECT count(*) FROM postern.message_metadata WHERE queue = s.queue AND state = 'queued'))
    + (SELECT count(*) FROM postern.message_contents WHERE size IS DISTINCT FROM octet_length(body))";

fn snapshot(postgres: &Postgres) -> SqlSession {
    let mut session = postgres.session();
    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    session
}

/// Messages of a part and most of a page pass meanwhile, so both tables grow.
fn under_load<T>(cluster: &Cluster, work: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let must_stop = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !must_stop.load(Ordering::Relaxed) {
                let load = "bench --queue load --size 15000 --window 100 --duration 1s";
                run(
                    &mut cluster[1].command(&Vec::from_iter(load.split(' '))),
                    b"",
                )
                .output();
            }
        });
        let _stop = Stop(&must_stop);
        work()
    })
}

/// Returns once a segment of each has been truncated this many more times.
fn wait_for_truncations(postgres: &Postgres, count: usize) {
    let files = |table| {
        postgres.sql(&format!(
            "SELECT coalesce(max(relfilenode), 0) {SEGMENTS} WHERE inhparent = 'postern.{table}'::regclass AND relfilenode <> oid"
        ))
    };
    for _ in 0..count {
        for (table, before) in ["messages", "body_parts"].map(|table| (table, files(table))) {
            wait_until(&format!("a segment of {table} is truncated"), || {
                files(table) != before
            });
        }
    }
}

fn has_segment(postgres: &Postgres, table: &str) -> bool {
    postgres.number(&format!("SELECT last_value FROM postern.{table}_segment")) > 0
}

#[test]
fn passing_messages_leave_no_trace_and_those_that_stay_are_kept_whole() {
    let cluster = Cluster::start(1);
    let (postgres, mut client) = (&cluster.postgres, cluster[1].client());
    client.declare("stuck");
    client.publish("stuck", "before");
    let mut old = snapshot(postgres);
    let large = "x".repeat(50_000);
    under_load(&cluster, || {
        wait_until("new rows go to segments", || {
            has_segment(postgres, "messages") && has_segment(postgres, "body_parts")
        });
        client.publish_all("stuck", ["during", &large]);
        client
            .publish_with(
                "stuck",
                &*large,
                json!({ "headers": { "x-delay": 3_600_000 } }),
            )
            .unwrap();
        let home =
            "SELECT pg_relation_size('postern.messages') + pg_relation_size('postern.body_parts')";
        wait_for_truncations(postgres, 1);
        let home_bytes = postgres.number(home);
        wait_for_truncations(postgres, 2);
        assert_eq!(postgres.number(home), home_bytes);
    });
    let of_segments = format!("SELECT sum(pg_total_relation_size(oid)) {SEGMENTS}");
    wait_until("only the segments that take new rows have any", || {
        postgres.number(&of_segments) < 80 << 20
    });
    assert_eq!(
        old.execute("SELECT count(*) FROM postern.message_metadata"),
        "1"
    );
    assert!(
        cluster
            .metrics()
            .get("postern_database_oldest_snapshot_age_seconds")
            >= 3
    );
    assert!(cluster.metrics().get("postern_database_schema_bytes") > 32 << 20);
    assert!((2..=6).contains(&cluster.metrics().get("postern_database_sessions")));

    drop(old);
    wait_until("the segments have gone", || {
        postgres.number(&format!("SELECT count(*) {SEGMENTS}")) == 0
    });
    assert_eq!(
        cluster
            .metrics()
            .get("postern_database_oldest_snapshot_age_seconds"),
        0
    );
    assert_eq!(postgres.number(DISCREPANCIES), 0);
    assert_eq!(postgres.rows_in("delayed"), 1);
    assert!(client.drain("stuck") == ["before", "during", &large]);
    assert_eq!(cluster.metrics().get("postern_queue_reloads_total"), 0);
}

#[test]
fn passing_messages_do_not_wait_for_a_retired_segment_and_older_ones_are_still_deleted() {
    let cluster = Cluster::start(1);
    let (postgres, mut client) = (&cluster.postgres, cluster[1].client());
    let _old = snapshot(postgres);
    client.declare("q");
    client.declare("early");
    client.publish("early", "in the table itself");
    wait_until("the snapshot is old", || {
        cluster
            .metrics()
            .get("postern_database_oldest_snapshot_age_seconds")
            >= 6
    });
    // With no load to fill them, the leader leaves these as they are.
    postgres.sql(
        "CREATE TABLE postern.messages_1 (LIKE postern.messages INCLUDING ALL) INHERITS (postern.messages);
         CREATE TABLE postern.messages_2 (LIKE postern.messages INCLUDING ALL) INHERITS (postern.messages);
         SELECT setval('postern.messages_segment', 2)",
    );
    wait_until("the node writes to the target", || {
        client.publish("q", "probe");
        postgres.rows_in("messages_2") > 0
    });
    client.drain("q");
    wait_until("the probes have gone", || postgres.rows_in("messages") == 1);

    // This holds up writes as a truncation does, and yet lets the leader measure the segment.
    let mut locker = postgres.session();
    locker.execute("BEGIN; LOCK postern.messages_1 IN EXCLUSIVE MODE");
    // Enough commits for some to prune the queue's state rows.
    for number in 0..70 {
        client.publish("q", number.to_string());
        assert!(client.drain("q") == [number.to_string()]);
    }
    locker.execute("COMMIT");

    assert!(client.drain("early") == ["in the table itself"]);
    wait_until("no row is left", || postgres.rows_in("messages") == 0);
    assert_eq!(cluster.metrics().get("postern_queue_reloads_total"), 0);
}

#[test]
fn a_row_that_is_committed_late_to_a_retired_segment_is_kept() {
    commit_a_row_late(|_, _| {});
}

#[test]
fn a_late_row_is_kept_even_if_the_segment_has_lost_its_constraint() {
    commit_a_row_late(|postgres, segment| {
        postgres.sql(&format!(
            "ALTER TABLE {segment} DROP CONSTRAINT takes_insert_lock"
        ));
    });
}

fn commit_a_row_late(prepare_segment: fn(&Postgres, &str)) {
    let cluster = Cluster::start(1);
    let postgres = &cluster.postgres;
    let _old = snapshot(postgres);
    under_load(&cluster, || {
        wait_until("new rows go to a segment", || {
            has_segment(postgres, "messages")
        });
        let segment =
            postgres.sql("SELECT 'postern.messages_' || last_value FROM postern.messages_segment");
        prepare_segment(postgres, &segment);
        // With this lock, it passes for the session of a slow node.
        let mut late = postgres.session();
        late.execute("SELECT pg_advisory_lock_shared(1886352244, 0)");
        late.execute(&format!(
            "BEGIN; INSERT INTO {segment} (queue_id, seq, properties, body) VALUES (0, 0, '', 'late')"
        ));
        let file = format!("SELECT pg_relation_filenode('{segment}')");
        let first_file = postgres.number(&file);

        // The worst moment for the commit is while a truncation waits for it.
        let is_awaited = format!(
            "SELECT count(*) FROM pg_locks WHERE relation = '{segment}'::regclass AND mode = 'AccessExclusiveLock'"
        );
        let later_files = format!(
            "SELECT count(*) {SEGMENTS} WHERE inhparent = 'postern.messages'::regclass AND relfilenode <> oid"
        );
        wait_until(
            "it is about to be truncated, or has been passed over",
            || late.execute(&is_awaited) != "0" || late.execute(&later_files) != "0",
        );
        late.execute("COMMIT");
        wait_until("it has been truncated", || {
            postgres.number(&file) != first_file
        });
    });
    assert_eq!(
        postgres.number("SELECT count(*) FROM postern.messages WHERE queue_id = 0"),
        1
    );
}

#[test]
fn a_dump_restores_whole_whenever_it_began_and_holds_up_nobody() {
    let cluster = Cluster::start(1);
    let (postgres, mut client) = (&cluster.postgres, cluster[1].client());
    client.declare("kept");
    let dump = |options: &[&str]| {
        let mut command = Postgres::program("pg_dump");
        run(command.args(options).arg(postgres.url()), b"").output()
    };
    let _old = snapshot(postgres);
    let dumps = under_load(&cluster, || {
        let mut dumps = Vec::new();
        for round in 0..3 {
            client.publish("kept", format!("{round:020000}"));
            // A dump takes its snapshot some time before its locks. This one takes very long over that.
            let mut slow = snapshot(postgres);
            let name = slow.execute("SELECT pg_export_snapshot()");
            let mut locker = snapshot(postgres);
            if round == 2 {
                locker.execute("LOCK postern.messages, postern.body_parts, postern.queue_states IN ACCESS SHARE MODE");
            }
            wait_for_truncations(postgres, 2);
            dumps.extend([dump(&["--snapshot", &name]), dump(&[])].map(|dump| (round + 1, dump)));
        }
        dumps
    });
    for (kept, dump) in dumps {
        let mut restored = Cluster::new(1);
        restored.postgres.sql(&dump);
        assert_eq!(restored.postgres.number(DISCREPANCIES), 0);
        restored.start_all();
        let mut client = restored[1].client();
        client.publish("kept", "new");
        let bodies = (0..kept).map(|round| format!("{round:020000}"));
        assert!(client.drain("kept") == Vec::from_iter(bodies.chain(["new".into()])));
    }
}

#[test]
fn a_query_on_a_standby_with_feedback_counts_as_an_old_snapshot() {
    let mut cluster = Cluster::new(1);
    cluster.postgres.restart_with(
        "hot_standby_feedback = on\nwal_receiver_status_interval = 1s\nwal_keep_size = 2GB\n",
    );
    cluster.start_all();
    let mut standby = Postgres::empty();
    standby.follow(&cluster.postgres);
    let mut old = snapshot(&standby);
    let feedback = "SELECT count(backend_xmin) FROM pg_stat_replication";
    wait_until("the primary has heard of it", || {
        cluster.postgres.number(feedback) == 1
    });
    under_load(&cluster, || wait_for_truncations(&cluster.postgres, 1));
    assert_eq!(
        old.execute("SELECT count(*) FROM ONLY postern.messages"),
        "0"
    );
}

#[test]
fn publishes_from_sql_keep_their_order_through_the_segments_and_a_restart() {
    const BATCH: u64 = 1000;
    let mut cluster = Cluster::start(1);
    cluster[1].client().declare("q");
    let _old = snapshot(&cluster.postgres);
    let mut published = 0;
    let mut publish_until = |cluster: &Cluster, what: &str, holds: &dyn Fn() -> bool| {
        wait_until(what, || {
            cluster.postgres.sql(&format!(
                "SELECT count(postern.publish('', 'q', to_jsonb(number), (SELECT jsonb_build_object('padding', repeat('x', 1000)))))
                 FROM generate_series({published}, {}) AS number",
                published + BATCH - 1
            ));
            published += BATCH;
            cluster.wait_for_queue("q", "messages_ready", published);
            holds()
        })
    };
    publish_until(&cluster, "the inbox has a segment", &|| {
        has_segment(&cluster.postgres, "inbox")
    });
    cluster[1].kill();
    cluster[1].start();
    let truncated = format!(
        "SELECT count(DISTINCT inhparent) {SEGMENTS} WHERE relname ~ '^(inbox|handoffs)' AND relfilenode <> oid"
    );
    publish_until(&cluster, "segments have been truncated", &|| {
        cluster.postgres.number(&truncated) == 2
    });
    let in_order = "SELECT count(*) FROM postern.message_contents WHERE convert_from(body, 'UTF8')::int8 = position";
    assert_eq!(cluster.postgres.number(in_order), published);
}
