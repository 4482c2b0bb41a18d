//! MQTT's sessions, which belong to the cluster and not to a node.
//!
//! A session is a queue, its bindings, and a row with a record. Whoever changes the row names the version that it
//! has read, so of two connections, or a connection and the leader, only one goes on.

mod claim;
mod ending;
mod record;
mod rows;
mod upkeep;

pub use claim::{Claim, Claimed, TAKEN_OVER, Tenure, claim};
pub use record::{Farewell, Handshakes, Will};
pub use rows::{Effects, MqttSessions, RowError, Stored};
pub use upkeep::keep_up;
