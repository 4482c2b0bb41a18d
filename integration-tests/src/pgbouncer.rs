//! A PgBouncer of the test's own, before one PostgreSQL server.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use crate::{
    Postgres, Process, Signal, free_ports, ordinary_user, run, scratch_folder, wait_until,
};

pub struct PgBouncer {
    pub port: u16,
    process: Option<Process>,
    folder: TempDir,
}

impl PgBouncer {
    /// With PgBouncer's defaults. It trusts the roles `postern` and `broker`, in any database.
    pub fn start(target_port: u16, pool_mode: &str) -> Self {
        Self::start_with(target_port, pool_mode, "")
    }

    /// `settings` are further lines of the `[pgbouncer]` section.
    pub fn start_with(target_port: u16, pool_mode: &str, settings: &str) -> Self {
        let (port, folder) = (free_ports(1), scratch_folder());
        let users = folder.path().join("users.txt");
        fs::write(&users, "\"postern\" \"\"\n\"broker\" \"\"\n").unwrap();
        let lines = [
            "[databases]",
            &format!("* = host=127.0.0.1 port={target_port}"),
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            &format!("listen_port = {port}"),
            "unix_socket_dir =",
            "auth_type = trust",
            &format!("auth_file = {}", users.display()),
            "admin_users = postern",
            &format!("pool_mode = {pool_mode}"),
            settings,
        ];
        fs::write(folder.path().join("pgbouncer.ini"), lines.join("\n") + "\n").unwrap();
        let mut pooler = Self {
            port,
            process: None,
            folder,
        };
        pooler.resume();
        pooler
    }

    /// As the role `postern`.
    pub fn url(&self) -> String {
        Postgres::url_at(self.port)
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts again, on the same port.
    pub fn resume(&mut self) {
        let mut command = Command::new("pgbouncer");
        if ordinary_user().is_some() {
            // It changes user by itself, since that user may not be able to reach the program.
            command.args(["--user", "nobody"]);
        }
        command.arg(self.folder.path().join("pgbouncer.ini"));
        let log = self.folder.path().join("pgbouncer.log");
        let process = self
            .process
            .insert(Process::spawn(&mut command, &log, Signal::KILL));
        wait_until("PgBouncer listens", || {
            assert_eq!(process.exit_status(), None, "PgBouncer ended");
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    /// Of all its runs.
    pub fn log(&self) -> Vec<u8> {
        fs::read(self.folder.path().join("pgbouncer.log")).unwrap_or_default()
    }

    /// A command of its console, such as `SHOW SERVERS`. Rows are lines, with `|` between their fields.
    #[track_caller]
    pub fn console(&self, command: &str) -> String {
        let url = format!("postgres://postern@127.0.0.1:{}/pgbouncer", self.port);
        run(
            Postgres::program("psql").args(["-XqAt", "-c", command, &url]),
            b"",
        )
        .output()
    }
}
