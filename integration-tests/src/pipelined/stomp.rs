//! STOMP 1.2, for bodies without a NUL.

use std::io::Write;

use super::{Dialect, Event, Purpose, ended};

pub struct Stomp {
    destination: String,
    sent: u64,
    unacknowledged: Option<String>,
}

impl Dialect for Stomp {
    fn open(purpose: Purpose<'_>, output: &mut Vec<u8>) -> Self {
        let (queue, first) = match purpose {
            Purpose::Publish { queue } => (queue, "BEGIN\ntransaction:unused".to_owned()),
            Purpose::Consume { queue, prefetch } => (
                queue,
                format!("SUBSCRIBE\nid:0\nack:client\nprefetch-count:{prefetch}"),
            ),
        };
        let destination = format!("destination:/amq/queue/{queue}");
        write!(output, "CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\0{first}\n{destination}\nreceipt:ready\n\n\0").unwrap();
        Self {
            destination,
            sent: 0,
            unacknowledged: None,
        }
    }

    fn publish(&mut self, body: &[u8], output: &mut Vec<u8>) {
        write!(
            output,
            "SEND\n{}\npersistent:true\nreceipt:{}\n\n",
            self.destination, self.sent
        )
        .unwrap();
        output.extend([body, b"\0"].concat());
        self.sent += 1;
    }

    fn acknowledge(&mut self, output: &mut Vec<u8>) {
        self.unacknowledged
            .take()
            .iter()
            .for_each(|id| write!(output, "ACK\nid:{id}\n\n\0").unwrap());
    }

    fn read(&mut self, input: &[u8], _: &mut Vec<u8>) -> Option<(usize, Option<Event>)> {
        let length = input.iter().position(|byte| *byte == 0)?;
        let (head, body) = str::from_utf8(&input[..length])
            .unwrap()
            .trim_start()
            .split_once("\n\n")
            .unwrap();
        let header = |name: &str| {
            head.lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
                .unwrap()
        };
        let event = match head.lines().next().unwrap() {
            "CONNECTED" => None,
            "RECEIPT" => Some(
                header("receipt-id")
                    .parse()
                    .map_or(Event::Ready, |number| Event::Confirmed(number..=number)),
            ),
            "MESSAGE" => {
                self.unacknowledged = Some(header("ack").to_owned());
                Some(Event::Delivery {
                    body: body.into(),
                    is_redelivered: header("redelivered") == "true",
                })
            }
            _ => Some(ended(&input[..length])),
        };
        Some((length + 1, event))
    }
}
