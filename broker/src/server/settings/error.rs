//! The error of loading the settings.

use std::io;
use std::path::PathBuf;

/// Why the settings were refused. No variant holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("cannot read the settings file {path:?}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("the settings file {path:?} {problem}")]
    Malformed { path: PathBuf, problem: String },
    #[error("unknown key {key:?} in the settings file {path:?}; {hint}")]
    UnknownKey {
        key: String,
        path: PathBuf,
        hint: String,
    },
    #[error("{key} (from {origin}) {problem}")]
    Invalid {
        key: &'static str,
        origin: String,
        problem: String,
    },
    #[error(transparent)]
    Merge(#[from] config::ConfigError),
}

impl SettingsError {
    pub(super) fn invalid(key: &'static str, origin: &str, problem: impl Into<String>) -> Self {
        Self::Invalid {
            key,
            origin: origin.to_owned(),
            problem: problem.into(),
        }
    }
}
