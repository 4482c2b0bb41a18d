//! Runs one session for a protocol, in the order that keeps its promises: answers go out as their requests came,
//! nothing overtakes a change to the catalog, and nothing is delivered after the close or into a full output.

use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_queue::Parting;
use tokio::time::Instant;

use super::Outlet;
use crate::session::{Loader, Notice, Outcome, Session};

/// `Awaited` is what the protocol needs to answer a request. `Changed` is its answer to a change to the catalog.
pub struct SessionDriver<Awaited, Changed> {
    pub session: Session<Awaited>,
    change: Option<LocalBoxFuture<'static, Changed>>,
    is_closed: bool,
    is_behind: bool,
}

impl<Awaited, Changed> SessionDriver<Awaited, Changed> {
    pub fn new(session: Session<Awaited>) -> Self {
        Self {
            session,
            change: None,
            is_closed: false,
            is_behind: false,
        }
    }

    /// While this is false, the protocol leaves the next frame in the input.
    pub fn takes_requests(&self) -> bool {
        !self.is_paused() && self.session.has_credit()
    }

    /// It takes no request, however small.
    pub fn is_paused(&self) -> bool {
        self.is_changing() || self.is_closed
    }

    pub fn is_changing(&self) -> bool {
        self.change.is_some()
    }

    /// The session must be idle.
    pub fn begin_change(&mut self, change: impl Future<Output = Changed> + 'static) {
        self.change = Some(change.boxed_local());
        self.note_work();
    }

    /// For work that is begun while its frame stays in the input, so that nothing else would have it advanced.
    pub fn note_work(&mut self) {
        self.is_behind = true;
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.is_behind
            .then(Instant::now)
            .or_else(|| self.session.next_deadline())
    }

    /// Passes on the outcomes that are due, and returns the answer to a change once there is one.
    pub fn advance(
        &mut self,
        context: &mut Context<'_>,
        answer: impl FnMut(Awaited, Outcome),
    ) -> Option<Changed> {
        self.is_behind = false;
        self.session.advance(context);
        self.session.take_outcomes(answer);
        let Poll::Ready(changed) = self.change.as_mut()?.poll_unpin(context) else {
            return None;
        };
        self.change = None;
        Some(changed)
    }

    /// Has `write` encode deliveries and other news, until the output is full or `write` fails.
    pub fn deliver<E>(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
        mut write: impl FnMut(Notice, &mut Vec<u8>, &mut Outlet) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut written = Ok(());
        if !self.is_closed && outlet.takes_more(output) {
            self.session.take_notices(context, loader, |notice| {
                written = write(notice, output, outlet);
                written.is_ok() && outlet.takes_more(output)
            });
        }
        written
    }

    pub fn close(&mut self, parting: Parting) {
        self.is_closed = true;
        self.session.close(parting);
    }

    pub fn is_drained(&self) -> bool {
        !self.is_changing() && self.session.is_drained()
    }
}
