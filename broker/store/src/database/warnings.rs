//! Catches the warnings that PostgreSQL sends during a call. sqlx passes them on only as log events.

use std::cell::Cell;
use std::fmt::Debug;
use std::sync::LazyLock;

use tracing::field::Field;
use tracing::instrument::WithSubscriber;
use tracing::{Dispatch, Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

tokio::task_local! {
    static WARNING: Cell<Option<String>>;
}

static LISTENER: LazyLock<Dispatch> = LazyLock::new(|| {
    let warnings = Targets::new().with_target("sqlx::postgres::notice", Level::WARN);
    Dispatch::new(tracing_subscriber::registry().with(Listener).with(warnings))
});

struct Listener;

impl<S: Subscriber> Layer<S> for Listener {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, text: &dyn Debug| {
            _ = WARNING.try_with(|warning| warning.set(Some(format!("{text:?}"))));
        });
    }
}

/// Returns the call's output, and its last warning.
pub async fn catch_warning<T>(call: impl Future<Output = T>) -> (T, Option<String>) {
    let listening = async {
        let output = call.with_subscriber(LISTENER.clone()).await;
        (output, WARNING.with(Cell::take))
    };
    WARNING.scope(Cell::new(None), listening).await
}
