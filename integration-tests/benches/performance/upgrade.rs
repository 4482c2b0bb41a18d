//! How long clients wait while three nodes with a long backlog are upgraded, by the steps of docs/upgrading.md.

use std::net::TcpStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use postern_integration_tests::{
    Client, Cluster, Node, PATIENCE, Seen, Signal, next_program, postern_program, run,
};
use serde_json::{Value, json};

use crate::{Choice, bench};

const BACKLOG: u64 = 1_000_000;
const RECONNECT_PAUSE: Duration = Duration::from_millis(10);

pub fn all(choice: &Choice) -> bool {
    if choice.has("upgrade", "first") {
        let mut cluster = Cluster::new(3);
        let first = std::env::var_os("RELEASED_POSTERN")
            .expect("RELEASED_POSTERN names the first release's program");
        cluster
            .nodes
            .iter_mut()
            .for_each(|node| node.program = (&first).into());
        measure("from the first release", cluster, |cluster| {
            for node in &mut cluster.nodes {
                node.program = postern_program();
                node.process().signal(Signal::TERM);
            }
            for node in &mut cluster.nodes {
                assert!(node.process().wait().success());
            }
            cluster.start_all();
        });
    }
    if choice.has("upgrade", "rolling") {
        measure("rolling", Cluster::new(3), |cluster| {
            for node in &mut cluster.nodes {
                node.stop();
                node.program = next_program();
                node.start();
            }
            run(
                &mut cluster[1].command(&["cluster", "raise-level", "--yes"]),
                b"",
            )
            .output();
        });
    }
    true
}

fn measure(label: &str, mut cluster: Cluster, upgrade: impl FnOnce(&mut Cluster)) {
    cluster.start_all();
    bench(&cluster[1], &format!("--fill backlog --messages {BACKLOG}"));
    cluster[2].client().declare("live");
    let addresses = Vec::from_iter(cluster.nodes.iter().map(Node::address).map(str::to_owned));
    let is_done = AtomicBool::new(false);
    let (took, (confirmed, longest_wait)) = thread::scope(|scope| {
        let publisher = scope.spawn(|| publish_until(&is_done, &addresses));
        let start = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| upgrade(&mut cluster)));
        is_done.store(true, Relaxed);
        outcome.unwrap();
        (start.elapsed(), publisher.join().unwrap())
    });
    println!(
        "{label}: the upgrade took {took:.2?}, and the longest wait for a confirm was {longest_wait:.2?}"
    );

    Seen::draining(&mut cluster[3].client(), "live").assert_complete(confirmed);
    // It fails unless every message arrives.
    bench(
        &cluster[3],
        &format!("--drain backlog --messages {BACKLOG}"),
    );
}

/// One publish at a time. When its connection ends, it tries the next node, and sends that publish again.
fn publish_until(is_done: &AtomicBool, addresses: &[String]) -> (u64, Duration) {
    let (mut confirmed, mut longest_wait, mut last_confirm) = (0, Duration::ZERO, Instant::now());
    for address in addresses.iter().cycle() {
        let mut client = log_in(address);
        let publish =
            |number| json!({ "exchangeName": "", "routingKey": "live", "message": number });
        while client
            .as_mut()
            .is_some_and(|client| succeeds(client, "PUBLISH", publish(confirmed)))
        {
            longest_wait = longest_wait.max(last_confirm.elapsed());
            (confirmed, last_confirm) = (confirmed + 1, Instant::now());
            if is_done.load(Relaxed) {
                return (confirmed, longest_wait);
            }
        }
        assert!(last_confirm.elapsed() < PATIENCE, "no node serves");
        thread::sleep(RECONNECT_PAUSE);
    }
    unreachable!("there are addresses")
}

fn log_in(address: &str) -> Option<Client> {
    let mut client = Client::on(TcpStream::connect(address).ok()?);
    let login = json!({ "username": "guest", "password": "guest" });
    (succeeds(
        &mut client,
        "CONNECT",
        json!({ "clientName": "probe", "vhost": "/" }),
    ) && succeeds(&mut client, "AUTH", login))
    .then_some(client)
}

fn succeeds(client: &mut Client, command: &str, payload: Value) -> bool {
    client.try_send(command, payload).is_ok()
        && client
            .read_frame()
            .is_some_and(|frame| frame["success"] == true)
}
