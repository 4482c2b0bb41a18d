//! PgBouncer, and proxies that close idle connections.

use postern_integration_tests::{Cluster, PgBouncer, Postgres, Proxy, run, wait_until};

#[test]
fn three_busy_nodes_fit_a_session_pooler_with_its_defaults() {
    let mut cluster = Cluster::new(3);
    let mut pooler = PgBouncer::start(cluster.postgres.port, "session");
    cluster.set("database_url", &pooler.url());
    cluster.start_all();
    let queues = ["a", "b", "c"];
    cluster
        .nodes
        .iter()
        .zip(queues)
        .for_each(|(node, queue)| node.client().declare(queue));
    for _ in 0..2 {
        std::thread::scope(|scope| {
            for (node, queue) in cluster.nodes.iter().zip(queues) {
                let mut client = node.client();
                scope.spawn(move || {
                    client.publish_all(queue, 0..2000);
                    assert_eq!(client.drain(queue).len(), 2000);
                });
            }
        });
        assert!(!pooler.console("SHOW CLIENTS").contains("|waiting"));
        pooler.kill();
        pooler.resume();
    }
}

#[test]
fn a_pooler_that_shares_sessions_is_refused_and_finds_them_unchanged() {
    let cluster = Cluster::new(1);
    let look = "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings WHERE source = 'session'
                  AND name NOT IN ('application_name', 'TimeZone', 'DateStyle', 'client_encoding');
                SELECT count(*) FROM pg_prepared_statements; SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'";
    for (mode, settings) in [
        ("transaction", ""),
        ("transaction", "server_round_robin = 1\nmin_pool_size = 2"),
        ("statement", ""),
    ] {
        let pooler = PgBouncer::start_with(cluster.postgres.port, mode, settings);
        let refusal = run(
            &mut cluster[1].command(&["serve", "--database-url", &pooler.url()]),
            b"",
        );
        refusal.fails_with("such as PgBouncer in transaction or statement mode");
        for _ in 0..2 {
            let found = run(
                Postgres::program("psql").args(["-XqAt", &pooler.url()]),
                look.as_bytes(),
            );
            assert_eq!(found.output(), "\n0\n0\n");
        }
    }
    assert_eq!(
        cluster.postgres.sql("SELECT to_regnamespace('postern')"),
        ""
    );
}

/// `lose_idle` returns once the session that commits has been closed.
fn hold_a_message_through(cluster: &Cluster, lose_idle: impl Fn()) {
    let (mut publisher, mut consumer) = (cluster[1].client(), cluster[1].client());
    publisher.declare("q");
    consumer.consume("q", 10);
    let writers = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'postern' AND query LIKE '%group commit%'";
    for number in 0..3 {
        publisher.publish("q", number);
        let delivery = consumer.delivery();
        assert_eq!(
            (&delivery["body"], &delivery["redelivered"]),
            (&number.into(), &false.into())
        );
        lose_idle();
        wait_until("the idle session is closed", || {
            cluster.postgres.number(writers) == 0
        });
    }
    assert_eq!(cluster.metrics().get("postern_queue_reloads_total"), 0);
}

#[test]
fn an_idle_session_that_the_server_ends_costs_clients_nothing() {
    let mut cluster = Cluster::new(1);
    cluster
        .postgres
        .sql("ALTER DATABASE postgres SET idle_session_timeout = '400ms'");
    cluster.start_all();
    hold_a_message_through(&cluster, || {});
}

#[test]
fn an_idle_connection_that_a_proxy_closes_costs_clients_nothing() {
    let mut cluster = Cluster::new(1);
    let proxy = Proxy::to(cluster.postgres.port);
    cluster.set("database_url", &Postgres::url_at(proxy.port));
    cluster.start_all();
    let busy = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'postern'
                AND query LIKE '%group commit%' AND state_change > now() - interval '300 ms'";
    hold_a_message_through(&cluster, || {
        wait_until("the session is idle", || cluster.postgres.number(busy) == 0);
        proxy.cut();
    });
}
