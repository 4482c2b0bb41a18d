//! Topics and filters, and the routing keys that stand for them on `amq.topic`.

use super::reason::{Failure, Reason};

pub const EXCHANGE: &str = "amq.topic";
/// That of a routing key, and of a queue's name.
const MAX_BYTES: usize = 255;
/// So that the name of its queue fits.
pub const MAX_CLIENT_ID_BYTES: usize = 230;
const SHARED_PREFIX: &str = "$share/";
const SHARED_QUEUE_PREFIX: &str = "mqtt-share-";

/// The routing key's topic, if nothing says which of its dots were slashes.
pub fn topic_of_key(key: &str) -> String {
    key.replace('.', "/")
}

/// For a topic with a dot in it: a second routing key, in which each of its levels is one word, as `+` needs.
pub fn key_by_levels(topic: &str) -> Option<String> {
    let words = topic.split('/').map(|level| level.replace('.', "/"));
    topic.contains('.').then(|| Vec::from_iter(words).join("."))
}

/// As in RabbitMQ, each `/` becomes a dot.
pub fn routing_key(topic: &str) -> Result<String, Failure> {
    if topic.is_empty() || topic.len() > MAX_BYTES || topic.contains(['+', '#']) {
        return Err(Reason::TopicNameInvalid.because(format_args!(
            "a topic must take 1 to {MAX_BYTES} bytes, with no + or #"
        )));
    }
    Ok(topic.replace('/', "."))
}

/// By RabbitMQ's name for it, which permissions and policies may rely on.
pub fn session_queue(client_id: &str) -> String {
    format!("mqtt-subscription-{client_id}qos1")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter<'a> {
    /// Of a shared subscription.
    pub group: Option<&'a str>,
    pub pattern: &'a str,
}

impl<'a> Filter<'a> {
    /// For a text that has been [parsed](Self::parse) before.
    pub fn of(text: &'a str) -> Self {
        match text
            .strip_prefix(SHARED_PREFIX)
            .map(|rest| rest.split_once('/').unwrap_or((rest, "")))
        {
            Some((group, pattern)) => Self {
                group: Some(group),
                pattern,
            },
            None => Self {
                group: None,
                pattern: text,
            },
        }
    }

    pub fn parse(text: &'a str) -> Result<Self, Failure> {
        let filter = Self::of(text);
        let is_plain = |level: &str| !level.contains(['+', '#']);
        let mut levels = filter.pattern.rsplit('/');
        let rule = if filter.pattern.is_empty()
            || filter
                .group
                .is_some_and(|group| group.is_empty() || !is_plain(group))
        {
            "must not be empty, and a shared one is $share/GROUP/FILTER".into()
        } else if filter.shared_queue().map_or(text.len(), |name| name.len()) > MAX_BYTES {
            format!(
                "must take at most {MAX_BYTES} bytes, or {} if it is shared",
                MAX_BYTES + SHARED_PREFIX.len() - SHARED_QUEUE_PREFIX.len()
            )
        } else if levels
            .next()
            .is_some_and(|last| !is_plain(last) && last.len() > 1)
            || levels.any(|level| !is_plain(level) && level != "+")
        {
            "may have + only as a whole level, and # only as the last".into()
        } else {
            return Ok(filter);
        };
        Err(Reason::TopicFilterInvalid.because(format_args!("a topic filter {rule}")))
    }

    /// The queue from which all the members of a shared subscription consume.
    pub fn shared_queue(&self) -> Option<String> {
        Some(format!(
            "{SHARED_QUEUE_PREFIX}{}/{}",
            self.group?, self.pattern
        ))
    }

    /// As RabbitMQ has it. Topic permissions go by this.
    pub fn routing_key(&self) -> String {
        self.pattern.replace('/', ".").replace('+', "*")
    }

    /// The binding may match more than the filter, as with a topic that starts with `$`.
    pub fn binding_key(&self) -> String {
        // Neither key of a topic need have one word for the `+`, and also the filter's dots as they are.
        let any_level = if self.pattern.contains('.') { "#" } else { "*" };
        self.pattern.replace('/', ".").replace('+', any_level)
    }

    pub fn has_wildcard(&self) -> bool {
        self.pattern.contains(['+', '#'])
    }

    /// Every topic that it matches starts with this.
    pub fn fixed_start(&self) -> &'a str {
        let end = self.pattern.find(['+', '#']).unwrap_or(self.pattern.len());
        let start = &self.pattern[..end];
        // `a/#` matches `a` too.
        start
            .strip_suffix('/')
            .filter(|_| self.pattern[end..] == *"#")
            .unwrap_or(start)
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.matches_levels(topic, '/')
    }

    /// For a message of another protocol. The filter's dots count as slashes.
    pub fn matches_key(&self, routing_key: &str) -> bool {
        self.matches_levels(routing_key, '.')
    }

    fn matches_levels(&self, name: &str, separator: char) -> bool {
        if name.starts_with('$') && self.pattern.starts_with(['+', '#']) {
            return false;
        }
        let mut levels = name.split(separator);
        for wanted in self.pattern.split(['/', separator]) {
            if wanted == "#" {
                return true;
            } else if levels
                .next()
                .is_none_or(|level| wanted != "+" && wanted != level)
            {
                return false;
            }
        }
        levels.next().is_none()
    }
}

/// The filter for a binding that RabbitMQ has made.
pub fn filter_of_binding(key: &str) -> String {
    let levels = key
        .split('.')
        .map(|level| if level == "*" { "+" } else { level });
    Vec::from_iter(levels).join("/")
}
