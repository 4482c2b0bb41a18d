//! Watching topics, by server-sent events and over a WebSocket. Each connection is a task that writes to an `Output`.

mod event_stream;
mod frames;
mod lifetime;
mod output;
mod socket;
mod wording;

use crate::frontends::web::Route;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/stream/{topic:.*}", event_stream::open)
            .summary("Watch a topic, or all that match a wildcard, without taking anything")
            .or(
                200,
                "Server-sent events: first the status connected, and then each message",
            ),
        Route::get("/ws", socket::open)
            .summary("Watch topics and publish over a WebSocket")
            .or(
                101,
                "It takes the actions subscribe, unsubscribe, publish and ping",
            ),
    ]
}
