//! Tells a publisher when its messages are held up by the node's own trouble, and when that is over.

use std::time::Duration;

use postern_protocol::amqp::Method;
use postern_protocol::amqp::frame::Sender;
use tokio::time::Instant;

use crate::admin::Readiness;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Blocking {
    is_blocked: bool,
    /// What is held has not been parsed, so it counts as a publish if the connection has made one before.
    pub is_input_held: bool,
    has_published: bool,
    /// An idle connection has no timer.
    next_check: Option<Instant>,
}

impl Blocking {
    pub fn next_check(&self) -> Option<Instant> {
        self.next_check
    }

    pub fn advance(&mut self, readiness: &Readiness, is_publishing: bool, sender: &mut Sender<'_>) {
        self.has_published |= is_publishing;
        let now = Instant::now();
        let is_publishing =
            is_publishing || (std::mem::take(&mut self.is_input_held) && self.has_published);
        if self.next_check.take_if(|at| *at <= now).is_some() {
            let obstacle = readiness
                .obstacle_to_confirming()
                .filter(|_| is_publishing || self.is_blocked);
            let was_blocked = std::mem::replace(&mut self.is_blocked, obstacle.is_some());
            match (obstacle, was_blocked) {
                (Some(reason), false) => sender.method(Method::ConnectionBlocked { reason }),
                (None, true) => sender.method(Method::ConnectionUnblocked),
                _ => {}
            }
        }
        if is_publishing || self.is_blocked {
            self.next_check.get_or_insert(now + CHECK_INTERVAL);
        }
    }
}
