//! The node's one budget for messages, and its parts.
//!
//! Small messages are paced by shares, which shrink as their part fills and never make anyone wait for another.
//! Large ones are reserved whole. Each part that can be waited for is freed by something that needs none of it,
//! so no waits form a circle.

mod idle;
mod ingress;
mod pool;
mod share;
mod sizes;
mod unstored;

pub use idle::release_if_idle;
pub use ingress::{IngressMemory, IngressPermit, Occupancy};
pub use pool::{Pool, Reservation, STALL_CHECK_INTERVAL};
pub use share::{Budget, Share};
pub use sizes::{MAX_CREDIT, SMALL_BYTES, is_large};
pub use unstored::Unstored;

pub struct Memory {
    pub limit: usize,
    /// Large messages, from their first byte to their commit.
    pub incoming: IngressMemory,
    /// The requests that sessions have taken and not yet answered.
    pub requests: Budget,
    /// AMQP's transactions, until they are committed.
    pub transactions: Budget,
    /// Paces the copies that sessions send to queues. Those that leave the node count as `forwarded` where they land.
    pub copies: Budget,
    /// Other nodes' publishes, until they are committed here.
    pub forwarded: Pool,
    /// What is read in order to write it elsewhere, such as handoffs, dead letters and delayed messages. Commits free it.
    pub transit: Pool,
    /// The messages that queues keep at hand.
    pub caches: Budget,
    /// What consumers may be sent ahead of their sockets.
    pub credit: Budget,
    /// The buffers of clients' sockets.
    pub buffers: Budget,
    /// What polls have taken and their clients have yet to read.
    pub polls: Budget,
    /// Large deliveries, until they have left the socket. A client that holds others up gives its own back.
    pub outgoing: Pool,
    /// Broadcasts and direct replies, which cannot be read again. Nobody waits for it.
    pub unstored: Unstored,
    /// Answers that show messages without taking them. Nobody waits for it.
    pub browsing: Pool,
}

impl Memory {
    /// At least half of `limit` is for the parts other than `incoming`, even if that raises it.
    pub fn new(limit: usize, incoming: usize) -> Self {
        let rest = limit.saturating_sub(incoming).max(limit / 2);
        let sixty_fourths = |count: usize| rest / 64 * count;
        Self {
            limit: incoming + rest,
            incoming: IngressMemory::new(incoming),
            requests: Budget::new(sixty_fourths(3), 16 << 10..=4 << 20),
            transactions: Budget::new(sixty_fourths(19), 256 << 10..=64 << 20).giving_halves(),
            copies: Budget::new(sixty_fourths(6), SMALL_BYTES..=8 << 20),
            forwarded: Pool::new(sixty_fourths(6)),
            transit: Pool::new(sixty_fourths(4)),
            caches: Budget::new(sixty_fourths(3), 32 << 10..=2 << 20),
            // The last message that a consumer is sent may be as large as its credit again.
            credit: Budget::new(sixty_fourths(4), 32 << 10..=2 * MAX_CREDIT),
            buffers: Budget::new(sixty_fourths(2), 16 << 10..=256 << 10),
            polls: Budget::new(sixty_fourths(3), SMALL_BYTES..=4 << 20),
            outgoing: Pool::new(sixty_fourths(12)),
            unstored: Unstored::new(sixty_fourths(6)),
            browsing: Pool::new(sixty_fourths(2)),
        }
    }

    /// The bytes that each part holds, or has promised.
    pub fn held(&self) -> [(&'static str, usize); 12] {
        [
            ("incoming", self.incoming.held()),
            ("requests", self.requests.held()),
            ("transactions", self.transactions.held()),
            ("forwarded", self.forwarded.held()),
            ("transit", self.transit.held()),
            ("caches", self.caches.held()),
            ("credit", self.credit.held()),
            ("buffers", self.buffers.held()),
            ("polls", self.polls.held()),
            ("outgoing", self.outgoing.held()),
            ("unstored", self.unstored.held()),
            ("browsing", self.browsing.held()),
        ]
    }
}
