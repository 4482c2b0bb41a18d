//! What Prometheus and health checks see.

mod queues;
mod routes;
mod scrape;

pub use routes::{Probed, routes};
pub use scrape::Monitored;
