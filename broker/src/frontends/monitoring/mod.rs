//! What Prometheus and health checks see.

mod queues;
mod rabbitmq;
mod routes;
mod scrape;

pub use routes::{Probed, routes};
pub use scrape::Monitored;
