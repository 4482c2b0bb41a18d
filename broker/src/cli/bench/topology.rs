//! The queues of one run, and the exchange and bindings that lead to them.

use std::borrow::Cow;

use super::BenchArgs;

/// A prime, so that successive messages use bindings that lie far apart.
const KEY_STRIDE: u64 = 7919;

pub struct Topology {
    pub queues: Vec<String>,
    /// Empty for the default exchange.
    pub exchange: String,
    pub exchange_kind: Option<&'static str>,
    /// Each pattern, with a key that only it matches.
    topics: Vec<(String, String)>,
    key_count: Option<u64>,
    /// How many queues get each message.
    pub copies: u32,
}

impl Topology {
    pub fn new(args: &BenchArgs) -> Self {
        let temporary = || format!("postern-bench-{:08x}", rand::random::<u32>());
        let name = args.named_queue().map_or_else(temporary, str::to_owned);
        let queues = match args.queues {
            1 => vec![name.clone()],
            count => (1..=count).map(|n| format!("{name}-{n}")).collect(),
        };
        let topic = |number: u32| {
            let prefix = format!("site{}.kind{}", number % 100, number / 100);
            let wildcard = ["*", "#"][number as usize % 2];
            (format!("{prefix}.{wildcard}"), format!("{prefix}.created"))
        };
        let fanout = args.fanout.then_some("fanout");
        let exchange_kind = args.topic_bindings.map(|_| "topic").or(fanout);
        Self {
            queues,
            exchange: exchange_kind.map(|_| name).unwrap_or_default(),
            exchange_kind,
            topics: (0..args.topic_bindings.unwrap_or(0)).map(topic).collect(),
            key_count: args.keys,
            copies: if args.fanout { args.queues } else { 1 },
        }
    }

    /// Each binding's routing key and queue.
    pub fn bindings(&self) -> Vec<(&str, &str)> {
        let queues = self.queues.iter().map(String::as_str);
        let patterns = self.topics.iter().map(|(pattern, _)| pattern.as_str());
        match self.exchange_kind {
            None => Vec::new(),
            Some(_) if self.topics.is_empty() => queues.map(|queue| ("", queue)).collect(),
            Some(_) => patterns.zip(queues.cycle()).collect(),
        }
    }

    pub fn routing_key(&self, publisher: u32, number: u64) -> Cow<'_, str> {
        match (self.key_count, self.topics.len() as u64) {
            (Some(count), _) => format!("key{}", number % count).into(),
            (None, 0) => Cow::from(&self.queues[publisher as usize % self.queues.len()]),
            (None, count) => Cow::from(&self.topics[(number * KEY_STRIDE % count) as usize].1),
        }
    }
}
