//! The actors that run queues and exchanges, and what carries messages between them.

mod arbiters;
mod consuming;
mod direct_replies;
mod exchange;
mod links;
mod metrics;
mod numbers;
mod owners;
mod peer_server;
mod queue;
mod relay;
mod retries;
mod scheduler;
mod unroutable;
mod upkeep;
mod watching;

pub use arbiters::Arbiters;
pub use consuming::{Consuming, Listing};
pub use direct_replies::{DirectReplies, Mailbox};
pub use exchange::Exchanges;
pub use links::{Links, Question, REPLY_QUEUE, ReplyAddress, SoughtMessages, Watched};
pub use metrics::{Metrics, register};
pub use numbers::UniqueNumbers;
pub use owners::{OwnerHandle, Owners};
pub use peer_server::PeerServer;
pub use queue::{QueueResources, QueueStats, Queues, RelayRequests, model_death};
pub use relay::{DeadLetterRelay, DeadLetterRouter, HandoffRelay, InboxRelay, KnownMasks};
pub use retries::Retries;
pub use scheduler::Scheduler;
pub use unroutable::{UNROUTABLE_OUTCOMES, Unroutable, UnroutableFigures};
pub use upkeep::Upkeep;
pub use watching::{Feeds, OpenTap, Reader, Sighting, Taps, TooManyFeeds};
