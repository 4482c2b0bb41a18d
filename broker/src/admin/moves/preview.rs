//! What a move would do, found by planning its first batches as the mover will.

use std::collections::BTreeMap;
use std::time::Duration;

use postern_catalog::{MoveOrder, MoveTarget, QueueId};
use postern_queue::{Seq, priority_of};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::Instant;

use super::candidates;
use super::planner::{Planner, explain_passing_over};
use crate::admin::{Browser, counted, named};
use crate::session::{Auditor, SessionError};

const MOST_EXAMINED: u64 = 20_000;
const LONGEST_LOOK: Duration = Duration::from_secs(3);

#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "MovePreview")]
pub struct Preview {
    /// How many would go, of those that were looked at.
    messages: u64,
    /// Whether all were looked at.
    is_complete: bool,
    destinations: Vec<Arrivals>,
    /// It would stop at a full queue, unless `may_drop` lets that queue drop its oldest messages.
    would_drop: bool,
    /// With this, the order takes no message that has come since.
    as_of: String,
    summary: String,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Arrivals {
    vhost: String,
    queue: String,
    messages: u64,
}

pub async fn preview(
    source: Browser,
    order: MoveOrder,
    auditor: &Auditor,
) -> Result<Preview, SessionError> {
    let give_up_at = Instant::now() + LONGEST_LOOK;
    let mut viewer = source.viewer(order.selection.sees_unmasked);
    let mut planner = Planner::new(source, 0, order)?;
    let mut preview = Preview {
        as_of: extent_of(&planner.order),
        ..Preview::default()
    };
    let mut arrivals = BTreeMap::<QueueId, u64>::new();
    let (mut after, mut examined, mut displacing, mut without_origin) = (None, 0, 0, 0);
    while !preview.is_complete && examined < MOST_EXAMINED && Instant::now() < give_up_at {
        let left = planner.order.total.saturating_sub(preview.messages);
        let (batch, transit) =
            candidates::read(&planner.source, &planner.order, after, left).await?;
        // The destinations may need that memory before they can say what capacity they have left.
        let _memory = planner.source.tools.reserve(transit.bytes())?;
        drop(transit);
        let plan = planner.plan(&batch, &mut viewer).await;
        for departure in &plan.departures {
            departure
                .queues
                .iter()
                .for_each(|queue| *arrivals.entry(*queue).or_default() += 1);
            displacing += u64::from(departure.is_displacing);
        }
        after = plan.last.or(after);
        examined += batch.len() as u64;
        without_origin += plan.without_origin;
        preview.messages += plan.departures.len() as u64;
        preview.is_complete =
            batch.is_empty() || plan.obstacle.is_some() || preview.messages >= planner.order.total;
        if let Some(obstacle) = &plan.obstacle {
            preview.would_drop = planner.would_drop(obstacle);
            preview.warnings.push(format!(
                "It stops after {}: {}.",
                counted(preview.messages, "message"),
                planner.explain(obstacle)
            ));
        }
    }
    if viewer.has_hidden_any() {
        preview.warnings.push("Some values are masked. The filter compares with the masked form, so it cannot match their real values.".to_owned());
    }
    viewer.finish(auditor, "preview of a move").await?;
    if displacing > 0 {
        let pushing = counted(displacing, "message");
        preview.warnings.push(format!(
            "A full queue will drop or dead-letter its oldest messages to make room for {pushing}."
        ));
    }
    if without_origin > 0 {
        preview.warnings.push(format!(
            "Not all can go: {}.",
            explain_passing_over(without_origin)
        ));
    }
    let catalog = planner.source.tools.cluster.catalog();
    let shown = |(id, messages)| {
        let queue = &catalog.queue(id)?.queue;
        Some(Arrivals {
            vhost: queue.vhost.clone(),
            queue: queue.name.clone(),
            messages,
        })
    };
    preview.destinations = arrivals.into_iter().filter_map(shown).collect();
    preview.summary = preview.summarize(&planner.order, examined);
    Ok(preview)
}

fn extent_of(order: &MoveOrder) -> String {
    Vec::from_iter([order.total].iter().chain(&order.ends).map(u64::to_string)).join("-")
}

/// Keeps an order within what a preview saw. `None` if the text is no preview's `as_of`.
pub fn confine(mut order: MoveOrder, as_of: &str) -> Option<MoveOrder> {
    let numbers = as_of
        .split('-')
        .map(|number| number.parse::<i64>().ok().map(i64::cast_unsigned));
    let numbers = numbers.collect::<Option<Vec<_>>>()?;
    let (total, ends) = numbers.split_first()?;
    let earlier = |end: &Seq| {
        Some(
            *ends
                .iter()
                .find(|known| priority_of(**known) == priority_of(*end))?
                .min(end),
        )
    };
    order.ends = order.ends.iter().filter_map(earlier).collect();
    order.total = order.total.min(*total);
    Some(order)
}

impl Preview {
    fn summarize(&self, order: &MoveOrder, examined: u64) -> String {
        let messages = counted(self.messages, "message");
        let queues = named(
            "queue",
            &Vec::from_iter(self.destinations.iter().map(|each| &each.queue)),
        );
        let effect = match order.target {
            _ if self.messages == 0 => "No message will go".to_owned(),
            MoveTarget::Nowhere => format!("{messages} will be deleted for good"),
            MoveTarget::Origin => format!("{messages} will go back to {queues}"),
            _ => format!("{messages} will go to {queues}"),
        };
        match order.total.saturating_sub(self.messages) {
            _ if !self.is_complete => format!(
                "{effect}, of the first {examined}. The rest of the {} will be handled in the same way.",
                order.total
            ),
            0 => format!("{effect}."),
            staying => format!("{effect}, and {staying} will stay."),
        }
    }
}
