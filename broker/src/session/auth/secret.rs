//! Text that must not reach a log or an error message.

use std::fmt;

#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// 256 bits, in hexadecimal.
    pub(crate) fn random() -> Self {
        Self(format!(
            "{:032x}{:032x}",
            postern_seams::secret::<u128>(),
            postern_seams::secret::<u128>()
        ))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<redacted>")
    }
}
