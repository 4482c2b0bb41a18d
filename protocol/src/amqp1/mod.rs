//! AMQP 1.0, as RabbitMQ 4 speaks it.
//!
//! The codec borrows from its input and decodes a value only when it is asked to, so a message keeps its bytes.

pub mod address;
mod condition;
mod descriptor;
pub mod encode;
mod filter;
mod frame;
mod inbound;
mod item;
mod outbound;
mod performative;
mod sections;
mod sender;

pub use condition::{Condition, Failure};
pub use filter::Filters;
pub use frame::{Frame, PROTOCOL_HEADER, SASL_HEADER, SMALLEST_MAX_FRAME_SIZE};
pub use item::Item;
pub use outbound::{Outbound, Standing};
pub use performative::{
    Attach, Begin, Disposition, Flow, LinkFlow, Open, Outcome, Performative, Terminus, Transfer,
};
pub use sections::{Properties, Sections};
pub use sender::{Answer, AttachTerms, Sender, Window};

#[cfg(test)]
mod tests;
