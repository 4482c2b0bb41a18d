//! Finds PostgreSQL's server programs.

use std::collections::HashSet;
use std::env;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::PrivateDatabaseError;
use super::account::Account;

const SUPPORTED_VERSIONS: RangeInclusive<u32> = 14..=18;

/// Debian, Red Hat, Homebrew (Apple silicon, Intel, Linux) and Postgres.app.
const VERSIONED_FOLDERS: [&str; 6] = [
    "/usr/lib/postgresql/{}/bin",
    "/usr/pgsql-{}/bin",
    "/opt/homebrew/opt/postgresql@{}/bin",
    "/usr/local/opt/postgresql@{}/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql@{}/bin",
    "/Applications/Postgres.app/Contents/Versions/{}/bin",
];
const SYSTEM_FOLDERS: [&str; 4] = [
    "/usr/bin",
    "/usr/local/pgsql/bin",
    "/opt/conda/bin",
    "/opt/postern/postgresql/bin",
];
const HOME_FOLDERS: [&str; 5] = [
    ".local/share/postern/postgresql/bin",
    "miniforge3/bin",
    "miniconda3/bin",
    "anaconda3/bin",
    "micromamba/bin",
];

pub(super) struct Programs {
    pub folder: PathBuf,
    pub major_version: u32,
}

/// The first installation that `account` can run, of the given major version or else any supported one.
pub(super) fn find(
    account: Account,
    version: Option<u32>,
) -> Result<Programs, PrivateDatabaseError> {
    let mut seen = HashSet::new();
    let installations = candidate_folders()
        .into_iter()
        .filter_map(|folder| folder.join("postgres").canonicalize().ok())
        .filter_map(|program| program.parent().map(Path::to_owned))
        .filter(|folder| folder.join("initdb").is_file() && seen.insert(folder.clone()))
        .map(|folder| (major_version_in(&folder, account), folder));
    choose(installations, version)
}

fn choose(
    installations: impl IntoIterator<Item = (Option<u32>, PathBuf)>,
    wanted: Option<u32>,
) -> Result<Programs, PrivateDatabaseError> {
    let acceptable = wanted.map_or(SUPPORTED_VERSIONS, |version| version..=version);
    let mut reasons = Vec::new();
    for (version, folder) in installations {
        match version {
            Some(major_version) if acceptable.contains(&major_version) => {
                return Ok(Programs {
                    folder,
                    major_version,
                });
            }
            Some(other) => reasons.push(format!("{folder:?} holds version {other}")),
            None => reasons.push(format!(
                "the user that runs the database cannot run the programs in {folder:?}"
            )),
        }
    }
    let passed_over = if reasons.is_empty() {
        String::new()
    } else {
        format!(" ({})", reasons.join("; "))
    };
    Err(match wanted {
        Some(version) => PrivateDatabaseError::VersionMissing {
            version,
            passed_over,
        },
        None => PrivateDatabaseError::ProgramsMissing { passed_over },
    })
}

fn candidate_folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<_> = env::split_paths(&path).collect();
    folders.extend(printed_by(Command::new("pg_config").arg("--bindir")).map(PathBuf::from));
    for version in SUPPORTED_VERSIONS.rev() {
        folders.extend(
            VERSIONED_FOLDERS.map(|pattern| pattern.replace("{}", &version.to_string()).into()),
        );
    }
    folders.extend(SYSTEM_FOLDERS.map(PathBuf::from));
    folders.extend(env::var_os("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("bin")));
    if let Some(home) = env::home_dir() {
        folders.extend(HOME_FOLDERS.map(|folder| home.join(folder)));
    }
    folders.retain(|folder| folder.is_absolute());
    folders
}

fn major_version_in(folder: &Path, account: Account) -> Option<u32> {
    let mut postgres = account.command(&folder.join("postgres"));
    parse_major_version(&printed_by(postgres.arg("--version"))?)
}

fn parse_major_version(banner: &str) -> Option<u32> {
    let (_, version) = banner.split_once(") ")?;
    let major = version.split(|c: char| !c.is_ascii_digit()).next()?;
    major.parse().ok()
}

fn printed_by(command: &mut Command) -> Option<String> {
    let output = command.output().ok();
    let output = output.filter(|output| output.status.success())?;
    Some(str::from_utf8(&output.stdout).ok()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose_among(versions: &[u32], wanted: Option<u32>) -> Result<u32, String> {
        let installation = |version: &u32| (Some(*version), format!("/pg{version}").into());
        choose(versions.iter().map(installation), wanted)
            .map(|programs| programs.major_version)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn reads_the_version_of_any_build() {
        let debian = "postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)";
        assert_eq!(parse_major_version(debian), Some(15));
        let beta = "postgres (PostgreSQL) 18beta1";
        assert_eq!(parse_major_version(beta), Some(18));
        assert_eq!(parse_major_version("something else"), None);
    }

    #[test]
    fn new_data_takes_the_first_supported_version_and_old_data_its_own() {
        assert_eq!(choose_among(&[13, 19, 15, 18], None), Ok(15));
        assert_eq!(choose_among(&[15, 18], Some(18)), Ok(18));
    }

    #[test]
    fn a_missing_version_says_what_to_install() {
        let message = choose_among(&[15], Some(14)).unwrap_err();
        assert!(message.contains("postgresql-14"), "{message}");
        assert!(message.contains("holds version 15"), "{message}");
        let message = choose_among(&[], None).unwrap_err();
        assert!(message.contains("apt install"), "{message}");
        assert!(message.contains("database_url"), "{message}");
    }
}
