//! Sessions, wills and QoS 2 when nodes and the database fail.

use postern_integration_tests::mqtt::{Device, Hello, PUBCOMP, PUBREC, PUBREL, Packet, Publish};
use postern_integration_tests::{Cluster, Signal, wait_until};

use super::{TAKEN_OVER, lasting, named, subscriber};

fn with_will<'a>(hello: Hello<'a>, topic: &'a str) -> Hello<'a> {
    Hello {
        will: Some((topic, "offline")),
        ..hello
    }
}

#[test]
fn when_their_node_dies_devices_carry_on_and_the_wills_of_the_others_are_sent_once() {
    let mut cluster = Cluster::start(3);
    let doomed = cluster.leader();
    let [first, second] = cluster.others(doomed);
    let mut watcher = subscriber(&cluster[first], named("watcher"), "status/+", 1);
    let _stays_away = subscriber(
        &cluster[doomed],
        with_will(named("away"), "status/away"),
        "$share/all/jobs",
        1,
    );
    let mut back = subscriber(
        &cluster[doomed],
        with_will(lasting("back"), "status/back"),
        "orders",
        1,
    );
    let mut sender = cluster[second].mqtt(named("sender"));
    sender.publish("orders", "held");
    let held = back.delivery();

    cluster[doomed].kill();
    sender.publish("orders", "later");
    let mut back = cluster[second].mqtt(lasting("back"));
    assert!(back.has_session);
    assert_eq!(
        back.take_acked(),
        Publish {
            is_duplicate: true,
            ..held
        }
    );
    assert_eq!(back.take_acked().text(), "later");
    back.publish("status/back", "online");

    let mut seen = [(); 3]
        .map(|()| watcher.take_acked())
        .map(|it| format!("{} {}", it.topic, it.text()));
    seen.sort_by_key(|line| line.contains("away"));
    assert_eq!(
        seen,
        [
            "status/back offline",
            "status/back online",
            "status/away offline"
        ]
    );
    wait_until("the absent device's session has gone", || {
        cluster.postgres.rows_in("mqtt_sessions") == 3
    });
    assert_eq!(sender.publish("jobs", "for nobody"), 0x10);
    sender.publish("status/end", "");
    assert_eq!(watcher.take_acked().topic, "status/end");
    let retained = subscriber(&cluster[second], named("late"), "status/away", 1).delivery();
    assert_eq!((retained.text(), retained.is_retained), ("offline", true));
}

#[test]
fn a_paused_node_loses_its_session_and_ends_the_old_connection_when_it_wakes() {
    let mut cluster = Cluster::start(3);
    let mut watcher = subscriber(&cluster[1], named("watcher"), "status", 1);
    let mut old = subscriber(
        &cluster[3],
        with_will(lasting("device"), "status"),
        "orders",
        1,
    );
    let mut sender = cluster[1].mqtt(named("sender"));
    sender.publish("orders", "1");
    assert_eq!(old.delivery().text(), "1");

    cluster[3].process().signal(Signal::STOP);
    let mut new = cluster[2].mqtt(lasting("device"));
    assert_eq!(watcher.take_acked().text(), "offline");
    sender.publish("orders", "2");
    assert_eq!([(); 2].map(|()| new.take_acked().payload), [b"1", b"2"]);

    cluster[3].process().signal(Signal::CONT);
    while old.read().is_ok() {}
    sender.publish("orders", "3");
    assert_eq!(new.take_acked().text(), "3");
    sender.publish("status", "end");
    assert_eq!(watcher.take_acked().text(), "end");
    cluster[1].mqtt(lasting("device"));
    assert_eq!(new.ending().0, TAKEN_OVER);
}

#[test]
fn each_step_of_qos_2_survives_the_loss_of_every_node_and_of_its_raft_log() {
    let mut cluster = Cluster::start(1);
    let mut reader = subscriber(&cluster[1], lasting("reader"), "pay", 2);
    let mut writer = cluster[1].mqtt(lasting("writer"));
    let payment = |id, text: &str| Publish {
        id,
        ..Publish::new("pay", text, 2)
    };
    for (id, text) in [(1, "released"), (2, "received")] {
        writer.ask(&payment(id, text).packet(), PUBREC);
    }
    writer.ask(&Packet::about(PUBREL, 1), PUBCOMP);
    let [released, unanswered] = [(); 2].map(|()| reader.delivery());
    reader.ask(&Packet::about(PUBREC, released.id), PUBREL);

    cluster[1].kill();
    cluster[1].wipe();
    cluster.postgres.crash();
    cluster.postgres.resume();
    cluster[1].start();
    let mut writer = cluster[1].mqtt(lasting("writer"));
    for (id, text) in [(2, "received"), (1, "new")] {
        writer.ask(&payment(id, text).packet(), PUBREC);
    }
    let mut reader = cluster[1].mqtt(lasting("reader"));
    assert_eq!(reader.expect(PUBREL).id(), released.id);
    assert_eq!(
        reader.delivery(),
        Publish {
            is_duplicate: true,
            ..unanswered
        }
    );
    assert_eq!(reader.delivery().text(), "new");

    // A topic with no subscriber is not a failure of the outbox.
    writer.ask(
        &Publish {
            id: 9,
            ..Publish::new("unheard", "", 2)
        }
        .packet(),
        PUBREC,
    );
    wait_until("the inbox is empty", || {
        cluster.postgres.rows_in("inbox") == 0
    });
    assert_eq!(cluster.postgres.rows_in("undelivered"), 0);
}

#[test]
fn without_the_database_a_login_is_refused_and_a_connection_waits() {
    let mut cluster = Cluster::start(1);
    let mut reader = subscriber(&cluster[1], named("reader"), "state", 1);
    let mut writer = cluster[1].mqtt(lasting("writer"));
    let polite = cluster[1].mqtt(with_will(named("polite"), "state"));
    cluster.postgres.crash();
    assert!(Device::try_connect(cluster[1].mqtt_address(), named("new")).is_none());
    writer.send(
        &Publish {
            is_retained: true,
            ..Publish::new("state", "on", 2)
        }
        .packet(),
    );
    writer.ping();
    polite.disconnect();

    cluster.postgres.resume();
    writer.expect(PUBREC);
    assert_eq!(reader.take_acked().text(), "on");
    wait_until("the session that has left is gone", || {
        cluster.postgres.rows_in("mqtt_sessions") == 2
    });
    writer.publish("state", "end");
    assert_eq!(reader.take_acked().text(), "end");
}

#[test]
fn a_connection_waits_while_the_database_cannot_write_its_files() {
    let mut cluster = Cluster::start(1);
    let mut reader = subscriber(&cluster[1], named("reader"), "state", 1);
    let mut writer = cluster[1].mqtt(lasting("writer"));

    // What a table that cannot grow past a disk quota raises.
    cluster.postgres.sql(
        "CREATE SEQUENCE public.tries;
         CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN IF nextval(''public.tries'') < 3 THEN RAISE internal_error; END IF; RETURN NULL; END';
         CREATE TRIGGER fail BEFORE UPDATE ON postern.mqtt_sessions EXECUTE FUNCTION fail()",
    );
    let exactly_once = |text| Publish::new("state", text, 2).packet();
    let id = writer.ask(&exactly_once("first"), PUBREC).id();
    writer.ask(&Packet::about(PUBREL, id), PUBCOMP);
    assert!(
        cluster
            .postgres
            .number("SELECT last_value FROM public.tries")
            >= 3
    );
    assert_eq!(reader.take_acked().text(), "first");

    // A log that cannot be written makes the server panic.
    cluster.postgres.refuse_writes();
    writer.send(&exactly_once("second"));
    wait_until("the node has noticed", || {
        cluster[1].probe("readyz") == Some(503)
    });
    cluster.postgres.crash();
    cluster.postgres.resume();
    writer.expect(PUBREC);
    assert_eq!(reader.take_acked().text(), "second");
}
