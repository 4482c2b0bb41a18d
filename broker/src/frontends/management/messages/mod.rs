//! What operators do with single messages: publish, browse, search, read, and read a stream.

mod answer;
mod browse;
mod contents;
mod get;
mod import;
mod position;
mod publish;
mod search;
mod stream;
mod stuck_keys;

use crate::frontends::web::Route;

pub use import::{ImportReport, ImportedMessage};
pub use position::location;

pub fn routes() -> Vec<Route> {
    let resources = [
        publish::routes,
        browse::routes,
        get::routes,
        import::routes,
        search::routes,
        stream::routes,
        stuck_keys::routes,
    ];
    resources.into_iter().flat_map(|routes| routes()).collect()
}
