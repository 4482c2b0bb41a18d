//! What operators do with single messages: publish, browse, read, and read a stream.

mod answer;
mod browse;
mod contents;
mod get;
mod import;
mod publish;
mod stream;

use crate::frontends::web::Route;

pub use import::{ImportReport, ImportedMessage};

pub fn routes() -> Vec<Route> {
    let resources = [
        publish::routes,
        browse::routes,
        get::routes,
        import::routes,
        stream::routes,
    ];
    resources.into_iter().flat_map(|routes| routes()).collect()
}
