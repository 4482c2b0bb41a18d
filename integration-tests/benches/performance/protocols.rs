//! AMQP 1.0 and STOMP beside AMQP 0-9-1, with clients that differ only in their frames.

use std::thread;

use postern_integration_tests::pipelined::{
    Amqp1, Amqp091, Dialect, Event, Pipelined, Purpose, Stomp,
};

use crate::brokers::{Broker, Postern};
use crate::{median_ratio, seconds};

const MESSAGES: u64 = 300_000;
/// In each direction.
const WINDOW: u16 = 1000;
const ROUNDS: usize = 5;
const LEAST_RATIO: f64 = 0.7;

pub fn against_amqp_0_9_1() -> bool {
    let postern = Postern::start(1);
    let node = &postern.cluster[1];
    let mut queues = (0..).map(|number| format!("rate-{number}"));
    let mut ratio_of = |name, rate_of: &dyn Fn(&str) -> f64| {
        median_ratio(ROUNDS, ["AMQP 0-9-1", name], |side| {
            let queue = queues.next().unwrap();
            node.client().declare(&queue);
            postern.tidy();
            if side == 0 {
                rate_at::<Amqp091>(node.amqp_address(), &queue)
            } else {
                rate_of(&queue)
            }
        })
    };
    ratio_of("STOMP", &|queue| {
        rate_at::<Stomp>(&node.settings["stomp_addr"], queue)
    });
    ratio_of("AMQP 1.0", &|queue| {
        rate_at::<Amqp1>(node.amqp_address(), queue)
    }) >= LEAST_RATIO
}

/// From one publisher to one consumer, of 256 bytes.
fn rate_at<D: Dialect + Send>(address: &str, queue: &str) -> f64 {
    let connect = |purpose| Pipelined::<D>::connect(address, purpose).unwrap().ready();
    let (mut reader, mut writer) = (
        connect(Purpose::Consume {
            queue,
            prefetch: WINDOW,
        }),
        connect(Purpose::Publish { queue }),
    );
    let publish = move || {
        let (mut sent, mut confirmed) = (0, 0);
        while confirmed < MESSAGES {
            let goal = MESSAGES.min(confirmed + u64::from(WINDOW));
            (std::mem::replace(&mut sent, goal)..goal).for_each(|_| writer.publish(&[b'x'; 256]));
            for event in writer.next_events().unwrap() {
                let Event::Confirmed(numbers) = event else {
                    panic!("{event:?}")
                };
                confirmed += numbers.count() as u64;
            }
        }
    };
    let time = seconds(|| {
        thread::scope(|scope| {
            scope.spawn(publish);
            let mut received = 0;
            while received < MESSAGES {
                let events = reader.next_events().unwrap();
                assert!(
                    events
                        .iter()
                        .all(|event| matches!(event, Event::Delivery { .. }))
                );
                received += events.len() as u64;
                reader.acknowledge();
            }
        })
    });
    MESSAGES as f64 / time
}
