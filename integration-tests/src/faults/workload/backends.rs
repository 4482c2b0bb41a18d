//! Counts the backends that the broker keeps on each server.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use super::Client;
use crate::faults::history::BackendCount;
use crate::faults::world::{NODES, ROLE};
use crate::{Postgres, run};

const INTERVAL: Duration = Duration::from_secs(1);

/// A backend counts once it is in two samples, since one that was closed takes a moment to end.
pub fn count(client: &Client) -> Option<()> {
    let ended_nodes = || client.shared.condition.ended_nodes.load(SeqCst);
    let mut earlier: [BTreeSet<String>; 2] = Default::default();
    while !client.must_stop.load(SeqCst) {
        for (port, earlier) in client.shared.server_ports.into_iter().zip(&mut earlier) {
            let ended_before = ended_nodes();
            let present = backends_at(port);
            let nodes = NODES.len() + ended_before.max(ended_nodes());
            let backends = present.intersection(earlier).count();
            client.history().backend_counts.push(BackendCount {
                at: client.now(),
                backends,
                nodes,
            });
            *earlier = present;
        }
        sleep(INTERVAL);
    }
    Some(())
}

/// There are none while the server is down.
fn backends_at(port: u16) -> BTreeSet<String> {
    // A session that waits in a pooler for its next client has last run one of the pooler's own statements.
    let query = format!(
        "SELECT pid FROM pg_stat_activity
         WHERE usename = '{ROLE}' AND query NOT IN ('', 'DISCARD ALL', 'select 1')"
    );
    let finished = run(
        Postgres::program("psql").args(["-XqAt", "-c", &query, &Postgres::url_at(port)]),
        b"",
    );
    String::from_utf8_lossy(&finished.stdout)
        .lines()
        .map(str::to_owned)
        .collect()
}
