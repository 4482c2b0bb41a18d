//! What Prometheus and health checks see.

mod monitored;
mod queues;
mod rabbitmq;
mod routes;
mod scrape;

pub use monitored::Monitored;
pub use routes::{Probed, routes};
