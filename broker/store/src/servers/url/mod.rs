//! libpq's parameters, from the URL, then its service, then the `PG*` variables.

mod error;
mod keywords;
mod service;
mod syntax;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

pub use self::error::UrlError;
use self::keywords::{KEYWORDS, WITHOUT_EFFECT};
use self::service::Variables;
pub use self::syntax::{Syntax, depends_on_syntax};

/// Not `Debug`, since it holds the password.
#[derive(Default)]
pub struct Parameters {
    values: BTreeMap<&'static str, String>,
    /// How to name each unknown parameter that seems to ask for TLS.
    pub unknown_tls_demands: Vec<String>,
    home: Option<PathBuf>,
    warnings: RefCell<BTreeSet<String>>,
}

impl Parameters {
    pub fn read(url: &str, syntax: Syntax, variables: Variables) -> Result<Self, UrlError> {
        let home = variables("HOME")
            .map(PathBuf::from)
            .or_else(std::env::home_dir);
        let mut parameters = Self {
            home,
            ..Self::default()
        };
        let parts = syntax::split(url, syntax)?;
        parameters.values.extend(parts.before_query);
        parameters.add(parts.query);

        let service = parameters.values.get("service").cloned();
        let service = service.or_else(|| variables("PGSERVICE"));
        if let Some(name) = service.filter(|name| !name.is_empty()) {
            let from_url = std::mem::take(&mut parameters.values);
            let users_file = parameters.in_home(".pg_service.conf");
            parameters.add(service::read(&name, users_file, variables)?);
            parameters.values.extend(from_url);
        }
        for (keyword, variable) in KEYWORDS {
            if let Some(value) = variable.and_then(variables) {
                parameters.values.entry(keyword).or_insert(value);
            }
        }
        if variables("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            let mode = parameters.values.entry("sslmode");
            mode.or_insert("require".into());
        }
        parameters.warn_of_what_has_no_effect();
        Ok(parameters)
    }

    /// An empty value hides its variable, and then counts as none.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.values
            .get(keyword)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// The meaning of the parameter's value, which must be one of `choices`.
    pub fn choice<T: Copy>(
        &self,
        keyword: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, UrlError> {
        let Some(value) = self.get(keyword) else {
            return Ok(None);
        };
        if let Some((_, meaning)) = choices.iter().find(|it| keywords::are_alike(it.0, value)) {
            return Ok(Some(*meaning));
        }
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let expected = format!("one of {}", names.join(", "));
        Err(UrlError::Value { keyword, expected })
    }

    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.home.as_ref().map(|home| home.join(path))
    }

    pub fn warn(&self, warning: impl Into<String>) {
        self.warnings.borrow_mut().insert(warning.into());
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().iter().cloned().collect()
    }

    fn add(&mut self, pairs: Vec<(String, String)>) {
        let mut follows_password = false;
        for (name, value) in pairs {
            if let Some(setting) = keywords::setting_in(&name) {
                let escaped = format!("{setting}={value}")
                    .replace('\\', r"\\")
                    .replace(' ', r"\ ");
                self.add_options(&format!("-c {escaped}"));
                continue;
            }
            match keywords::find(&name) {
                Some("options") => self.add_options(&value),
                // As in JDBC.
                Some("ssl") if value.is_empty() => _ = self.values.insert("ssl", "true".into()),
                Some(keyword) => {
                    follows_password = keyword.ends_with("password");
                    self.values.insert(keyword, value);
                }
                None => {
                    // After an unescaped `&`, the name is a piece of the password.
                    let shown = if follows_password {
                        "after the password".into()
                    } else {
                        format!("{name:?}")
                    };
                    self.warn(format!(
                        "the parameter {shown} is unknown, and has no effect"
                    ));
                    if keywords::seems_to_ask_for_tls(&name, &value) {
                        self.unknown_tls_demands.push(shown);
                    }
                }
            }
        }
    }

    fn add_options(&mut self, more: &str) {
        let options = self.values.entry("options").or_default();
        if !options.is_empty() {
            options.push(' ');
        }
        options.push_str(more);
    }

    fn warn_of_what_has_no_effect(&self) {
        for (keyword, reason) in WITHOUT_EFFECT {
            if self.get(keyword).is_some() {
                self.warn(format!("{keyword} has no effect, since {reason}"));
            }
        }
        let wanted = self.get("target_session_attrs");
        if !matches!(wanted, None | Some("any" | "read-write" | "primary")) {
            self.warn("target_session_attrs has no effect, since Postern needs the host that takes writes");
        }
    }

    /// With no variables, and no files in the home folder.
    #[cfg(test)]
    pub fn of(url: &str) -> Self {
        Self::with(url, &[])
    }

    #[cfg(test)]
    pub fn with(url: &str, variables: &[(&str, &str)]) -> Self {
        let variable = |name: &str| {
            let mut all = variables.iter().chain(&[("HOME", "/nonexistent")]);
            all.find(|(known, _)| *known == name)
                .map(|(_, value)| value.to_string())
        };
        Self::read(url, Syntax::Libpq, &variable).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_query_counts_over_the_rest_of_the_url_and_both_over_variables() {
        let variables = [
            ("PGUSER", "c"),
            ("PGPASSWORD", "c"),
            ("PGAPPNAME", "c"),
            ("PGSSLCERT", "c"),
        ];
        let parameters = Parameters::with("postgres://a:a@h?user=b&sslcert=", &variables);
        let values = ["user", "password", "application_name", "sslcert"]
            .map(|keyword| parameters.get(keyword));
        assert_eq!(values, [Some("b"), Some("a"), Some("c"), None]);
    }

    #[test]
    fn options_add_up() {
        let parameters =
            Parameters::of(r"postgres://h?options=-c%20a%3D1&options[b]=x+y\&options=-cc=3");
        assert_eq!(parameters.get("options"), Some(r"-c a=1 -c b=x\ y\\ -cc=3"));
    }

    #[test]
    fn warnings_name_parameters_and_never_their_values() {
        let warnings =
            Parameters::of("postgres://h?token=hunter2&keepalives_idle=77&gssencmode=prefer")
                .warnings();
        assert_eq!(warnings.len(), 2);
        assert!(
            warnings[0].starts_with("keepalives_idle has no effect") && !warnings[0].contains("77")
        );
        assert_eq!(
            warnings[1],
            "the parameter \"token\" is unknown, and has no effect"
        );
    }
}
