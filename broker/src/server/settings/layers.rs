//! Merges the sources into one text per key, and remembers where each came from.

use std::ffi::OsString;

use config::{Config, ConfigError, Map, Source, Value, ValueKind};

use super::keys::{KEYS, Key};
use super::{SettingsArgs, SettingsError, file};

pub(crate) const VARIABLE_PREFIX: &str = "POSTERN_";
const CLIENT_VARIABLES: [&str; 4] = [
    "POSTERN_ADDRESS",
    "POSTERN_MANAGEMENT_URL",
    "POSTERN_PASSWORD",
    "POSTERN_USER",
];
const DEFAULT_ORIGIN: &str = "the default";

pub(crate) fn variable_name(key: &str) -> String {
    format!("{VARIABLE_PREFIX}{}", key.to_ascii_uppercase())
}

/// What one source says.
#[derive(Clone, Debug, Default)]
pub(super) struct Layer(Map<String, Value>);

impl Layer {
    pub fn set(
        &mut self,
        key: &'static str,
        text: &str,
        origin: String,
    ) -> Result<(), SettingsError> {
        match self
            .0
            .insert(key.to_owned(), Value::new(Some(&origin), text))
        {
            None => Ok(()),
            Some(_) => {
                let problem = "is given twice, in two spellings; remove one".to_owned();
                Err(SettingsError::Invalid {
                    key,
                    origin,
                    problem,
                })
            }
        }
    }
}

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        Ok(self.0.clone())
    }
}

/// The winning text of each key, not yet parsed.
pub(crate) struct Layers {
    values: Map<String, Value>,
    pub(super) warnings: Vec<String>,
}

impl Layers {
    pub fn gather(
        args: &SettingsArgs,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, SettingsError> {
        let mut defaults = Layer::default();
        for (name, default) in KEYS.iter().filter_map(|key| Some((key.name, key.default?))) {
            defaults.set(name, default, DEFAULT_ORIGIN.to_owned())?;
        }
        let file = args
            .config
            .as_deref()
            .map(file::read)
            .transpose()?
            .unwrap_or_default();
        let (variables, warnings) = read_variables(environment)?;
        let mut flags = Layer::default();
        for (name, text) in args.given() {
            flags.set(name, text, format!("the flag --{}", name.replace('_', "-")))?;
        }
        let merged = Config::builder()
            .add_source(defaults)
            .add_source(file)
            .add_source(variables)
            .add_source(flags)
            .build()?;
        Ok(Self {
            values: merged.collect()?,
            warnings,
        })
    }

    /// The variables that give another process these same settings.
    pub fn variables(&self) -> impl Iterator<Item = (String, &str)> {
        KEYS.iter()
            .filter_map(|key| Some((variable_name(key.name), self.text(key.name)?)))
    }

    pub fn invalid(&self, key: &'static str, problem: impl Into<String>) -> SettingsError {
        let origin = self
            .values
            .get(key)
            .and_then(Value::origin)
            .unwrap_or(DEFAULT_ORIGIN);
        SettingsError::Invalid {
            key,
            origin: origin.to_owned(),
            problem: problem.into(),
        }
    }

    /// A key that is not set reaches its parser as empty text.
    pub(super) fn parse<T>(
        &self,
        key: &'static str,
        parser: fn(&str) -> Result<T, String>,
    ) -> Result<T, SettingsError> {
        let given = self.text(key);
        let is_secret = Key::find(key).is_some_and(Key::is_secret);
        // An unset shell variable must not quietly bring local mode or a private database.
        if is_secret && given.is_some_and(|text| text.trim().is_empty()) {
            return Err(self.invalid(key, "is empty; give it a value or remove it"));
        }
        let text = given.unwrap_or_default();
        parser(text).map_err(|expected| {
            // A URL under the wrong key may carry a password too.
            let is_quotable = !is_secret && !text.contains('@') && !text.contains("://");
            let found = if is_quotable {
                format!("is {text:?}, but ")
            } else {
                String::new()
            };
            self.invalid(key, format!("{found}must be {expected}"))
        })
    }

    fn text(&self, key: &str) -> Option<&str> {
        match &self.values.get(key)?.kind {
            ValueKind::String(text) => Some(text),
            _ => None,
        }
    }
}

fn read_variables(
    environment: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<(Layer, Vec<String>), SettingsError> {
    let mut layer = Layer::default();
    let mut warnings = Vec::new();
    for (name, value) in environment {
        let name = name.to_string_lossy();
        let Some(spelling) = name.strip_prefix(VARIABLE_PREFIX) else {
            continue;
        };
        let origin = format!("the variable {name}");
        match (Key::find(spelling), value.to_str()) {
            (Some(key), Some(text)) => layer.set(key.name, text, origin)?,
            (Some(key), None) => {
                let problem = "is not valid UTF-8".to_owned();
                return Err(SettingsError::Invalid {
                    key: key.name,
                    origin,
                    problem,
                });
            }
            (None, _) if CLIENT_VARIABLES.contains(&&*name) => {}
            (None, _) => warnings.push(format!(
                "the variable {name:?} is not a setting and is ignored"
            )),
        }
    }
    warnings.sort();
    Ok((layer, warnings))
}
