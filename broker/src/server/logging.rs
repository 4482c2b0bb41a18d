//! Structured logs on standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use crate::server::settings::{LogFormat, LogLevel, Settings};

/// Starts logging and reports the warnings that loading the settings gave.
pub fn init(settings: &Settings) {
    // Reporting a failed write on the same closed standard error would panic.
    let output = fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false);
    let output = match settings.log_format {
        LogFormat::Text => output.with_ansi(wants_colour()).boxed(),
        LogFormat::Json => output.json().flatten_event(true).boxed(),
    };
    let subscriber = tracing_subscriber::registry()
        .with(output)
        .with(filter(settings.log_level));
    if tracing::subscriber::set_global_default(subscriber).is_err() {
        tracing::debug!("logging had already started");
    }
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
}

fn wants_colour() -> bool {
    io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn filter(level: LogLevel) -> Targets {
    let most_verbose = match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    // It logs an error for every heartbeat to a peer that is down.
    let openraft = match level {
        LogLevel::Trace => most_verbose,
        _ => LevelFilter::OFF,
    };
    Targets::new()
        .with_default(most_verbose)
        .with_target("openraft", openraft)
        // It can log statements and the parameters of the database URL.
        .with_target("sqlx", LevelFilter::OFF)
        .with_target("actix_server", most_verbose.min(LevelFilter::WARN))
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn noisy_and_revealing_libraries_are_filtered() {
        let debug = filter(LogLevel::Debug);
        let trace = filter(LogLevel::Trace);
        assert!(debug.would_enable("postern::queue", &Level::DEBUG));
        assert!(!debug.would_enable("postern::queue", &Level::TRACE));
        assert!(!debug.would_enable("openraft::replication", &Level::ERROR));
        assert!(trace.would_enable("openraft::replication", &Level::TRACE));
        assert!(!trace.would_enable("sqlx_postgres::options::parse", &Level::ERROR));
        assert!(!trace.would_enable("actix_server::builder", &Level::INFO));
        assert!(!filter(LogLevel::Error).would_enable("actix_server::builder", &Level::WARN));
    }
}
