//! Gathers the settings from the defaults, the file, the variables and the flags. The later source wins.

use std::ffi::OsString;

use config::{Config, Source};

use super::keys::{KEYS, Key};
use super::texts::{DEFAULT_ORIGIN, Texts};
use super::{SettingsArgs, SettingsError, file};

pub(crate) const VARIABLE_PREFIX: &str = "POSTERN_";
const CLIENT_VARIABLES: [&str; 6] = [
    "POSTERN_ADDRESS",
    "POSTERN_MANAGEMENT_URL",
    "POSTERN_MIGRATE_FROM",
    "POSTERN_PASSWORD",
    "POSTERN_RESTORE_FROM",
    "POSTERN_USER",
];

pub(crate) fn variable_name(key: &str) -> String {
    format!("{VARIABLE_PREFIX}{}", key.to_ascii_uppercase())
}

/// The winning text of each key, not yet parsed.
pub(crate) struct Sources {
    pub(super) texts: Texts,
    pub(super) warnings: Vec<String>,
}

impl Sources {
    pub fn gather(
        args: &SettingsArgs,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, SettingsError> {
        let mut defaults = Texts::default();
        for (name, default) in KEYS.iter().filter_map(|key| Some((key.name, key.default?))) {
            defaults.set(name, default, DEFAULT_ORIGIN)?;
        }
        let file = args.config.as_deref().map(file::read).transpose()?;
        let (variables, warnings) = read_variables(environment)?;
        let mut flags = Texts::default();
        for (name, text) in args.given() {
            let origin = format!("the flag --{}", name.replace('_', "-"));
            flags.set(name, text, &origin)?;
        }
        let merged = Config::builder()
            .add_source(defaults)
            .add_source(file.unwrap_or_default())
            .add_source(variables)
            .add_source(flags)
            .build()?;
        let texts = Texts(merged.collect()?);
        Ok(Self { texts, warnings })
    }

    /// The variables that give another process these same settings.
    pub fn variables(&self) -> impl Iterator<Item = (String, &str)> {
        KEYS.iter()
            .filter(|key| self.is_given(key.name))
            .filter_map(|key| Some((variable_name(key.name), self.texts.get(key.name)?)))
    }

    /// Whether the file, a variable or a flag has it.
    pub fn is_given(&self, key: &str) -> bool {
        self.texts
            .0
            .get(key)
            .is_some_and(|value| value.origin() != Some(DEFAULT_ORIGIN))
    }

    /// For a key that has no text yet.
    pub fn add_default(&mut self, key: &'static str, text: &str) -> Result<(), SettingsError> {
        self.texts.set(key, text, DEFAULT_ORIGIN)
    }

    pub fn invalid(&self, key: &'static str, problem: impl Into<String>) -> SettingsError {
        self.texts.invalid(key, problem)
    }
}

/// Also returns a warning for each variable that looks like a setting and is none.
fn read_variables(
    environment: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<(Texts, Vec<String>), SettingsError> {
    let mut texts = Texts::default();
    let mut warnings = Vec::new();
    for (name, value) in environment {
        let name = name.to_string_lossy();
        let Some(spelling) = name.strip_prefix(VARIABLE_PREFIX) else {
            continue;
        };
        if let Some(key) = Key::find(spelling) {
            let origin = format!("the variable {name}");
            let not_text = || SettingsError::invalid(key.name, &origin, "is not valid UTF-8");
            texts.set(key.name, value.to_str().ok_or_else(not_text)?, &origin)?;
        } else if !CLIENT_VARIABLES.contains(&&*name) {
            warnings.push(format!(
                "the variable {name:?} is not a setting and is ignored"
            ));
        }
    }
    warnings.sort();
    Ok((texts, warnings))
}
