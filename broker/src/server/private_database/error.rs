//! The error of starting the private database.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum PrivateDatabaseError {
    #[error(
        "found no PostgreSQL 14 to 18 server programs{passed_over}. Install them (apt install postgresql, \
         dnf install postgresql-server or brew install postgresql@18), put their folder on PATH, or set \
         database_url to use another PostgreSQL"
    )]
    ProgramsMissing { passed_over: String },
    #[error(
        "the private database was made by PostgreSQL {version}, whose programs were not found{passed_over}. \
         Install that version (apt install postgresql-{version} or brew install postgresql@{version}), put its \
         folder on PATH, or set database_url to use another PostgreSQL"
    )]
    VersionMissing { version: u32, passed_over: String },
    #[error("another Postern is using {0:?}; stop it, or give this one its own data_dir")]
    InUse(PathBuf),
    #[error(
        "PostgreSQL does not run as root, and the `id` command found no user postgres or nobody; add one, run Postern as an \
         ordinary user, or set database_url"
    )]
    NoAccount,
    #[error(
        "{0:?} does not name a PostgreSQL version; restore the folder from a backup, or use a new data_dir"
    )]
    Damaged(PathBuf),
    #[error("cannot {action} {path:?}: {cause}")]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("initdb could not create the private database: {0:?}")]
    Initialise(String),
    #[error("the private PostgreSQL did not start: {0}")]
    Start(String),
    #[error(
        "PostgreSQL processes from an earlier run still hold {0:?}; find them with fuser or lsof, end them, \
         and try again"
    )]
    LeftoverProcesses(PathBuf),
}

/// For `map_err`: says what was being done, and to which path.
pub(super) fn cannot(
    action: &'static str,
    path: &Path,
) -> impl FnOnce(io::Error) -> PrivateDatabaseError {
    move |cause| PrivateDatabaseError::Io {
        action,
        path: path.to_owned(),
        cause,
    }
}
