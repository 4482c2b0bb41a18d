//! The catalog: what a cluster agrees on, as a deterministic state machine with no clock and no I/O.

mod apply;
mod catalog;
mod command;
mod conditions;
mod copy;
mod coverage;
mod ids;
mod indexes;
mod level;
mod limits;
mod logouts;
mod masking;
mod masks;
mod model;
mod moves;
mod pattern;
mod policies;
mod policy_effects;
mod quota;
mod record;
mod recording;
mod release;
mod schedule;
mod webhook;

pub use apply::is_predeclared;
pub use catalog::Catalog;
/// Its name in the first release.
pub use command::ProposalId as Ticket;
pub use command::{Command, Outcome, ProposalId, QueueDeclaration, Refusal, VhostChange};
pub use conditions::Subject;
pub use copy::{CatalogCopy, CopyStatus, CopyWrite};
pub use ids::{ConnectionId, Id, Identity, NodeId, QueueId, RunId};
pub use indexes::BindingChange;
pub use level::{Level, NodeRelease};
pub use limits::{Limit, Limited, Limits};
pub use logouts::Logouts;
pub use masking::{ContentGrant, MaskingRule};
pub use masks::Masks;
pub use model::*;
pub use moves::{EndCause, Move, MoveEnd, MoveOrder, MoveResult, MoveTarget, Selection};
pub use pattern::{InvalidPattern, Pattern};
pub use policies::{Policies, Policy, Scope};
pub use postern_protocol::matches_with_wildcards;
pub use quota::Quota;
pub use record::{Change, Record};
pub use release::{AmendFrame, Release, UnsupportedLevel};
pub use schedule::{InvalidTiming, MAX_SCHEDULES, Schedule, Ticks, Timing};
pub use webhook::{MAX_WEBHOOKS, Webhook};

#[cfg(test)]
mod tests;
