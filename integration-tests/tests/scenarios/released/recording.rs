//! A killed node's database and Raft log as files, and back.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use postern_integration_tests::{Cluster, Postgres, run};
use serde_json::{Value, json};

const DUMP: &str = "dump.sql.gz";
const RAFT_LOG: &str = "raft.redb.gz";
const NOTES: &str = "notes.json";
/// Lines of a dump that some versions of PostgreSQL or psql do not know.
const UNPORTABLE: [&str; 3] = ["\\restrict", "\\unrestrict", "SET transaction_timeout"];

/// However old a recording is, it opens as if its node had been down for this long.
const DOWNTIME_SECONDS: i64 = 3600;
/// A time to live or a delay that ends during that downtime, and one that does not.
pub const SHORT_MILLIS: u64 = 600_000;
pub const LONG_MILLIS: u64 = 86_400_000;

#[derive(Clone, Copy, PartialEq)]
pub enum RaftFolder {
    Recorded,
    Empty,
}

pub struct Recording {
    folder: PathBuf,
    /// What the checks cannot know beforehand, such as ids, times and generated keys.
    pub notes: Value,
}

pub struct Restored {
    /// Its one node is not started.
    pub cluster: Cluster,
    /// How far each deadline was moved.
    pub shift_seconds: i64,
}

impl Recording {
    pub fn save(folder: &Path, postgres: &Postgres, data_dir: &Path, mut notes: Value) -> Self {
        let mut pg_dump = Postgres::program("pg_dump");
        let dump = run(
            pg_dump.args(["--schema=postern", "--no-owner", &postgres.url()]),
            b"",
        )
        .output();
        let is_portable = |line: &&str| !UNPORTABLE.iter().any(|start| line.starts_with(start));
        let dump: String = dump.split_inclusive('\n').filter(is_portable).collect();
        let raft_log = fs::read(data_dir.join("raft.redb")).unwrap();
        notes["recorded_at"] = json!(seconds_since_1970());

        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join(DUMP), gzip("-9n", dump.as_bytes())).unwrap();
        fs::write(folder.join(RAFT_LOG), gzip("-9n", &raft_log)).unwrap();
        fs::write(folder.join(NOTES), format!("{notes:#}\n")).unwrap();
        Self::at(folder)
    }

    pub fn at(folder: &Path) -> Self {
        let notes = serde_json::from_slice(&fs::read(folder.join(NOTES)).unwrap()).unwrap();
        Self {
            folder: folder.to_owned(),
            notes,
        }
    }

    pub fn restore(&self, raft_folder: RaftFolder) -> Restored {
        let cluster = Cluster::new(1);
        cluster
            .postgres
            .sql(&String::from_utf8(self.unpack(DUMP)).unwrap());
        if raft_folder == RaftFolder::Recorded {
            fs::create_dir(cluster[1].data_dir()).unwrap();
            fs::write(
                cluster[1].data_dir().join("raft.redb"),
                self.unpack(RAFT_LOG),
            )
            .unwrap();
        }

        // No delay can be longer than a year, so left alone the deadlines would all pass one day.
        let recorded_at = self.notes["recorded_at"].as_i64().unwrap();
        let shift_seconds = seconds_since_1970() - recorded_at - DOWNTIME_SECONDS;
        let shift_micros = shift_seconds * 1_000_000;
        cluster.postgres.sql(&format!(
            "UPDATE postern.messages SET expires_at = expires_at + {shift_micros};
             UPDATE postern.delayed SET due_at = due_at + {shift_micros}, expires_at = expires_at + {shift_micros};
             UPDATE postern.seen_keys SET expires_at = expires_at + {shift_micros};"
        ));
        Restored {
            cluster,
            shift_seconds,
        }
    }

    fn unpack(&self, file: &str) -> Vec<u8> {
        gzip("-d", &fs::read(self.folder.join(file)).unwrap())
    }
}

fn gzip(option: &str, input: &[u8]) -> Vec<u8> {
    let finished = run(Command::new("gzip").arg(option), input);
    assert!(finished.status.success(), "{}", finished.stderr);
    finished.stdout
}

fn seconds_since_1970() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
        .cast_signed()
}
