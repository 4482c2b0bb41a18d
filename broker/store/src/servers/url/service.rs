//! libpq's service file: named sections of `keyword=value` lines.

use std::path::{Path, PathBuf};

use super::UrlError;

/// libpq has one of these compiled in: Debian's, Red Hat's, or that of a build from source.
const SYSTEM_FOLDERS: [&str; 3] = [
    "/etc/postgresql-common",
    "/etc/sysconfig/pgsql",
    "/usr/local/pgsql/etc",
];

/// Looks up a variable of the environment.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

type Section = Vec<(String, String)>;

/// From the user's file, or else from the system's.
pub fn read(
    name: &str,
    in_home: Option<PathBuf>,
    variables: Variables,
) -> Result<Section, UrlError> {
    let users_file = variables("PGSERVICEFILE").map(PathBuf::from).or(in_home);
    let folders =
        variables("PGSYSCONFDIR").map_or(SYSTEM_FOLDERS.map(String::from).into(), |one| vec![one]);
    let system_files = folders
        .iter()
        .map(|folder| Path::new(folder).join("pg_service.conf"));
    for path in users_file.into_iter().chain(system_files) {
        let Ok(text) = std::fs::read_to_string(&path) else {
            continue;
        };
        if let Some(section) = section(&text, name) {
            return section.map_err(|line| UrlError::ServiceLine { path, line });
        }
    }
    Err(UrlError::NoService)
}

/// An error is the number of a bad line.
fn section(text: &str, name: &str) -> Option<Result<Section, usize>> {
    let heading = format!("[{name}]");
    let mut lines = text.lines().map(str::trim).zip(1..);
    lines.find(|(line, _)| line.starts_with(&heading))?;
    let pairs = lines
        .take_while(|(line, _)| !line.starts_with('['))
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| {
            line.split_once('=')
                .map(|(name, value)| (name.into(), value.into()))
                .ok_or(number)
        });
    Some(pairs.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_ends_at_the_next() {
        let text = "[a]\n# note\n\n host=x \noptions=-c a=1\n[ab]\nhost=y\nbroken\n";
        let expected = vec![
            ("host".into(), "x".into()),
            ("options".into(), "-c a=1".into()),
        ];
        assert_eq!(section(text, "a"), Some(Ok(expected)));
        assert_eq!(section(text, "ab"), Some(Err(8)));
        assert_eq!(section(text, "b"), None);
    }
}
