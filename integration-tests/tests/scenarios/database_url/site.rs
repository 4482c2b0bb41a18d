//! One database, and a node that is started on it with one URL after another.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use postern_integration_tests::{Node, Postgres, run, scratch_folder, wait_for, wait_until};
use tempfile::TempDir;

use super::certificates::{Authority, Issued};

/// No log may have it.
pub const SECRET: &str = "hunter2";

pub struct Site {
    pub node: Node,
    pub postgres: Postgres,
    /// For the node and psql, which get no other `PG*` variables.
    pub variables: BTreeMap<&'static str, String>,
    /// Their home folder, and that of the server's socket.
    folder: TempDir,
    log_bytes_read: usize,
}

impl Site {
    /// The role `broker` is trusted, and the server has no TLS.
    pub fn new() -> Self {
        let folder = scratch_folder();
        let mut postgres = Postgres::start();
        postgres.restart_with_socket_in(folder.path());
        postgres.sql(&format!(
            "CREATE ROLE broker LOGIN PASSWORD '{SECRET}'; GRANT CREATE ON DATABASE postgres TO broker"
        ));
        let mut node = Node::new(1);
        node.set("log_level", "debug");
        Self {
            node,
            postgres,
            variables: BTreeMap::new(),
            folder,
            log_bytes_read: 0,
        }
    }

    /// The server's certificate is for loopback, and from the authority that this returns.
    pub fn with_tls() -> (Self, Authority) {
        let site = Self::new();
        let authority = Authority::new(site.folder(), "ours");
        site.serve(&authority.issue_for_loopback());
        (site, authority)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn url(&self, query: &str) -> String {
        format!(
            "postgres://broker:{SECRET}@127.0.0.1:{}/postgres?{query}",
            self.postgres.port
        )
    }

    pub fn serve(&self, issued: &Issued) {
        self.configure(&[
            ("ssl_cert_file", &issued.certificate),
            ("ssl_key_file", &issued.key),
            ("ssl", "on"),
        ]);
    }

    pub fn configure(&self, settings: &[(&str, &str)]) {
        let changes = settings
            .iter()
            .map(|(name, value)| format!("ALTER SYSTEM SET {name} = '{value}';"));
        let loaded = self.postgres.sql(&format!(
            "{} SELECT pg_conf_load_time()",
            String::from_iter(changes)
        ));
        self.postgres.sql("SELECT pg_reload_conf()");
        wait_until("the server has reloaded", || {
            self.postgres.sql("SELECT pg_conf_load_time()") != loaded
        });
    }

    /// The only line of `pg_hba.conf` for `broker`, such as `hostssl` and `md5`.
    pub fn admit(&self, kind: &str, method: &str) {
        let lines = format!(
            "host all postern 127.0.0.1/32 trust\n{kind} all broker 127.0.0.1/32 {method}\n"
        );
        std::fs::write(self.postgres.sql("SHOW hba_file"), lines).unwrap();
        self.configure(&[]);
    }

    fn surround(&self, command: &mut Command) {
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("PG") || name.starts_with("SSL_"))
        {
            command.env_remove(name);
        }
        command.env("HOME", self.folder()).envs(&self.variables);
    }

    pub fn spawn(&mut self, url: &str) {
        wait_until("the last start's sessions have ended", || {
            self.sessions("count(*)") == "0"
        });
        self.node.set("database_url", url);
        let mut command = self.node.command(&["serve"]);
        self.surround(&mut command);
        self.node.spawn_with(&mut command);
    }

    /// Whether the node became ready, rather than ended.
    pub fn starts(&mut self, url: &str) -> bool {
        self.spawn(url);
        wait_for("the node is ready or has ended", || {
            match self.node.process().exit_status() {
                Some(_) => Some(false),
                None => (self.node.probe("readyz") == Some(200)).then_some(true),
            }
        })
    }

    /// An aggregate over the node's sessions.
    pub fn sessions(&self, aggregate: &str) -> String {
        self.postgres.sql(&format!(
            "SELECT {aggregate} FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE usename = 'broker'"
        ))
    }

    /// What the node has logged since the last call.
    #[track_caller]
    pub fn log(&mut self) -> String {
        let log = self.node.process().log().split_off(self.log_bytes_read);
        self.log_bytes_read += log.len();
        assert!(!log.contains(SECRET), "{log}");
        log
    }

    /// The node starts, and `condition` holds of all its sessions. Returns its log.
    #[track_caller]
    pub fn accepts(&mut self, url: &str, condition: &str) -> String {
        assert!(self.starts(url), "{url} was refused");
        assert_eq!(
            self.sessions(&format!("bool_and({condition})")),
            "t",
            "{url}: {condition}"
        );
        self.node.stop();
        self.log()
    }

    #[track_caller]
    pub fn accepts_as_psql_does(&mut self, url: &str, condition: &str) {
        assert!(self.psql_accepts(url), "psql refused {url}");
        self.accepts(url, condition);
    }

    #[track_caller]
    pub fn refuses(&mut self, url: &str, reason: &str) {
        assert!(!self.starts(url), "{url} was accepted");
        assert_eq!(self.node.process().wait().code(), Some(1));
        let log = self.log();
        assert!(log.contains(reason), "{url}: {log}");
    }

    #[track_caller]
    pub fn refuses_as_psql_does(&mut self, url: &str, reason: &str) {
        assert!(!self.psql_accepts(url), "psql accepted {url}");
        self.refuses(url, reason);
    }

    fn psql_accepts(&self, url: &str) -> bool {
        let mut psql = Postgres::program("psql");
        self.surround(&mut psql);
        run(psql.args(["-Xw", url]), b"").status.success()
    }
}
