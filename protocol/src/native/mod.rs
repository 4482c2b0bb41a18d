//! The native protocol: MessageX version 1, and what Postern adds to it.

mod answer;
pub mod client;
mod command;
mod declare;
mod error;
mod event;
mod field;
pub mod frame;
mod properties;
mod publish;
mod request;

pub use answer::{Answer, Rejection, write_response};
pub use command::{Binding, Change, Command, Connect, Tag, Verb};
pub use error::{Code, Failure};
pub use event::{Delivered, FrameLimit, write_consumer_cancelled, write_error_event};
pub use publish::Publish;
pub use request::{Request, Violation};

pub const VERSION: u32 = 1;

#[cfg(test)]
mod tests;
