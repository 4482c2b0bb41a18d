//! RabbitMQ's permissions: a regular expression each for configuring, writing and reading.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use postern_catalog::{Pattern, Permissions};

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_CACHED: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Configure,
    Write,
    Read,
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["configure", "write", "read"][*self as usize])
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the {access} permission is not a usable regular expression: {cause}")]
pub struct InvalidPattern {
    access: Access,
    cause: String,
}

enum Names {
    Nothing,
    Everything,
    Matching(Pattern),
}

#[derive(Clone)]
pub struct Rights(Arc<[Names; 3]>);

impl Rights {
    pub fn all() -> Self {
        Self(Arc::new([const { Names::Everything }; 3]))
    }

    pub fn compile(permissions: &Permissions) -> Result<Self, InvalidPattern> {
        let compile = |access, text: &str| {
            let names = match text {
                "" => Ok(Names::Nothing),
                ".*" => Ok(Names::Everything),
                _ if text.len() > MAX_PATTERN_BYTES => {
                    Err(format!("it is over {MAX_PATTERN_BYTES} bytes"))
                }
                _ => Pattern::try_from(text.to_owned())
                    .map(Names::Matching)
                    .map_err(|error| error.to_string()),
            };
            names.map_err(|cause| InvalidPattern { access, cause })
        };
        Ok(Self(Arc::new([
            compile(Access::Configure, &permissions.configure)?,
            compile(Access::Write, &permissions.write)?,
            compile(Access::Read, &permissions.read)?,
        ])))
    }

    /// A pattern may match any part of the name.
    pub fn allow(&self, access: Access, name: &str) -> bool {
        match &self.0[access as usize] {
            Names::Nothing => false,
            Names::Everything => true,
            Names::Matching(pattern) => pattern.matches(name),
        }
    }
}

/// Lets all connections of one user share one compilation.
#[derive(Default)]
pub struct PatternCache(Mutex<HashMap<Permissions, Rights>>);

impl PatternCache {
    pub fn rights(&self, permissions: Permissions) -> Option<Rights> {
        let mut cache = self.0.lock();
        if let Some(rights) = cache.get(&permissions) {
            return Some(rights.clone());
        }
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        let rights = Rights::compile(&permissions).ok()?;
        cache.insert(permissions, rights.clone());
        Some(rights)
    }
}
