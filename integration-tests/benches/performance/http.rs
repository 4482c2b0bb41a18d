//! HTTP messaging: the memory of waiting polls, and rates beside the native protocol's.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::thread;

use postern_integration_tests::Cluster;
use serde_json::Value;

use crate::{bench, peak_megabytes, quantile, rate, seconds};

const POLLS: u64 = 5000;
const MOST_MEGABYTES: f64 = 200.0;
const MESSAGES: usize = 128_000;
const PUBLISHERS: usize = 64;
const WORKERS: usize = 64;
const ROUNDS: usize = 3;

/// A connection that is kept alive, and costs the benchmark's own process little.
struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(address: &str) -> Self {
        Self(BufReader::new(TcpStream::connect(address).unwrap()))
    }

    fn send(&mut self, request: &str, body: &[u8]) {
        let head = format!(
            "{request} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        self.0
            .get_mut()
            .write_all(&[head.as_bytes(), body].concat())
            .unwrap();
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// The body of a success.
    fn answer(&mut self) -> Vec<u8> {
        let head: Vec<_> = std::iter::repeat_with(|| self.line())
            .take_while(|line| !line.is_empty())
            .collect();
        assert!(head[0].starts_with("HTTP/1.1 2"), "{head:?}");
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let (mut body, mut is_chunked) = (
            Vec::new(),
            head.iter().any(|line| line.ends_with("chunked")),
        );
        self.0
            .by_ref()
            .take(length.unwrap_or(0))
            .read_to_end(&mut body)
            .unwrap();
        while is_chunked {
            let length = u64::from_str_radix(&self.line(), 16).unwrap();
            self.0.by_ref().take(length).read_to_end(&mut body).unwrap();
            is_chunked = self.line().is_empty() && length > 0;
        }
        body
    }

    fn call(&mut self, request: &str, body: &[u8]) -> Vec<u8> {
        self.send(request, body);
        self.answer()
    }

    fn take(&mut self, query: &str) -> Vec<Value> {
        serde_json::from_slice(&self.call(&format!("GET /consume/t?{query}"), b""))
            .unwrap_or_default()
    }
}

pub fn waiting_polls() -> bool {
    crate::allow_many_sockets();
    let mut cluster = Cluster::start(1);
    let address = cluster[1].settings["http_addr"].clone();
    let mut polls: Vec<_> = (0..POLLS).map(|_| Connection::open(&address)).collect();
    polls
        .iter_mut()
        .for_each(|poll| poll.send("GET /consume/t?timeout=5m", b""));
    cluster.wait_for_queue("t", "consumers", POLLS);
    let waking = seconds(|| {
        Connection::open(&address).call("POST /publish/t?broadcast=true", b"wake up");
        polls
            .iter_mut()
            .for_each(|poll| assert!(!poll.answer().is_empty()));
    });
    let peak = peak_megabytes(&mut cluster[1]);
    println!(
        "{POLLS} waiting polls: peak {peak:.0} MB; a broadcast answers them all in {:.0} ms",
        waking * 1e3
    );
    peak < MOST_MEGABYTES
}

pub fn rates() -> bool {
    let cluster = Cluster::start(1);
    let address = &cluster[1].settings["http_addr"];
    // Each connection's work returns how many messages it has handled.
    let per_second = |connections: usize, work: fn(&mut Connection) -> usize| {
        let handle = || {
            thread::scope(|scope| {
                let threads = Vec::from_iter(
                    (0..connections).map(|_| scope.spawn(|| work(&mut Connection::open(address)))),
                );
                assert_eq!(
                    threads
                        .into_iter()
                        .map(|thread| thread.join().unwrap())
                        .sum::<usize>(),
                    MESSAGES
                );
            })
        };
        MESSAGES as f64 / seconds(handle)
    };
    let round = |_| {
        let native = rate(&bench(&cluster[1], "--duration 3s"));
        let (published, removed) = (
            per_second(PUBLISHERS, publish),
            per_second(2, take_and_remove),
        );
        per_second(PUBLISHERS, publish);
        [
            native,
            published,
            removed,
            per_second(WORKERS, take_and_ack),
        ]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let [native, rest @ ..] =
        [0, 1, 2, 3].map(|index| quantile(rounds.iter().map(|round| round[index]).collect(), 0.5));
    println!("native, published and acked: {native:.0}/s");
    for (name, rate) in [
        "publish",
        "consume 1,000 with auto_ack",
        "consume 100 and ack each",
    ]
    .iter()
    .zip(rest)
    {
        println!("HTTP {name}: {rate:.0}/s, {:.2} of that", rate / native);
    }
    true
}

fn publish(connection: &mut Connection) -> usize {
    (0..MESSAGES / PUBLISHERS)
        .for_each(|_| _ = connection.call("POST /publish/t", &rand::random::<[u8; 256]>()));
    MESSAGES / PUBLISHERS
}

fn take_and_remove(connection: &mut Connection) -> usize {
    std::iter::repeat_with(|| connection.take("limit=1000&auto_ack=true").len())
        .take_while(|count| *count > 0)
        .sum()
}

fn take_and_ack(connection: &mut Connection) -> usize {
    let mut batch = || {
        let messages = connection.take("limit=100");
        messages.iter().for_each(|message| {
            _ = connection.call(
                &format!("POST /ack/t/{}", message["id"].as_str().unwrap()),
                b"",
            )
        });
        messages.len()
    };
    std::iter::repeat_with(&mut batch)
        .take_while(|count| *count > 0)
        .sum()
}
