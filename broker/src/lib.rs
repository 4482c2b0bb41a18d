//! The Postern broker's upper layers. Each uses only those after it: `cli`, `server`, `frontends`, `admin`,
//! `session` and `engine`. The layers below those are crates of their own.

mod admin;
pub mod cli;
mod engine;
mod frontends;
mod server;
mod session;

pub use server::{embedded, private_database, settings};
