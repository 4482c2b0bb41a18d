//! What a run tells of its findings, and what it leaves behind when it fails.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;
use std::{fs, io};

use super::{Breach, Finding, World};

const EXAMPLES_PER_BREACH: usize = 5;

/// The findings of a round so far.
#[derive(Default)]
pub struct Findings {
    pub counts: BTreeMap<Breach, usize>,
}

impl Findings {
    /// `all` includes those of earlier calls. Prints the latest of each kind that has grown.
    pub fn update(&mut self, all: Vec<Finding>) {
        let mut by_breach = BTreeMap::<_, Vec<_>>::new();
        for finding in all {
            by_breach
                .entry(finding.breach)
                .or_default()
                .push(finding.evidence);
        }
        for (breach, evidence) in by_breach {
            let known = self.counts.entry(breach).or_default();
            if evidence.len() > *known {
                println!("FOUND {breach:?}, now {} times:", evidence.len());
                evidence[*known..]
                    .iter()
                    .take(EXAMPLES_PER_BREACH)
                    .for_each(|each| println!("  {each}"));
                *known = evidence.len();
            }
        }
    }
}

/// Copies every process's log out of the folders that go with the world.
pub fn keep_logs(world: &mut World, seed: u64) -> io::Result<PathBuf> {
    let folder = tempfile::Builder::new()
        .prefix(&format!("postern-faults-{seed}-"))
        .tempdir()?
        .keep();
    for node in &mut world.cluster.nodes {
        fs::write(
            folder.join(format!("node-{}.log", node.id)),
            node.process().log(),
        )?;
    }
    for server in [&world.cluster.postgres, &world.standby] {
        fs::write(
            folder.join(format!("postgres-{}.log", server.port)),
            server.log(),
        )?;
    }
    for pooler in &world.poolers {
        fs::write(
            folder.join(format!("pgbouncer-{}.log", pooler.port)),
            pooler.log(),
        )?;
    }
    Ok(folder)
}

/// In UTC, as in the nodes' logs.
pub fn time_of_day() -> String {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let (seconds, millis) = (since_1970.as_secs(), since_1970.subsec_millis());
    format!(
        "{:02}:{:02}:{:02}.{millis:03}",
        seconds / 3600 % 24,
        seconds / 60 % 60,
        seconds % 60
    )
}
