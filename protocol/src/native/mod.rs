//! The native protocol: MessageX version 1, and what Postern adds to it.

mod answer;
mod change;
pub mod client;
mod command;
mod error;
mod event;
mod field;
pub mod frame;
mod properties;
mod publish;
mod request;
mod scheduling;
mod tag;
mod verb;

pub use answer::{Answer, Rejection, write_response};
pub use change::{Binding, Change};
pub use command::{Command, Connect};
pub use error::{Code, Failure};
pub use event::{Delivered, FrameLimit, write_consumer_cancelled, write_error_event};
pub use publish::Publish;
pub use request::{Request, Violation};
pub use scheduling::Scheduling;
pub use tag::Tag;
pub use verb::Verb;

pub const VERSION: u32 = 1;

#[cfg(test)]
mod tests;
