//! The way of a message from its queue's reply to the client, and what the client has yet to settle.

mod consumers;
mod credit;
mod loading;
mod recipient;
mod unsettled;

pub use consumers::{Arrived, Consumer, Consumers, Notice, UNLIMITED_PREFETCH};
pub use loading::{LargeSend, Loader, MessageReader, Source};
pub use recipient::{ClientDelivery, DeliveryInfo, Recipient, receipt_of, reference_to};
pub use unsettled::{DeliveryTag, Tags, Unsettled, UnsettledDelivery};
