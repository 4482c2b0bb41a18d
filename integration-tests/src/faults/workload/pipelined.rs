//! Publishers and consumers over AMQP 1.0 and STOMP.

use super::{BATCH, Client, IDLE_CHECK};
use crate::pipelined::{Dialect, Event, Pipelined, Purpose};

const PREFETCH: u16 = 32;

fn connect<D: Dialect>(address: &str, purpose: Purpose<'_>) -> Option<Pipelined<D>> {
    let connection = Pipelined::connect(address, purpose)?;
    connection
        .stream
        .set_read_timeout(Some(IDLE_CHECK))
        .ok()
        .map(|()| connection)
}

pub fn publish<D: Dialect>(
    client: &Client,
    address: &str,
    queues: &'static [&'static str; 1],
) -> Option<()> {
    let mut connection = connect::<D>(address, Purpose::Publish { queue: queues[0] })?;
    client
        .patiently(|| connection.next_events())
        .filter(|events| events[..] == [Event::Ready])?;
    for first in client.batches() {
        let ids =
            Vec::from_iter((first..first + BATCH).map(|number| client.sending(number, queues)));
        ids.iter()
            .for_each(|id| connection.publish(id.body().to_string().as_bytes()));
        let mut unconfirmed = BATCH;
        while unconfirmed > 0 {
            for event in client.patiently(|| connection.next_events())? {
                let Event::Confirmed(numbers) = event else {
                    return None;
                };
                for number in numbers {
                    client.confirmed(ids[(number - first) as usize]);
                    unconfirmed -= 1;
                }
            }
        }
    }
    Some(())
}

pub fn consume<D: Dialect>(client: &Client, address: &str, queue: &'static str) -> Option<()> {
    let mut connection = connect::<D>(
        address,
        Purpose::Consume {
            queue,
            prefetch: PREFETCH,
        },
    )?;
    loop {
        let events = client.patiently(|| connection.next_events())?;
        let mut held = 0;
        for event in events {
            match event {
                Event::Ready => client.subscribed(queue),
                Event::Delivery {
                    body,
                    is_redelivered,
                } => {
                    client.saw(
                        queue,
                        str::from_utf8(&body).unwrap().parse().unwrap(),
                        Some(is_redelivered),
                        None,
                    );
                    held += 1;
                }
                _ => return None,
            }
        }
        client.note_holding(held, PREFETCH.into());
        connection.acknowledge();
    }
}
