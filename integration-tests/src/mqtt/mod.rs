//! An MQTT 5 client that works packet by packet, and shares no code with the broker.

mod device;
mod exact;
mod packet;

pub use device::Device;
pub use exact::{ExactReceiver, ExactSender};
pub use packet::*;
