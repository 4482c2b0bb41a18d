//! AMQP 0-9-1.

mod bounds;
mod failures;
mod mapping;
mod suite;
mod with_lapin;
