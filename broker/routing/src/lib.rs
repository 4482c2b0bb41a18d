//! Decides which queues get a message. Each exchange's bindings are compiled into a router for its type.

mod consistent_hash;
mod default;
mod direct;
mod fanout;
mod headers;
mod network;
mod router;
mod table;
mod topic;

pub use default::route as route_by_queue_name;
pub use network::Network;
pub use router::Destinations;
