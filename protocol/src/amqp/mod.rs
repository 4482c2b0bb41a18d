//! AMQP 0-9-1, as RabbitMQ speaks it.
//!
//! The codec borrows from its input and leaves tables encoded. The `amq-protocol` crate does neither, and
//! follows nested tables to any depth.

mod code;
pub mod content;
pub mod frame;
mod json;
mod method;
mod properties;
mod sasl;
mod table;
mod wire;

pub use code::{Code, Failure};
pub use json::JsonProperties;
pub use method::Method;
pub use properties::Properties;
pub use sasl::credentials;
pub use table::{FieldTable, encode_entries, encode_table};
pub use wire::{DecodeError, MethodId};

#[cfg(test)]
mod tests;
