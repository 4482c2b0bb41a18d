//! What becomes of a message that an operator reads and settles, in words.

use postern_protocol::death::{Death, Reason, Target};
use postern_protocol::{Message, Overflow};
use postern_queue::rules::Setup;
use postern_queue::{Fate, Verdict};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Browser, named};
use crate::engine::{DeadLetterRouter, model_death};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Returned,
    Delayed,
    DeadLettered,
    KeptAsDead,
    /// It is a dead letter that reaches no queue.
    Dropped,
    Deleted,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Consequence {
    fate: Fate,
    pub effect: Effect,
    pub text: String,
}

impl Consequence {
    pub fn is_harmless(&self) -> bool {
        self.effect == Effect::Returned
    }

    /// As it turned out. The message may have expired meanwhile, or a policy may have changed.
    pub fn corrected(self, fate: Fate) -> Self {
        let (effect, text) = match fate {
            _ if fate == self.fate => return self,
            Fate::Removed => (
                Effect::Deleted,
                "Deleted, since it had expired or was removed meanwhile.",
            ),
            Fate::Requeued => (Effect::Returned, "Back in the queue."),
            Fate::DeadLettered => (
                Effect::DeadLettered,
                "Sent to the queue's dead-letter target.",
            ),
            Fate::KeptAsDead => (Effect::KeptAsDead, "Kept in the queue as dead."),
        };
        Self {
            fate,
            effect,
            text: text.to_owned(),
        }
    }
}

/// Judges by a queue's own rules, as they stand when it is made.
pub struct Foresight<'a> {
    browser: &'a Browser,
    setup: Setup,
}

impl<'a> Foresight<'a> {
    pub fn new(browser: &'a Browser) -> Self {
        let catalog = browser.tools.cluster.catalog();
        let setup = Setup {
            arguments: catalog.arguments_of(&browser.queue),
            death: model_death(&catalog, &browser.queue, None),
            ..Setup::default()
        };
        Self { browser, setup }
    }

    /// For a message that has failed so often before.
    pub async fn of(&self, verdict: Verdict, message: &Message, failures: u32) -> Consequence {
        let fate = self.setup.fate_of(verdict, failures);
        let delay = self.setup.arguments.retry_delay(failures.saturating_add(1));
        let (effect, text) = match (fate, verdict) {
            (Fate::Requeued, Verdict::Requeue) if !delay.is_zero() => (
                Effect::Delayed,
                format!(
                    "Delayed for {} by the queue's back-off, and then at the end of the queue.",
                    humantime::format_duration(delay)
                ),
            ),
            (Fate::Requeued, Verdict::Requeue)
                if self.setup.arguments.delivery_limit().is_some() =>
            {
                (
                    Effect::Returned,
                    "Back at the front of the queue, with one delivery attempt used up.".into(),
                )
            }
            (Fate::Requeued, _) => (
                Effect::Returned,
                "Back at the front of the queue, flagged as redelivered.".into(),
            ),
            (Fate::Removed, Verdict::Reject) => (
                Effect::Deleted,
                "Deleted for good, since the queue has no dead-letter target.".into(),
            ),
            (Fate::Removed, _) => (Effect::Deleted, "Deleted for good.".into()),
            (Fate::KeptAsDead, _) => (
                Effect::KeptAsDead,
                "Kept in the queue as dead, since that is its last delivery attempt.".into(),
            ),
            (Fate::DeadLettered, Verdict::Reject) => {
                self.of_dead_letter(message, Reason::Rejected, "").await
            }
            (Fate::DeadLettered, _) => {
                self.of_dead_letter(
                    message,
                    Reason::DeliveryLimit,
                    " That is its last delivery attempt.",
                )
                .await
            }
        };
        Consequence { fate, effect, text }
    }

    /// The queues that get a message which this one has refused.
    pub async fn of_refusal(&self, message: &Message) -> Vec<String> {
        match self.setup.arguments.overflow {
            Overflow::RejectPublishDlx => self.dead_letter_queues(message, Reason::MaxLength).await,
            _ => Vec::new(),
        }
    }

    async fn dead_letter_queues(&self, message: &Message, reason: Reason) -> Vec<String> {
        let Some(model) = self
            .setup
            .death
            .clone()
            .filter(|model| model.target.takes(reason))
        else {
            return Vec::new();
        };
        if let Target::Topic(name) = model.target {
            return vec![name];
        }
        let tools = &self.browser.tools;
        let router = DeadLetterRouter {
            cluster: &tools.cluster,
            exchanges: &tools.exchanges,
        };
        let death = Death { reason, ..model };
        let stamped = [death.stamp(message)];
        let routed = router
            .route(&death, &stamped)
            .await
            .pop()
            .unwrap_or_default();
        let queues = router.without_cycles(&death, &stamped[0], &routed);
        let catalog = tools.cluster.catalog();
        queues
            .iter()
            .filter_map(|id| Some(catalog.queue(*id)?.queue.name.clone()))
            .collect()
    }

    async fn of_dead_letter(
        &self,
        message: &Message,
        reason: Reason,
        why: &str,
    ) -> (Effect, String) {
        match &self.dead_letter_queues(message, reason).await[..] {
            [] => (
                Effect::Dropped,
                format!("Dropped for good, since its dead-letter target leads to no queue.{why}"),
            ),
            queues => (
                Effect::DeadLettered,
                format!("Dead-lettered to {}.{why}", named("queue", queues)),
            ),
        }
    }
}
