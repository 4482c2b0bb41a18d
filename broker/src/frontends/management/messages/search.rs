//! Searches a queue or a vhost for messages, one step a request.

use std::collections::HashMap;
use std::sync::Arc;

use postern_catalog::{Id, Queue, QueueId};
use postern_protocol::filter::{Matcher, MessageFilter};
use postern_queue::Levels;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::HeldAnswer;
use super::contents::{Browsed, MAX_READ_BYTES};
use super::position::{location, position};
use crate::admin::{
    ClusterStats, Masks, Match, MessageState, MessageTools, Place, Search, Viewer, named,
};
use crate::engine::Question;
use crate::frontends::management::caller::{Caller, Manager, Named};
use crate::frontends::web::{Answer, ApiError, Json, Path, Route};
use crate::session::auth::ContentRight;

const MAX_LIMIT: u32 = 500;

pub fn routes() -> Vec<Route> {
    let route = Route::post("/api/search/{vhost}", search)
        .summary("Search a queue or vhost for messages without taking them, in half-second steps");
    vec![route.answers::<Step>(200, "What this step has found")]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "SearchRequest")]
struct Request {
    /// Without it, every queue of the vhost that the caller may browse.
    queue: Option<String>,
    /// By default, all.
    states: Option<Vec<MessageState>>,
    filter: MessageFilter,
    /// The step ends at this many matches: 50 by default, and at most 500. With 0, it only counts.
    limit: Option<u32>,
    /// The previous step's `next`.
    after: Option<String>,
    /// Match and show real values where the caller may see them, which is audited.
    unmask: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SearchStep")]
struct Step {
    messages: Vec<Found>,
    matched: u64,
    examined: u64,
    /// How many there are to look at. Only in the first step.
    total: Option<u64>,
    groups: Vec<Group>,
    /// Null at the end.
    next: Option<String>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    queue: String,
    state: MessageState,
    #[serde(flatten)]
    message: Browsed,
}

/// The matches that last died in one queue for one reason, or that have not died.
#[derive(Serialize, JsonSchema)]
struct Group {
    died_in: Option<String>,
    reason: Option<String>,
    count: u64,
}

async fn search(
    caller: Manager,
    tools: Arc<MessageTools>,
    stats: Arc<ClusterStats>,
    Path(vhost): Path<String>,
    Json(request): Json<Request>,
) -> Answer {
    let limit = Some(request.limit.unwrap_or(50)).filter(|limit| *limit <= MAX_LIMIT);
    let limit = limit
        .ok_or_else(|| ApiError::BadRequest(format!("limit must be from 0 to {MAX_LIMIT}")))?;
    let invalid =
        || ApiError::bad("after must be the `next` value from the previous search response");
    let start = request
        .after
        .as_deref()
        .map(|text| place(text).ok_or_else(invalid))
        .transpose()?;
    let matcher = Matcher::new(&request.filter)?;
    let states = request.states.unwrap_or(MessageState::ALL.into());
    let queues = match request.queue {
        Some(name) => {
            one_queue(
                &caller,
                Named {
                    vhost: vhost.clone(),
                    name,
                },
            )
            .await?
        }
        None => filled_queues(&caller, &stats, &vhost).await?,
    };
    let count = |levels: Levels| {
        MessageState::ALL
            .into_iter()
            .filter(|state| states.contains(state))
            .map(move |state| state.count_in(&levels))
    };
    let total = start.is_none().then(|| {
        queues
            .iter()
            .filter_map(|(_, levels)| *levels)
            .flat_map(count)
            .sum()
    });
    let start = start.unwrap_or_default();
    let masks = Arc::new(Masks::of(&caller.cluster.catalog(), &vhost));
    let mut search = Search::new(matcher, states, limit as usize, MAX_READ_BYTES);
    let mut next = None;
    for (turn, (queue, _)) in queues
        .into_iter()
        .filter(|(queue, _)| queue.id >= start.queue)
        .enumerate()
    {
        let from = if queue.id == start.queue {
            start
        } else {
            Place {
                queue: queue.id,
                ..Place::default()
            }
        };
        let unmasks =
            request.unmask && caller.content_right(&queue) == Some(ContentRight::ReadUnmasked);
        let mut viewer = Viewer::new(queue.clone(), masks.clone(), unmasks);
        next = match turn > 0 && search.is_over() {
            true => Some(from),
            false => {
                search
                    .look_in(&tools.browser(queue), &mut viewer, from)
                    .await?
            }
        };
        viewer.finish(&caller.auditor, "search").await?;
        if next.is_some() {
            break;
        }
    }
    HeldAnswer::new(&tools, Step::of(search, total, next))?.send()
}

/// With its levels, if its owner has answered.
type Counted = (Arc<Queue>, Option<Levels>);

async fn one_queue(caller: &Caller, named: Named) -> Result<Vec<Counted>, ApiError> {
    let queue = caller.queue(&named)?;
    caller.check_content_right(ContentRight::Browse, &queue)?;
    let levels = caller.sessions.queues.levels_of(&queue).await;
    Ok(vec![(queue, levels)])
}

/// Those that the caller may browse and that are not known to be empty, in the order of their ids.
async fn filled_queues(
    caller: &Caller,
    stats: &ClusterStats,
    vhost: &str,
) -> Result<Vec<Counted>, ApiError> {
    caller.check_sees(vhost)?;
    let reports = stats.ask_all(Question::Queues).await.into_iter();
    let levels: HashMap<QueueId, Levels> = reports
        .flat_map(|report| report.queues)
        .map(|(id, figures)| (id, figures.levels))
        .collect();
    let catalog = caller.cluster.catalog();
    let own = catalog
        .queues()
        .map(|placed| &placed.queue)
        .filter(|queue| queue.vhost == vhost);
    let filled = own
        .map(|queue| (queue, levels.get(&queue.id).copied()))
        .filter(|(_, levels)| levels.is_none_or(|levels| levels.messages() > 0));
    let allowed = filled.filter(|(queue, _)| caller.login.content_right(&catalog, queue).is_some());
    Ok(allowed
        .map(|(queue, levels)| (queue.clone(), levels))
        .collect())
}

impl Step {
    fn of(search: Search, total: Option<u64>, next: Option<Place>) -> Self {
        let found = |Match {
                         queue,
                         state,
                         listed,
                         view,
                     }| Found {
            queue,
            state,
            message: Browsed::of(view, listed),
        };
        let group = |(death, count): (Option<(String, String)>, u64)| {
            let (died_in, reason) = death.unzip();
            Group {
                died_in,
                reason,
                count,
            }
        };
        let is_incomplete = !search.unsearched.is_empty();
        let warning = is_incomplete.then(|| {
            format!(
                "Not searched, because the owning node did not answer: {}.",
                named("queue", &search.unsearched)
            )
        });
        Self {
            messages: search.found.into_iter().map(found).collect(),
            matched: search.groups.values().sum(),
            examined: search.examined,
            total,
            groups: search.groups.into_iter().map(group).collect(),
            next: next.map(
                |Place {
                     queue,
                     state,
                     after,
                 }| {
                    format!(
                        "{}.{}.{}",
                        queue.0,
                        state as usize,
                        after.map(position).unwrap_or_default()
                    )
                },
            ),
            warnings: warning.into_iter().collect(),
        }
    }
}

fn place(text: &str) -> Option<Place> {
    let (queue, rest) = text.split_once('.')?;
    let (state, after) = rest.split_once('.')?;
    Some(Place {
        queue: Id(queue.parse().ok()?),
        state: *MessageState::ALL.get(state.parse::<usize>().ok()?)?,
        after: if after.is_empty() {
            None
        } else {
            Some(location(after)?)
        },
    })
}
