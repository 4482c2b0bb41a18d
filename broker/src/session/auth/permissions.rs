//! RabbitMQ's permissions: a regular expression each for configuring, writing and reading, and for routing keys.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use postern_catalog::{Pattern, Permissions, TopicGrant};

use super::Access;
use super::oauth::Scope;

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_CACHED: usize = 256;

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

impl Names {
    fn compile(access: Access, text: &str) -> Result<Self, InvalidPattern> {
        let names = match text {
            "" => Ok(Self::Nothing),
            ".*" => Ok(Self::Everything),
            _ if text.len() > MAX_PATTERN_BYTES => {
                Err(format!("it is over {MAX_PATTERN_BYTES} bytes"))
            }
            _ => Pattern::try_from(text.to_owned())
                .map(Self::Matching)
                .map_err(|error| error.to_string()),
        };
        names.map_err(|cause| InvalidPattern { access, cause })
    }

    /// A pattern may match any part of the name.
    fn include(&self, name: &str) -> bool {
        match self {
            // Only a routing key can be empty.
            Self::Nothing => name.is_empty(),
            Self::Everything => true,
            Self::Matching(pattern) => pattern.matches(name),
        }
    }
}

/// The routing keys that may be used on one topic exchange.
struct Keys {
    write: Names,
    read: Names,
}

impl Keys {
    fn compile(grant: &TopicGrant) -> Result<Self, InvalidPattern> {
        let compile = |access, text: &str| {
            let text = text.replace("{username}", &Pattern::escape(&grant.user));
            Names::compile(
                access,
                &text.replace("{vhost}", &Pattern::escape(&grant.vhost)),
            )
        };
        Ok(Self {
            write: compile(Access::Write, &grant.write)?,
            read: compile(Access::Read, &grant.read)?,
        })
    }
}

/// With `{client_id}` filled in, if there is one. An id with a wildcard matches nothing, since in a binding key it
/// would stand for every other client's.
pub(super) fn for_client(grant: &TopicGrant, client_id: Option<&str>) -> TopicGrant {
    let pattern = client_id.map(
        |id| match id.split('.').any(|word| matches!(word, "*" | "#")) {
            true => r"[^\s\S]".to_owned(),
            false => Pattern::escape(id),
        },
    );
    let fill = |text: &String| match &pattern {
        Some(pattern) => text.replace("{client_id}", pattern),
        None => text.clone(),
    };
    TopicGrant {
        write: fill(&grant.write),
        read: fill(&grant.read),
        ..grant.clone()
    }
}

enum Rules {
    /// An exchange that has no keys takes any.
    Patterns {
        names: Box<[Names; 3]>,
        keys: BTreeMap<String, Keys>,
    },
    Scopes(Vec<Scope>),
}

/// What one login may do in one vhost.
#[derive(Clone)]
pub struct Rights(Arc<Rules>);

impl Rights {
    pub fn all() -> Self {
        static ALL: LazyLock<Rights> = LazyLock::new(|| {
            Rights(Arc::new(Rules::Patterns {
                names: Box::new([const { Names::Everything }; 3]),
                keys: BTreeMap::new(),
            }))
        });
        ALL.clone()
    }

    pub fn compile(
        permissions: &Permissions,
        topics: &[TopicGrant],
    ) -> Result<Self, InvalidPattern> {
        let names = [
            Names::compile(Access::Configure, &permissions.configure)?,
            Names::compile(Access::Write, &permissions.write)?,
            Names::compile(Access::Read, &permissions.read)?,
        ];
        let keys = topics
            .iter()
            .map(|grant| Ok((grant.exchange.clone(), Keys::compile(grant)?)));
        Ok(Self(Arc::new(Rules::Patterns {
            names: Box::new(names),
            keys: keys.collect::<Result<_, _>>()?,
        })))
    }

    /// `None` without any.
    pub(super) fn of_scopes(scopes: Vec<Scope>) -> Option<Self> {
        (!scopes.is_empty()).then(|| Self(Arc::new(Rules::Scopes(scopes))))
    }

    pub fn allow(&self, access: Access, name: &str) -> bool {
        match &*self.0 {
            Rules::Patterns { names, .. } => names[access as usize].include(name),
            Rules::Scopes(scopes) => scopes.iter().any(|scope| scope.allows(access, name)),
        }
    }

    /// Whether there may be any name on which it has this permission.
    pub fn allow_some(&self, access: Access) -> bool {
        match &*self.0 {
            Rules::Patterns { names, .. } => !matches!(names[access as usize], Names::Nothing),
            Rules::Scopes(scopes) => scopes.iter().any(|scope| scope.access == access),
        }
    }

    /// Whether, if it is a topic exchange, some routing keys may be refused there.
    pub fn limit_keys(&self, exchange: &str) -> bool {
        match &*self.0 {
            Rules::Patterns { keys, .. } => keys.contains_key(exchange),
            Rules::Scopes(_) => true,
        }
    }

    /// On a topic exchange, a publish writes its routing key and a binding reads its own.
    pub fn allow_key(&self, access: Access, exchange: &str, key: &str) -> bool {
        match &*self.0 {
            Rules::Patterns { keys, .. } => keys.get(exchange).is_none_or(|keys| match access {
                Access::Read => keys.read.include(key),
                Access::Write | Access::Configure => keys.write.include(key),
            }),
            Rules::Scopes(scopes) => scopes
                .iter()
                .any(|scope| scope.allows_key(access, exchange, key)),
        }
    }
}

/// Lets all connections of one user share one compilation.
#[derive(Default)]
pub struct PatternCache(Mutex<HashMap<(Permissions, Vec<TopicGrant>), Rights>>);

impl PatternCache {
    pub fn rights(&self, granted: (Permissions, Vec<TopicGrant>)) -> Option<Rights> {
        let mut cache = self.0.lock();
        if let Some(rights) = cache.get(&granted) {
            return Some(rights.clone());
        }
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        let rights = Rights::compile(&granted.0, &granted.1).ok()?;
        cache.insert(granted, rights.clone());
        Some(rights)
    }
}
