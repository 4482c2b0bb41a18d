//! A model of PostgreSQL and of a node's store on it. `contract` holds it to the real ones.
//!
//! `tables` are the rows. `server` is what happens around a statement: locks, the standby, restarts and promotions.
//! `driver` is a node's way to the server, and the other files are the store's statements.

mod catalog_copy;
mod commits;
mod driver;
mod group_commits;
mod mqtt;
mod reads;
mod receipts;
mod relay;
mod scheduling;
mod server;
mod tables;

pub use driver::Driver;
pub use group_commits::start_writers;
pub use server::Database;
