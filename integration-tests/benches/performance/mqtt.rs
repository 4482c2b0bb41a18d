//! MQTT: many idle devices and their return after a node's death, and the rate at QoS 1 beside other brokers.

use std::net::TcpStream;
use std::process::Command;
use std::thread;
use std::time::Duration;

use postern_integration_tests::mqtt::{Device, Hello, PUBACK, Packet, Publish, SUBACK};
use postern_integration_tests::{
    Cluster, Process, RabbitMqLauncher, Signal, free_ports, scratch_folder, wait_until,
};

use crate::brokers::{Broker, DATABASE_SETTINGS, Postern};
use crate::usage::{Usage, peak_megabytes};
use crate::{Choice, allow_many_sockets, quantile, seconds};

const DEVICES: usize = 10_000;
/// How many connect at once.
const THREADS: usize = 200;
const MOST_MEGABYTES: f64 = 250.0;
const MOST_SECONDS: f64 = 30.0;
const IDLE_TIME: Duration = Duration::from_secs(10);

const MESSAGES: usize = 150_000;
/// In each direction, for every broker.
const WINDOW: usize = 256;
const TURNS: usize = 3;
const LEAST_RATIO: f64 = 2.0;

pub fn run(choice: &Choice) -> bool {
    allow_many_sockets();
    let mut is_met = true;
    for is_lasting in [true, false] {
        is_met &= !choice.has("mqtt", "idle") || idle(is_lasting);
        is_met &= !choice.has("mqtt", "return") || return_after_a_death(is_lasting);
    }
    is_met & (!choice.has("mqtt", "rate") || rates())
}

fn start(nodes: usize) -> Cluster {
    let mut cluster = Cluster::new(nodes);
    cluster.postgres.restart_with(DATABASE_SETTINGS);
    cluster.set("max_connections", &(2 * DEVICES).to_string());
    cluster.start_all();
    cluster
}

fn kind(is_lasting: bool) -> &'static str {
    if is_lasting { "lasting" } else { "clean" }
}

fn for_each_device<T: Send>(work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (work, share) = (&work, DEVICES / THREADS);
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS).map(|index| {
            scope.spawn(move || Vec::from_iter((index * share..).take(share).map(work)))
        }));
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// Each has a will and a subscription of its own, and tries until it is in.
fn connect_all(addresses: &[&str], is_lasting: bool) -> Vec<Device> {
    for_each_device(|number| {
        let (id, status) = (&format!("device-{number}"), &format!("status/{number}"));
        let attempt = || {
            let hello = Hello {
                id,
                is_lasting,
                will: Some((status, "offline")),
                ..Hello::default()
            };
            let mut device = Device::try_connect(addresses[number % addresses.len()], hello)?;
            if !device.has_session {
                device.send(&Packet::subscribe(&format!("commands/{number}"), 1));
                device.read().ok().filter(|answer| {
                    answer.first_byte == SUBACK && answer.body.last() == Some(&1)
                })?;
            }
            Some(device)
        };
        std::iter::repeat_with(attempt)
            .take(100)
            .flatten()
            .next()
            .expect("a device cannot connect")
    })
}

fn command_each(address: &str, devices: &mut [Device]) {
    let mut sender = Device::connect(
        address,
        Hello {
            id: "sender",
            ..Hello::default()
        },
    );
    sender.send_all(&Vec::from_iter((0..DEVICES).map(|number| {
        Publish::new(&format!("commands/{number}"), "on", 0).packet()
    })));
    devices
        .iter_mut()
        .for_each(|device| assert_eq!(device.delivery().text(), "on"));
}

fn idle(is_lasting: bool) -> bool {
    let (mut cluster, mut devices) = (start(1), Vec::new());
    let connecting = seconds(|| devices = connect_all(&[cluster[1].mqtt_address()], is_lasting));
    let usage = Usage(vec![cluster[1].process().pid()]);
    thread::sleep(IDLE_TIME);
    let before = usage.cpu_seconds();
    thread::sleep(IDLE_TIME);
    let (load, peak) = (
        100.0 * (usage.cpu_seconds() - before) / IDLE_TIME.as_secs_f64(),
        peak_megabytes(&mut cluster[1]),
    );
    command_each(cluster[1].mqtt_address(), &mut devices);
    println!(
        "{DEVICES} idle devices with {} sessions: in within {connecting:.1} s, peak {peak:.0} MB, {load:.1}% of a core",
        kind(is_lasting)
    );
    peak < MOST_MEGABYTES
}

fn return_after_a_death(is_lasting: bool) -> bool {
    let mut cluster = start(3);
    let doomed = cluster.leader();
    let mut devices = connect_all(&[cluster[doomed].mqtt_address()], is_lasting);
    let others = cluster
        .others::<2>(doomed)
        .map(|id| cluster[id].mqtt_address().to_owned());
    let time = seconds(|| {
        cluster[doomed].kill();
        devices.clear();
        devices = connect_all(&[&others[0], &others[1]], is_lasting);
        command_each(&others[0], &mut devices);
    });
    println!(
        "{DEVICES} devices with {} sessions are back and served {time:.1} s after their node's death",
        kind(is_lasting)
    );
    time < MOST_SECONDS
}

/// From one publisher to one subscriber with a lasting session, of 256 bytes.
fn rate_at(address: &str) -> f64 {
    // RabbitMQ may have lost the last turn's last acknowledgements.
    Device::connect(
        address,
        Hello {
            id: "reader",
            ..Hello::default()
        },
    )
    .disconnect();
    let mut reader = Device::connect(
        address,
        Hello {
            id: "reader",
            is_lasting: true,
            ..Hello::default()
        },
    );
    reader.subscribe("rate", 1);
    let mut writer = Device::connect(
        address,
        Hello {
            id: "writer",
            ..Hello::default()
        },
    );
    let take_some = |device: &mut Device| {
        Vec::from_iter(
            [device.read().unwrap()]
                .into_iter()
                .chain(std::iter::from_fn(|| device.buffered())),
        )
    };
    let publish = || {
        let (mut sent, mut confirmed) = (0, 0);
        while confirmed < MESSAGES {
            let numbers = sent..MESSAGES.min(confirmed + WINDOW);
            sent = numbers.end;
            let packet = |number: usize| {
                Publish {
                    id: (number % 60_000) as u16 + 1,
                    ..Publish::new("rate", [7; 256], 1)
                }
                .packet()
            };
            writer.send_all(&Vec::from_iter(numbers.map(packet)));
            confirmed += take_some(&mut writer)
                .iter()
                .inspect(|answer| {
                    assert_eq!(
                        (answer.first_byte, answer.body.get(2).unwrap_or(&0)),
                        (PUBACK, &0)
                    )
                })
                .count();
        }
    };
    let time = seconds(|| {
        thread::scope(|scope| {
            scope.spawn(publish);
            let mut received = 0;
            while received < MESSAGES {
                let acks = Vec::from_iter(
                    take_some(&mut reader)
                        .iter()
                        .map(|packet| Packet::about(PUBACK, packet.as_publish().unwrap().id)),
                );
                received += acks.len();
                reader.send_all(&acks);
            }
        })
    });
    reader.disconnect();
    MESSAGES as f64 / time
}

fn rates() -> bool {
    let postern = Postern::start(1);
    let settings = format!("--set=mqtt.durable_queue_type = quorum\nmqtt.prefetch = {WINDOW}");
    let (_rabbitmq, [rabbitmq]) =
        RabbitMqLauncher::start(&["--bare", "--plugin=mqtt", &settings], ["MQTT_NODES"]);
    let (folder, port) = (scratch_folder(), free_ports(1));
    let file = folder.path().join("mosquitto.conf");
    let settings = format!(
        "listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nmax_inflight_messages {WINDOW}\nmax_queued_messages 0\n"
    );
    std::fs::write(&file, settings).unwrap();
    let _mosquitto = Process::spawn(
        Command::new("mosquitto").arg("-c").arg(file),
        &folder.path().join("mosquitto.log"),
        Signal::KILL,
    );
    let mosquitto = format!("127.0.0.1:{port}");
    wait_until("Mosquitto listens", || {
        TcpStream::connect(&mosquitto).is_ok()
    });

    let addresses = [
        postern.cluster[1].mqtt_address(),
        rabbitmq.split(',').next().unwrap(),
        &mosquitto,
    ];
    let mut rates = [const { Vec::new() }; 3];
    for turn in 0..TURNS {
        for side in (turn..turn + 3).map(|side| side % 3) {
            rates[side].push(rate_at(addresses[side]));
            postern.tidy();
        }
    }
    println!("{rates:.0?}");
    let [ours, quorum, in_memory] = rates.map(|rates| quantile(rates, 0.5));
    println!(
        "QoS 1: Postern {ours:.0}/s; RabbitMQ on a quorum queue {quorum:.0}/s, ratio {:.2}; Mosquitto in memory {in_memory:.0}/s, ratio {:.2}",
        ours / quorum,
        ours / in_memory
    );
    ours / quorum >= LEAST_RATIO
}
