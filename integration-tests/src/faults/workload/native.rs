use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{BATCH, Client, FAN_OUT, IDLE_CHECK, SILENCE_LIMIT, crowd};
use crate::faults::history::{Lifetime, Probe};
use crate::framed;

/// Unlike the other scenarios' client, it takes a failure as it comes.
pub struct Connection {
    reader: BufReader<TcpStream>,
    last_id: u64,
}

impl Connection {
    pub fn open(client: &Client, nodes_on: usize) -> Option<Self> {
        let stream = TcpStream::connect(&client.addresses(nodes_on).native).ok()?;
        stream.set_nodelay(true).ok()?;
        stream.set_write_timeout(Some(SILENCE_LIMIT)).ok()?;
        let mut connection = Self {
            reader: BufReader::new(stream),
            last_id: 0,
        };
        connection.call("CONNECT", json!({ "clientName": "faults" }))?;
        connection.call("AUTH", json!({ "username": "guest", "password": "guest" }))?;
        Some(connection)
    }

    pub fn send(&mut self, command: &str, payload: Value) -> Option<String> {
        self.last_id += 1;
        let frame = crate::Client::envelope(self.last_id, command, payload).to_string();
        self.reader
            .get_mut()
            .write_all(&framed(frame.as_bytes()))
            .ok()
            .map(|()| self.last_id.to_string())
    }

    pub fn read(&mut self) -> Option<Value> {
        self.reader
            .get_ref()
            .set_read_timeout(Some(SILENCE_LIMIT))
            .ok()?;
        let mut length = [0; 4];
        self.reader.read_exact(&mut length).ok()?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.reader.read_exact(&mut frame).ok()?;
        serde_json::from_slice(&frame).ok()
    }

    /// A null if nothing comes for a while.
    fn next_frame(&mut self, client: &Client) -> Option<Value> {
        self.reader
            .get_ref()
            .set_read_timeout(Some(IDLE_CHECK))
            .ok()?;
        if self
            .reader
            .fill_buf()
            .is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        {
            return (!client.must_stop.load(SeqCst)).then_some(Value::Null);
        }
        self.read()
    }

    /// Publishes with `key`, and records whether that many queues took the message.
    fn probe(&mut self, client: &Client, change: &str, key: &str, queues: u64) -> Option<()> {
        let answer = self.call(
            "PUBLISH",
            json!({ "exchangeName": "amq.direct", "routingKey": key, "message": 0 }),
        )?;
        let probe = Probe {
            change: format!("{change} {key}"),
            was_visible: answer["routedQueues"] == queues,
        };
        client.history().probes.push(probe);
        Some(())
    }

    /// Passes over whatever comes before the answer.
    fn heartbeat(&mut self) -> Option<()> {
        let request = self.send("HEARTBEAT", json!({}))?;
        let answer =
            std::iter::from_fn(|| self.read()).find(|frame| frame["requestId"] == request)?;
        (answer["success"] == true).then_some(())
    }

    fn success(&mut self) -> Option<Value> {
        self.read()
            .filter(|frame| frame["success"] == true)
            .map(|mut frame| frame["payload"].take())
    }

    fn call(&mut self, command: &str, payload: Value) -> Option<Value> {
        self.send(command, payload).and_then(|_| self.success())
    }
}

/// `route` gives a number its exchange, its key, and where it must arrive.
fn publish(
    client: &Client,
    route: fn(u64) -> (&'static str, &'static str, &'static [&'static str]),
) -> Option<()> {
    let mut connection = Connection::open(client, 0)?;
    for first in client.batches() {
        let mut send = |number| {
            let (exchange, key, queues) = route(number);
            let id = client.sending(number, queues);
            connection
                .send(
                    "PUBLISH",
                    json!({ "exchangeName": exchange, "routingKey": key, "message": id.body() }),
                )
                .map(|_| id)
        };
        for id in (first..first + BATCH)
            .map(&mut send)
            .collect::<Option<Vec<_>>>()?
        {
            connection.success()?;
            client.confirmed(id);
        }
    }
    Some(())
}

pub fn publish_work(client: &Client) -> Option<()> {
    publish(client, |number| {
        if number % 4 == 0 {
            ("", "kept", &["kept"])
        } else {
            ("", "work", &["work"])
        }
    })
}

/// Plain publishes and fan-outs take different ways to the stream, and must not overtake each other.
pub fn publish_in_turns(client: &Client) -> Option<()> {
    publish(client, |number| {
        if number % 3 == 1 {
            ("fan", "", FAN_OUT)
        } else {
            ("", "log", &["log"])
        }
    })
}

pub fn publish_doomed(client: &Client) -> Option<()> {
    publish(client, |_| ("", "doomed", &["dead"]))
}

/// Binds and unbinds on one node, and publishes on another to see that it counts there.
pub fn change_catalog(client: &Client) -> Option<()> {
    let (mut here, mut there) = (Connection::open(client, 0)?, Connection::open(client, 1)?);
    for number in client.batches() {
        let name = format!("probe-{}-{number}", client.connection.load(SeqCst));
        let binding =
            json!({ "exchangeName": "amq.direct", "queueName": name, "routingKey": name });
        here.call(
            "QUEUE_DECLARE",
            json!({ "name": name, "arguments": { "x-max-length": 0 } }),
        )?;
        for (command, payload, routed) in [
            ("BIND", binding.clone(), 1),
            ("UNBIND", binding.clone(), 0),
            ("BIND", binding, 1),
            ("QUEUE_DELETE", json!({ "queueName": name }), 0),
        ] {
            here.call(command, payload)?;
            there.probe(client, command, &name, routed)?;
            client.progress.fetch_add(1, SeqCst);
        }
        here.call(
            "BIND",
            json!({ "exchangeName": "amq.direct", "queueName": "sink", "routingKey": name }),
        )
        .map(|_| client.shared.lasting_keys.lock().unwrap().push(name))?;
    }
    Some(())
}

pub fn probe_lasting_bindings(client: &Client) -> Option<()> {
    let mut connection = Connection::open(client, 0)?;
    client
        .shared
        .lasting_keys
        .lock()
        .unwrap()
        .iter()
        .try_for_each(|key| connection.probe(client, "an old BIND", key, 1))
}

/// How a consumer behaves.
#[derive(Default)]
struct Habits {
    prefetch: u16,
    ack_delay: Duration,
    /// Of a stream.
    offsets: Option<Range<u64>>,
    leaves_paused_node: bool,
}

pub fn consume(client: &Client, queue: &'static str) -> Option<()> {
    take(
        client,
        Connection::open(client, 0)?,
        queue,
        Habits {
            prefetch: 200,
            ..Habits::default()
        },
    )
}

/// So a fault meets acks of messages whose publishes it cannot have touched.
pub fn consume_slowly(client: &Client, queue: &'static str) -> Option<()> {
    let habits = Habits {
        prefetch: 200,
        ack_delay: Duration::from_millis(500),
        ..Habits::default()
    };
    take(client, Connection::open(client, 0)?, queue, habits)
}

pub fn follow_stream(client: &Client) -> Option<()> {
    let last = client
        .history()
        .seen
        .iter()
        .rev()
        .find_map(|seen| seen.offset);
    read_stream(client, last.map_or(0, |last| last + 1)..u64::MAX)
}

pub fn read_stream(client: &Client, offsets: Range<u64>) -> Option<()> {
    let habits = Habits {
        prefetch: 500,
        offsets: Some(offsets),
        ..Habits::default()
    };
    take(client, Connection::open(client, 0)?, "log", habits)
}

pub fn join_crowd(client: &Client, queue: &crowd::Queue, leaves_paused_node: bool) -> Option<()> {
    if leaves_paused_node && client.is_node_paused() {
        return None;
    }
    let mut connection = Connection::open(client, 0)?;
    if let Some(lifetime) = queue.lifetime {
        let is_exclusive = lifetime == Lifetime::Exclusive;
        let declaration = json!({
            "name": queue.name,
            "durable": !is_exclusive,
            "exclusive": is_exclusive,
            "autoDelete": !is_exclusive,
            "arguments": { "x-delivery-limit": -1 },
        });
        connection.call("QUEUE_DECLARE", declaration)?;
    }
    let habits = Habits {
        prefetch: crowd::PREFETCH,
        leaves_paused_node,
        ..Habits::default()
    };
    take(client, connection, queue.name, habits)
}

fn take(
    client: &Client,
    mut connection: Connection,
    queue: &'static str,
    habits: Habits,
) -> Option<()> {
    let mut request = json!({ "queueName": queue, "prefetch": habits.prefetch });
    if let Some(offsets) = &habits.offsets {
        request["offset"] = offsets.start.into();
    }
    connection.call("CONSUME", request)?;
    client.subscribed(queue);
    client.note_connected();
    let (mut held, mut acks) = (
        VecDeque::<(Instant, Value, Option<usize>)>::new(),
        HashMap::new(),
    );
    while !(habits.leaves_paused_node && client.is_node_paused()) {
        while let Some((_, tag, place)) =
            held.pop_front_if(|(since, ..)| since.elapsed() >= habits.ack_delay)
        {
            let request = connection.send("ACK", json!({ "deliveryTag": tag }))?;
            acks.extend(place.map(|place| (request, place)));
        }
        let frame = connection.next_frame(client)?;
        if frame.is_null() {
            continue;
        }
        if let Some(request) = frame["requestId"].as_str() {
            acks.remove(request)
                .filter(|_| frame["success"] == true)
                .into_iter()
                .for_each(|place| client.ack_answered(place));
            continue;
        }
        if frame["event"] == "CONSUMER_CANCELLED" {
            client.cancelled(queue, || connection.heartbeat());
            return None;
        }
        let delivery = Some(&frame["payload"]).filter(|_| frame["event"] == "MESSAGE_DELIVERED")?;
        let offset = delivery["offset"].as_u64();
        let place = client.saw(
            queue,
            number_in(&delivery["body"]),
            delivery["redelivered"].as_bool(),
            offset,
        );
        if habits
            .offsets
            .as_ref()
            .is_some_and(|offsets| offset == Some(offsets.end - 1))
        {
            return Some(());
        }
        held.push_back((
            Instant::now(),
            delivery["deliveryTag"].clone(),
            offset.is_none().then_some(place),
        ));
        client.note_holding(held.len(), habits.prefetch.into());
    }
    None
}

/// A body is a number, or a string with a number and padding.
fn number_in(body: &Value) -> u64 {
    body.as_u64().unwrap_or_else(|| {
        body.as_str()
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    })
}
