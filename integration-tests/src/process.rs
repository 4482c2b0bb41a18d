//! Child processes, and the ports and folders that they need.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::wait_for;

const NOBODY: u32 = 65534;

/// The first of `count` consecutive ports, below the range that outgoing connections take theirs from.
pub fn free_ports(count: u16) -> u16 {
    static NEXT: LazyLock<AtomicU32> =
        LazyLock::new(|| AtomicU32::new(rand::random_range(0..9000)));
    wait_for("ports are free", || {
        let first = 16_000 + (NEXT.fetch_add(count.into(), Ordering::Relaxed) % 9000) as u16;
        (first..first + count)
            .all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok())
            .then_some(first)
    })
}

/// A temporary folder that any user may write to.
pub fn scratch_folder() -> TempDir {
    let folder = tempfile::Builder::new()
        .prefix("postern-test")
        .tempdir()
        .unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    folder
}

/// The user and group to switch to, if the tests run as root.
pub fn ordinary_user() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}

pub fn postern_program() -> PathBuf {
    std::env::var_os("CARGO_BIN_EXE_postern-under-test")
        .expect("run the tests through cargo")
        .into()
}

/// The `postern` command, deaf to the settings in this environment.
pub fn postern(arguments: &[&str]) -> Command {
    command_of(&postern_program(), arguments)
}

/// The build that poses as the next release.
pub fn next_program() -> PathBuf {
    postern_program().with_file_name("postern-next")
}

pub(crate) fn command_of(program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"POSTERN_"))
    {
        command.env_remove(name);
    }
    command.args(arguments);
    command
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn output(self) -> String {
        assert!(self.status.success(), "{}: {}", self.status, self.stderr);
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    #[track_caller]
    pub fn fails_with(self, text: &str) {
        assert!(
            self.status.code() == Some(1) && self.stderr.contains(text),
            "{}: {}",
            self.status,
            self.stderr
        );
    }
}

pub fn run(command: &mut Command, input: &[u8]) -> Finished {
    let spawned = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child =
        spawned.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    Finished {
        status: output.status,
        stdout: output.stdout,
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// A child that logs to a file, and does not outlive its test.
pub struct Process {
    child: Child,
    log: PathBuf,
    last_signal: Signal,
}

impl Process {
    /// `last_signal` must end it.
    pub fn spawn(command: &mut Command, log: &Path, last_signal: Signal) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        Self {
            child,
            log: log.to_owned(),
            last_signal,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process ends", || self.exit_status())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.exit_status().is_none() {
            self.signal(self.last_signal);
            _ = self.child.wait();
        }
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- {}\n{}",
                self.log.display(),
                lines[lines.len().saturating_sub(25)..].join("\n")
            );
        }
    }
}
