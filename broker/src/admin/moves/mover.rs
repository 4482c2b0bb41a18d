//! Moves a queue's messages elsewhere, a batch at a time.
//!
//! The mover only reads and routes. The source's owner lets each message go once, whoever asks and however
//! often, so a mover may die, or run beside its successor.

use std::time::Duration;

use postern_catalog::MoveOrder;
use postern_queue::Seq;
use tokio::time::{sleep, timeout};

use super::candidates;
use super::planner::{Obstacle, Planner, explain_passing_over};
use crate::admin::Browser;
use crate::session::SessionError;

const PLANNING_LIMIT: Duration = Duration::from_secs(5);
const TRANSIT_POLL_INTERVAL: Duration = Duration::from_millis(10);

pub enum Step {
    Continues,
    Finished,
    /// What is left cannot go, for this reason.
    Stopped(String),
}

pub struct Mover {
    planner: Planner,
    after: Option<Seq>,
    without_origin: u64,
    pub moved: u64,
}

impl Mover {
    pub fn new(source: Browser, id: u64, order: MoveOrder) -> Result<Self, SessionError> {
        Ok(Self {
            planner: Planner::new(source, id, order)?,
            after: None,
            without_origin: 0,
            moved: 0,
        })
    }

    /// May be called again after an error.
    pub async fn step(&mut self) -> Result<Step, SessionError> {
        let Planner {
            id,
            ref source,
            ref order,
            ..
        } = self.planner;
        let (source, is_of_dead) = (source.clone(), order.selection.is_of_dead);
        let progress = source.progress_of(id).await?;
        self.moved = progress.moved;
        if let Some(queue) = progress.refused_by {
            return Ok(Step::Stopped(self.planner.explain(&Obstacle::Full(queue))));
        }
        let left = order.total.saturating_sub(self.moved);
        let (batch, memory) = candidates::read(&source, order, self.after, left).await?;
        if batch.is_empty() {
            return Ok(match self.without_origin {
                0 => Step::Finished,
                count => Step::Stopped(explain_passing_over(count)),
            });
        }
        let mut viewer = source.viewer(order.selection.sees_unmasked);
        self.planner.forget_capacities();
        // A destination may need the same memory before it can say what capacity it has left.
        let Ok(plan) = timeout(PLANNING_LIMIT, self.planner.plan(&batch, &mut viewer)).await else {
            return Ok(Step::Continues);
        };
        // The destinations need that memory to take the messages.
        drop((batch, memory));
        let destinations = plan.departures.iter().flat_map(|each| &each.queues);
        let mut queues = Vec::from_iter(destinations.copied().chain([source.queue.id]));
        queues.sort_unstable();
        queues.dedup();
        self.moved = source
            .move_out(id, is_of_dead, plan.departures)
            .await?
            .moved;
        self.after = plan.last.or(self.after);
        self.without_origin += plan.without_origin;
        while source
            .tools
            .store
            .handoffs
            .is_in_transit(id, &queues)
            .await?
        {
            sleep(TRANSIT_POLL_INTERVAL).await;
        }
        Ok(plan.obstacle.map_or(Step::Continues, |obstacle| {
            Step::Stopped(self.planner.explain(&obstacle))
        }))
    }
}
