//! This node's feeds. It keeps a tap open for each of them on every node that is up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postern_catalog::NodeId;
use postern_cluster::Cluster;
use postern_memory::Memory;
use postern_queue::{AttachmentId, QueueEvent, Reply};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};

use super::feed::{Feed, Reader, Sighting};
use super::taps::{OpenTap, Taps};
use crate::engine::UniqueNumbers;
use crate::engine::links::{Frame, Links, OutboundLink, Watched};
use crate::engine::queue::ReplyTo;

const MAX_FEEDS: usize = 10_000;
/// Each commit in their vhost is tried against all of these.
const MAX_WILDCARD_FEEDS: usize = 500;
const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);
/// A node that takes longer is taken for silent.
const OPENING_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a node's clients may watch at most {MAX_FEEDS} topics at once, of which {MAX_WILDCARD_FEEDS} may be wildcards"
)]
pub struct TooManyFeeds;

pub struct Feeds {
    cluster: Cluster,
    links: Arc<Links>,
    taps: Arc<Taps>,
    numbers: Arc<UniqueNumbers>,
    memory: Arc<Memory>,
    all: Mutex<BTreeMap<Watched, Supply>>,
    added: Notify,
}

/// A feed, and where its arrivals come from.
struct Supply {
    feed: Arc<Feed>,
    sources: BTreeMap<NodeId, Source>,
    in_use: Arc<()>,
}

struct Source {
    state: watch::Receiver<State>,
    tap: TapPlace,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Opening,
    Open,
    Lost,
}

enum TapPlace {
    Here { _open: OpenTap },
    There(Arc<OutboundLink>, AttachmentId),
}

impl Drop for Source {
    fn drop(&mut self) {
        if let TapPlace::There(link, id) = &self.tap {
            link.send(Frame::CloseTap(*id));
        }
    }
}

impl Feeds {
    pub fn new(
        cluster: Cluster,
        links: Arc<Links>,
        taps: Arc<Taps>,
        numbers: Arc<UniqueNumbers>,
        memory: Arc<Memory>,
    ) -> Self {
        Self {
            cluster,
            links,
            taps,
            numbers,
            memory,
            all: Mutex::default(),
            added: Notify::new(),
        }
    }

    /// The reader sees whatever arrives after this has returned, or else a gap.
    pub async fn watch(&self, watched: Watched) -> Result<Reader, TooManyFeeds> {
        let (feed, in_use, mut states) = self.join(watched)?;
        let give_up_at = Instant::now() + OPENING_PATIENCE;
        for state in &mut states {
            _ = timeout_at(give_up_at, state.wait_for(|now| *now != State::Opening)).await;
        }
        let lacks_any = states.iter().any(|state| *state.borrow() != State::Open);
        Ok(Reader::at_end_of(feed, in_use, lacks_any))
    }

    #[expect(clippy::type_complexity, reason = "it has one caller")]
    fn join(
        &self,
        watched: Watched,
    ) -> Result<(Arc<Feed>, Arc<()>, Vec<watch::Receiver<State>>), TooManyFeeds> {
        let nodes = self.nodes_up();
        let mut all = self.all.lock();
        let wildcards = || all.keys().filter(|it| it.pattern.has_wildcard()).count();
        if !all.contains_key(&watched)
            && (all.len() >= MAX_FEEDS
                || (watched.pattern.has_wildcard() && wildcards() >= MAX_WILDCARD_FEEDS))
        {
            return Err(TooManyFeeds);
        }
        let supply = all.entry(watched.clone()).or_insert_with(|| Supply {
            feed: Arc::new(Feed::new(self.memory.clone())),
            sources: BTreeMap::new(),
            in_use: Arc::default(),
        });
        self.open_missing_taps(&watched, supply, &nodes);
        self.added.notify_one();
        let states = supply.sources.values().map(|source| source.state.clone());
        Ok((supply.feed.clone(), supply.in_use.clone(), states.collect()))
    }

    pub async fn keep_up(&self) {
        loop {
            if self.all.lock().is_empty() {
                self.added.notified().await;
            }
            sleep(UPKEEP_INTERVAL).await;
            let nodes = self.nodes_up();
            let mut all = self.all.lock();
            all.retain(|_, supply| Arc::strong_count(&supply.in_use) > 1);
            for (watched, supply) in all.iter_mut() {
                supply.feed.forget_old();
                self.open_missing_taps(watched, supply, &nodes);
            }
        }
    }

    fn nodes_up(&self) -> Vec<NodeId> {
        let catalog = self.cluster.catalog();
        let nodes = catalog.nodes().keys().copied();
        nodes.filter(|node| catalog.is_up(*node)).collect()
    }

    fn open_missing_taps(&self, watched: &Watched, supply: &mut Supply, nodes: &[NodeId]) {
        let Supply { feed, sources, .. } = supply;
        sources.retain(|_, source| *source.state.borrow() != State::Lost);
        for node in nodes {
            let open = || self.open_tap(*node, watched.clone(), feed.clone());
            sources.entry(*node).or_insert_with(open);
        }
    }

    fn open_tap(&self, node: NodeId, watched: Watched, feed: Arc<Feed>) -> Source {
        let id = AttachmentId(self.numbers.next());
        let (sender, state) = watch::channel(State::Opening);
        let reply_to = ReplyTo::new(id, move |event| hear(event, &feed, &sender));
        let tap = if node == self.cluster.node() {
            let _open = self.taps.open(watched, reply_to, None);
            TapPlace::Here { _open }
        } else {
            let link = self.links.to(node);
            link.ask(reply_to, Frame::OpenTap(watched, id));
            TapPlace::There(link, id)
        };
        Source { state, tap }
    }
}

/// Those who read while a tap is not open may miss that node's arrivals, so they are told at both ends of that time.
fn hear(event: QueueEvent, feed: &Feed, state: &watch::Sender<State>) {
    match event.reply {
        Reply::Arrived(queue, messages, _) => {
            feed.add(messages.into_iter().map(|it| Sighting::Arrival(queue, it)))
        }
        Reply::Attached => {
            feed.add([Sighting::Gap]);
            state.send_replace(State::Open);
        }
        Reply::Lost if state.send_replace(State::Lost) == State::Open => feed.add([Sighting::Gap]),
        Reply::Missed(_) => feed.add([Sighting::Gap]),
        _ => {}
    }
}
