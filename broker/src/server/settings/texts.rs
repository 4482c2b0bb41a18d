//! The text of each key that is set, not yet parsed, and where that text came from.

use config::{ConfigError, Map, Source, Value, ValueKind};

use super::SettingsError;

pub(super) const DEFAULT_ORIGIN: &str = "the default";

/// What one source of settings says, or several together.
#[derive(Clone, Debug, Default)]
pub(super) struct Texts(pub Map<String, Value>);

impl Source for Texts {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        Ok(self.0.clone())
    }
}

impl Texts {
    pub fn set(
        &mut self,
        key: &'static str,
        text: &str,
        origin: &str,
    ) -> Result<(), SettingsError> {
        let value = Value::new(Some(&origin.to_owned()), text);
        match self.0.insert(key.to_owned(), value) {
            None => Ok(()),
            Some(_) => Err(self.invalid(key, "is given twice, in two spellings; remove one")),
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        match &self.0.get(key)?.kind {
            ValueKind::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn invalid(&self, key: &'static str, problem: impl Into<String>) -> SettingsError {
        let origin = self.0.get(key).and_then(Value::origin);
        SettingsError::invalid(key, origin.unwrap_or(DEFAULT_ORIGIN), problem)
    }

    /// A key that is not set reaches its parser as empty text.
    pub fn parse<T>(
        &self,
        key: &'static str,
        is_secret: bool,
        parser: fn(&str) -> Result<T, String>,
    ) -> Result<T, SettingsError> {
        let given = self.get(key);
        // An unset shell variable must not quietly bring local mode or a private database.
        if is_secret && given.is_some_and(|text| text.trim().is_empty()) {
            return Err(self.invalid(key, "is empty; give it a value or remove it"));
        }
        let text = given.unwrap_or_default();
        parser(text).map_err(|expected| {
            // A URL under the wrong key may carry a password too.
            let is_quotable = !is_secret && !text.contains('@') && !text.contains("://");
            if is_quotable {
                self.invalid(key, format!("is {text:?}, but must be {expected}"))
            } else {
                self.invalid(key, format!("must be {expected}"))
            }
        })
    }
}
