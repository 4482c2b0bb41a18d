//! The one API that every client protocol translates onto. It checks permissions, and hides where queues live.
//!
//! Changes to the catalog are async calls on a [`Client`]. Publishes and settlements are pipelined through a
//! [`Session`]: each brings a token of the protocol's choosing, which comes back with its outcome, in order.

mod attachments;
mod audit;
pub mod auth;
mod client;
mod connections;
mod delivery;
mod error;
mod first_uses;
mod outbound;
mod pipeline;
mod poller;
mod schedule_spec;
mod sessions;
mod webhook_spec;

pub use attachments::{QueueAccess, SentFlag};
pub use audit::{ActionOutcome, AuditTrail, Auditor, Entry};
pub use client::{Bound, Client, NamedBinding};
pub use connections::*;
pub use delivery::{
    ClientDelivery, Consumer, DeliveryInfo, DeliveryTag, LargeSend, Loader, MessageReader, Notice,
    Source, Tags, UNLIMITED_PREFETCH,
};
pub use error::{SessionError, unless_refused};
pub use first_uses::FirstUses;
pub use outbound::OutboundHosts;
pub use pipeline::{Acks, Copies, Done, OutboxResources, Outcome, Published, Session, Subscriber};
pub use poller::{PollTerms, Polled, Poller};
pub use schedule_spec::{ScheduleSpec, ShownSchedule};
pub use sessions::Sessions;
pub use webhook_spec::{WebhookSpec, endpoint_of, endpoint_url, shown_url};

pub use crate::engine::{Mailbox, REPLY_QUEUE, SoughtMessages};
