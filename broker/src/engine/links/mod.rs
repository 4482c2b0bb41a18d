//! The links between nodes, which carry sessions' operations to queues that other nodes own.

mod frame;
mod outbound;
mod reply_address;
mod reply_quota;

pub use frame::{Frame, Question, SoughtMessages, Watched};
pub use outbound::{Links, OutboundLink};
pub use reply_address::{REPLY_QUEUE, ReplyAddress};
pub use reply_quota::{ReplyQuota, WaitingReply};
