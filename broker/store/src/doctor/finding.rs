//! What one check has found.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    /// Postern would run, at a risk that the operator should know.
    Warning,
    /// Postern would not start, or would not work.
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    pub found: String,
    /// What to change. `None` if all is well.
    pub advice: Option<String>,
}

/// The name of a check.
#[derive(Clone, Copy)]
pub struct Check(pub &'static str);

impl Check {
    pub fn ok(self, found: impl Into<String>) -> Finding {
        Finding {
            check: self.0,
            severity: Severity::Ok,
            found: found.into(),
            advice: None,
        }
    }

    pub fn warning(self, found: impl Into<String>, advice: impl Into<String>) -> Finding {
        Finding {
            severity: Severity::Warning,
            advice: Some(advice.into()),
            ..self.ok(found)
        }
    }

    pub fn problem(self, found: impl Into<String>, advice: impl Into<String>) -> Finding {
        Finding {
            severity: Severity::Problem,
            ..self.warning(found, advice)
        }
    }
}
