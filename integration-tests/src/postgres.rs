//! A PostgreSQL server of the test's own.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::{
    Finished, Process, Signal, free_ports, ordinary_user, run, scratch_folder, wait_until,
};

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    postern::private_database::find_programs().unwrap_or_else(|error| panic!("{error}"))
});

pub struct Postgres {
    pub port: u16,
    server: Option<Process>,
    /// Empty for no Unix socket.
    socket_folder: String,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        static FRESH_DATA: LazyLock<Vec<u8>> = LazyLock::new(Postgres::archive_fresh_data);
        let mut postgres = Self::empty();
        run(postgres.tar().arg("--extract"), &FRESH_DATA).output();
        postgres.resume();
        postgres
    }

    /// `initdb` takes longer than many a test, so it runs once.
    fn archive_fresh_data() -> Vec<u8> {
        let postgres = Self::empty();
        let options = [
            "-U",
            "postern",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "--no-sync",
        ];
        run(postgres.server_command("initdb").args(options), b"").output();
        let archived = run(postgres.tar().args(["--create", "data"]), b"");
        assert!(archived.status.success(), "{}", archived.stderr);
        archived.stdout
    }

    fn tar(&self) -> Command {
        let mut command = Command::new("tar");
        as_its_owner(&mut command)
            .args(["--file=-", "--directory"])
            .arg(self.folder.path());
        command
    }

    /// It has a port, and no data yet.
    pub fn empty() -> Self {
        Self {
            port: free_ports(1),
            server: None,
            socket_folder: String::new(),
            folder: scratch_folder(),
        }
    }

    /// Throws its data away, and starts as a standby of `primary`.
    pub fn follow(&mut self, primary: &Self) {
        self.follow_at(primary.port);
    }

    /// The same, for a primary that may be behind a proxy.
    pub fn follow_at(&mut self, port: u16) {
        self.crash();
        _ = std::fs::remove_dir_all(self.folder.path().join("data"));
        let options = [
            "--dbname",
            &Self::url_at(port),
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
            "--wal-method=fetch",
        ];
        run(self.server_command("pg_basebackup").args(options), b"").output();
        self.resume();
    }

    /// Stops as an operator would, after a checkpoint.
    pub fn stop(&mut self) {
        let mut server = self.server.take().unwrap();
        server.signal(Signal::INT);
        server.wait();
    }

    /// `settings` are lines of `postgresql.conf`.
    pub fn restart_with(&mut self, settings: &str) {
        self.stop();
        let file = File::options()
            .append(true)
            .open(self.folder.path().join("data/postgresql.conf"));
        file.unwrap().write_all(settings.as_bytes()).unwrap();
        self.resume();
    }

    pub fn restart_with_socket_in(&mut self, folder: &std::path::Path) {
        self.socket_folder = folder.to_str().unwrap().to_owned();
        self.restart_with("");
    }

    pub fn pid(&self) -> u32 {
        self.server.as_ref().unwrap().pid()
    }

    /// Of all its runs.
    pub fn log(&self) -> Vec<u8> {
        std::fs::read(self.folder.path().join("log")).unwrap_or_default()
    }

    pub fn has_synchronous_standby(&self) -> bool {
        self.number("SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'") == 1
    }

    /// Until its next start, every write to a file fails, as on a disk that is full.
    pub fn refuse_writes(&self) {
        let postmaster = self.pid().to_string();
        for pid in self
            .sql("SELECT pid FROM pg_stat_activity")
            .lines()
            .chain([&*postmaster])
        {
            // The process may have ended since.
            run(
                as_its_owner(Command::new("prlimit").args(["--fsize=1:", "--pid", pid])),
                b"",
            );
        }
    }

    fn server_command(&self, program: &str) -> Command {
        let mut command = Command::new(PROGRAMS.join(program));
        as_its_owner(&mut command)
            .arg("-D")
            .arg(self.folder.path().join("data"));
        command
    }

    /// Stops at once, with no checkpoint, as a crash would.
    pub fn crash(&mut self) {
        self.server = None;
    }

    pub fn resume(&mut self) {
        let mut command = self.server_command("postgres");
        command.args([
            "-h",
            "127.0.0.1",
            "-k",
            &self.socket_folder,
            "-p",
            &self.port.to_string(),
            "-c",
            "max_prepared_transactions=1",
        ]);
        self.server = Some(Process::spawn(
            &mut command,
            &self.folder.path().join("log"),
            Signal::QUIT,
        ));
        wait_until("PostgreSQL is up", || {
            run(&mut self.psql(), b"").status.success()
        });
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    pub fn url_at(port: u16) -> String {
        format!("postgres://postern@127.0.0.1:{port}/postgres")
    }

    /// One of PostgreSQL's client programs.
    pub fn program(name: &str) -> Command {
        Command::new(PROGRAMS.join(name))
    }

    fn psql(&self) -> Command {
        let mut command = Self::program("psql");
        command.args(["-XqAt", "-v", "ON_ERROR_STOP=1", &self.url()]);
        command
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.try_sql(statements).output().trim().to_owned()
    }

    pub fn try_sql(&self, statements: &str) -> Finished {
        run(&mut self.psql(), statements.as_bytes())
    }

    #[track_caller]
    pub fn number(&self, query: &str) -> u64 {
        self.sql(query).parse().unwrap()
    }

    #[track_caller]
    pub fn rows_in(&self, table: &str) -> u64 {
        self.number(&format!("SELECT count(*) FROM postern.{table}"))
    }

    /// Returns what `work` does, and the bytes that the server logged meanwhile.
    pub fn logged_during<T>(&self, work: impl FnOnce() -> T) -> (T, u64) {
        let position = || self.number("SELECT pg_current_wal_lsn() - '0/0'");
        let before = position();
        (work(), position() - before)
    }

    pub fn session(&self) -> SqlSession {
        let mut psql = self
            .psql()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        SqlSession {
            output: BufReader::new(psql.stdout.take().unwrap()),
            psql,
        }
    }
}

fn as_its_owner(command: &mut Command) -> &mut Command {
    if let Some(id) = ordinary_user() {
        command.uid(id).gid(id);
    }
    command.current_dir("/")
}

/// Holds its locks until it is dropped.
pub struct SqlSession {
    psql: Child,
    output: BufReader<ChildStdout>,
}

impl SqlSession {
    /// Returns what it printed.
    #[track_caller]
    pub fn execute(&mut self, statement: &str) -> String {
        writeln!(
            self.psql.stdin.as_ref().unwrap(),
            "{statement};\n\\echo executed"
        )
        .unwrap();
        let mut printed = Vec::new();
        for line in (&mut self.output).lines().map(Result::unwrap) {
            if line == "executed" {
                return printed.join("\n");
            }
            printed.push(line);
        }
        panic!("{statement} failed");
    }
}

impl Drop for SqlSession {
    fn drop(&mut self) {
        _ = self.psql.wait();
    }
}
