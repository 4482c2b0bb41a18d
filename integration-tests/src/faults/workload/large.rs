//! A flow with bodies of up to 8 MiB, each of which its consumer compares with what was sent.

use std::sync::LazyLock;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::amqp::{self, answer};
use super::{BATCH, Client};
use crate::amqp::plain;
use crate::faults::history::{Inspection, MessageId};

pub const QUEUE: &str = "large";
const LARGEST: usize = 8 << 20;
const LARGE_SIZES: [usize; 6] = [LARGEST, 70_000, 1_000_003, 250_000, 3_000_001, 524_288];
/// The small ones in between set the pace, and show quickly that the flow is served.
const SMALL_SIZE: usize = 100;
const MESSAGES_PER_LARGE_ONE: u64 = 48;
const ID_BYTES: usize = size_of::<u64>();
const SHIFTS: usize = 65_521;

/// It does not compress, and parts that change places show.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; LARGEST + SHIFTS];
    StdRng::seed_from_u64(0).fill(&mut noise[..]);
    noise
});

/// What follows the id in a body.
fn filling(id: MessageId) -> &'static [u8] {
    let place = id.number / BATCH;
    let size = match place % MESSAGES_PER_LARGE_ONE {
        0 if place > 0 => {
            LARGE_SIZES[(id.flow + place / MESSAGES_PER_LARGE_ONE) as usize % LARGE_SIZES.len()]
        }
        _ => SMALL_SIZE,
    };
    &NOISE[id.body() as usize % SHIFTS..][..size - ID_BYTES]
}

pub fn publish(client: &Client) -> Option<()> {
    let amqp = amqp::connect(client)?;
    answer(amqp.confirm_select(Default::default()))?;
    for number in client.batches() {
        let id = client.sending(number, &[QUEUE]);
        let body = [&id.body().to_be_bytes(), filling(id)].concat();
        let confirm = answer(amqp.basic_publish(
            "".into(),
            QUEUE.into(),
            Default::default(),
            &body,
            plain(),
        ))?;
        answer(confirm).filter(|confirm| confirm.is_ack())?;
        client.confirmed(id);
    }
    Some(())
}

pub fn consume(client: &Client) -> Option<()> {
    amqp::take(client, &amqp::connect(client)?, QUEUE, 4, |body| {
        let (head, rest) = body
            .split_first_chunk()
            .expect("a body is too short to say which it is");
        let id = MessageId::from_body(u64::from_be_bytes(*head));
        let inspection = Inspection {
            id,
            bytes: body.len(),
            was_whole: rest == filling(id),
        };
        client.history().inspections.push(inspection);
        id.body()
    })
}
