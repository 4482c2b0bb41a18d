//! Figures and connections of the whole cluster, as any node shows them to operators.

mod gathering;
mod history;

pub use gathering::{ClusterStats, Report, Summary};
pub use history::{Figures, History, Sample};
