//! A delivery that the client's window cannot take at once, and that goes out as the window opens.

use std::ops::Range;

use postern_protocol::amqp1::{Outbound, Sender, Standing, Window};
use tokio::time::Instant;

use super::handshake::SILENCE_LIMIT;
use crate::session::ClientDelivery;

/// The most that is added to the output at a time.
const STEP_BYTES: usize = 256 << 10;

pub struct Piecemeal {
    pub handle: u32,
    pub id: u32,
    pub is_settled: bool,
    pub handed: ClientDelivery,
    pub standing: Standing,
    pub unsent_frames: Range<u32>,
    pub moved_at: Instant,
}

impl Piecemeal {
    /// Returns whether it has all been written.
    pub fn go_on(&mut self, window: &mut Window, sender: &mut Sender<'_>) -> bool {
        let Range { start, end } = self.unsent_frames;
        let count = (end - start)
            .min(window.remaining)
            .min(sender.frames_for(STEP_BYTES));
        if count > 0 {
            let outbound = Outbound::of(&self.handed.message, &self.standing);
            sender.transfer_frames(
                self.handle,
                self.id,
                self.is_settled,
                &outbound.parts(),
                start..start + count,
            );
            window.spend(count);
            (self.unsent_frames.start, self.moved_at) = (start + count, Instant::now());
        }
        self.unsent_frames.is_empty()
    }

    /// A large message holds memory that other clients need.
    pub fn deadline(&self) -> Option<Instant> {
        self.handed
            .large_send
            .as_ref()
            .map(|_| self.moved_at + SILENCE_LIMIT)
    }
}
