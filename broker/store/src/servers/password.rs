//! The password: the one given, or else that in libpq's password file.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::address::{Address, Host};
use super::url::Parameters;

pub enum Password {
    Given(String),
    /// Read at each login, so that it can change under a running node.
    InFiles {
        paths: Vec<PathBuf>,
        wanted: Entry,
    },
}

/// What a line `host:port:database:user:password` must match.
pub struct Entry {
    hosts: Vec<String>,
    port: String,
    database: String,
    user: String,
}

impl Password {
    pub fn new(parameters: &Parameters, address: &Address, database: &str, user: &str) -> Self {
        if let Some(password) = parameters.get("password") {
            return Self::Given(password.into());
        }
        let named = parameters.get("passfile").map(PathBuf::from);
        let paths: Vec<_> = named
            .into_iter()
            .chain(parameters.in_home(".pgpass"))
            .collect();
        for path in paths.iter().filter(|path| is_open_to_others(path)) {
            parameters.warn(format!(
                "the password file {path:?} is ignored, since others can use it; chmod 600 it"
            ));
        }
        let hosts = match &address.host {
            Host::Tcp { name, .. } => vec![name.clone(), format!("[{name}]")],
            Host::Socket(folder) => vec![folder.clone(), "localhost".into()],
        };
        let wanted = Entry {
            hosts,
            port: address.port.to_string(),
            database: database.into(),
            user: user.into(),
        };
        Self::InFiles { paths, wanted }
    }

    /// Empty if there is none.
    pub fn current(&self) -> String {
        match self {
            Self::Given(password) => password.clone(),
            Self::InFiles { paths, wanted } => paths
                .iter()
                .filter(|path| !is_open_to_others(path))
                .filter_map(|path| std::fs::read(path).ok())
                .find_map(|bytes| wanted.password_in(&String::from_utf8_lossy(&bytes)))
                .unwrap_or_default(),
        }
    }
}

fn is_open_to_others(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o077 != 0)
}

impl Entry {
    fn password_in(&self, text: &str) -> Option<String> {
        let fits = |field: &String, wanted: &String| field == "*" || field == wanted;
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .find_map(|line| {
                let [host, port, database, user, password] = fields(line).try_into().ok()?;
                let is_ours = self.hosts.iter().any(|wanted| fits(&host, wanted))
                    && fits(&port, &self.port)
                    && fits(&database, &self.database)
                    && fits(&user, &self.user);
                is_ours.then_some(password)
            })
    }
}

/// A backslash escapes what follows it. The password is all the rest of the line.
fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.push(characters.next().unwrap_or('\\')),
            ':' if fields.len() < 4 => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_fits_gives_the_password() {
        let wanted = Entry {
            hosts: vec!["::1".into()],
            port: "5".into(),
            database: "d".into(),
            user: "u".into(),
        };
        let others = "#*:*:*:*:no\nshort:line\nb:*:*:*:no\n*:6:*:*:no\n*:*:e:*:no\n*:*:*:v:no\n";
        assert_eq!(wanted.password_in(others), None);
        let text = format!("{others}\\:\\:1:5:*:u:a\\:b\\\\c\r\n*:*:*:*:later");
        assert_eq!(wanted.password_in(&text).unwrap(), "a:b\\c");
    }
}
