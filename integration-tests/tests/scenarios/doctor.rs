//! `postern doctor`, on databases with one flaw after another.

use postern_integration_tests::{Cluster, PgBouncer, Postgres, postern, run, wait_until};
use serde_json::Value;

struct Report(Vec<Value>);

impl Report {
    fn of(url: &str, arguments: &[&str]) -> Self {
        let mut command = postern(&["doctor", "--json", "--database-url", url]);
        let finished = run(command.args(arguments), b"");
        let findings: Vec<Value> =
            serde_json::from_slice(&finished.stdout).expect(&finished.stderr);
        let has_problem = findings.iter().any(|each| each["severity"] == "problem");
        assert_eq!(finished.status.success(), !has_problem);
        Self(findings)
    }

    /// Returns the advice.
    #[track_caller]
    fn expect(&self, check: &str, severity: &str, words: &str) -> &str {
        let matches = |each: &&Value| {
            each["check"] == check
                && each["severity"] == severity
                && each.to_string().contains(words)
        };
        let found = self.0.iter().find(matches);
        let found = found.unwrap_or_else(|| panic!("{:#?}", self.0));
        found["advice"].as_str().unwrap_or_default()
    }
}

fn url_of_broker(port: u16) -> String {
    format!("postgres://broker@127.0.0.1:{port}/postgres")
}

fn set(postgres: &Postgres, name: &str, value: &str) {
    postgres.sql(&format!(
        "ALTER SYSTEM SET {name} = '{value}'; SELECT pg_reload_conf()"
    ));
    wait_until("the setting holds", || {
        postgres.sql(&format!("SHOW {name}")) == value
    });
}

#[test]
fn each_flaw_is_named_its_advice_mends_it_and_nothing_is_created() {
    let mut cluster = Cluster::new(1);
    let postgres = &cluster.postgres;
    postgres.sql(
        "CREATE ROLE broker LOGIN CONNECTION LIMIT 10; CREATE PUBLICATION everything FOR ALL TABLES;
         ALTER ROLE broker SET log_statement = 'all'",
    );
    set(postgres, "fsync", "off");
    let objects = "SELECT (SELECT count(*) FROM pg_class) + (SELECT count(*) FROM pg_namespace)
                          + (SELECT count(*) FROM pg_largeobject_metadata)";
    let (url, before) = (url_of_broker(postgres.port), postgres.number(objects));

    let report = Report::of(&url, &[]);
    assert_eq!(postgres.number(objects), before);
    report.expect("version", "ok", "PostgreSQL 1");
    report.expect(
        "sessions",
        "problem",
        "role's CONNECTION LIMIT by at least 8",
    );
    report.expect("publications", "problem", "everything");
    report.expect("standby", "warning", "no synchronous standby");
    report.expect("fsync", "warning", "is off");
    report.expect("tls", "ok", "does not use TLS");
    assert!(report.0.iter().any(|each| {
        each["found"]
            .as_str()
            .unwrap()
            .starts_with("A commit takes")
    }));
    for (check, severity) in [("privileges", "problem"), ("logging", "warning")] {
        let (_, statement) = report
            .expect(check, severity, "broker")
            .split_once("un: ")
            .unwrap();
        postgres.sql(statement.split_once(';').unwrap().0);
    }
    postgres.sql("DROP PUBLICATION everything");

    cluster[1].set("database_url", &url);
    cluster[1].start();
    let report = Report::of(&url, &["--nodes", "1"]);
    for check in [
        "privileges",
        "logging",
        "publications",
        "sessions",
        "pooler",
        "cluster level",
    ] {
        report.expect(check, "ok", "");
    }
    cluster.postgres.sql("CREATE ROLE other LOGIN");
    Report::of(&url.replace("broker", "other"), &[]).expect(
        "privileges",
        "problem",
        "belong to broker",
    );
}

#[test]
fn a_pooler_must_keep_sessions_apart_and_have_enough() {
    let postgres = Postgres::start();
    let examine = |mode, settings| {
        let pooler = PgBouncer::start_with(postgres.port, mode, settings);
        Report::of(&Postgres::url_at(pooler.port), &[])
    };
    examine("transaction", "").expect("pooler", "problem", "pool_mode = session");
    let report = examine("session", "default_pool_size = 5");
    report.expect("pooler", "ok", "");
    report.expect("sessions", "problem", "only 5 could be opened");

    postgres.sql("CREATE ROLE broker LOGIN CONNECTION LIMIT 20");
    let pooler = PgBouncer::start(postgres.port, "session");
    for _ in 0..2 {
        wait_until("the pooler's sessions are idle", || {
            postgres.number("SELECT count(*) FROM pg_stat_activity WHERE usename = 'broker' AND (state <> 'idle' OR query NOT IN ('DISCARD ALL', ''))") == 0
        });
        Report::of(&url_of_broker(pooler.port), &[]).expect("sessions", "ok", "leaves 20");
    }
}

#[test]
fn a_standby_that_is_missing_or_alone_is_a_problem_and_no_session_is_left_waiting() {
    let (primary, mut standby) = (Postgres::start(), Postgres::empty());
    set(&primary, "synchronous_standby_names", "absent");
    Report::of(&primary.url(), &[]).expect("standby", "problem", "no standby is connected");

    standby.follow(&primary);
    wait_until("it streams", || {
        primary.number("SELECT count(*) FROM pg_stat_replication") == 1
    });
    let report = Report::of(&primary.url(), &[]);
    report.expect("commit latency", "problem", "did not finish");
    report.expect("standby", "warning", "no commit was seen");
    wait_until("nothing waits", || {
        primary.number("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") == 0
    });
    Report::of(&standby.url(), &[]).expect("connection", "problem", "No server");

    set(&primary, "synchronous_standby_names", "*");
    let both = format!(
        "postgres://postern@127.0.0.1:{},127.0.0.1:{}/postgres",
        standby.port, primary.port
    );
    Report::of(&both, &[]).expect("standby", "ok", "");
    standby.stop();
    Report::of(&both, &[]).expect("connection", "warning", &standby.port.to_string());
    let secret = standby.url().replace('@', ":hidden@");
    let finished = run(&mut postern(&["doctor", "--database-url", &secret]), b"");
    let said = String::from_utf8_lossy(&finished.stdout).into_owned() + &finished.stderr;
    assert!(
        said.starts_with("PROBLEM  connection") && !said.contains("hidden"),
        "{said}"
    );
}

#[test]
fn the_flag_overrides_the_variable_and_is_named_when_it_is_wrong() {
    let postgres = Postgres::start();
    let examine = |flag: &str, variable: &str| {
        let mut command = postern(&["doctor", "--database-url", flag]);
        run(command.env("POSTERN_DATABASE_URL", variable), b"")
    };
    examine(&postgres.url(), "nonsense").output();
    examine("nonsense", &postgres.url()).fails_with("the flag --database-url");
}
