//! What a move asks of its source's owner.

use postern_catalog::{MoveOrder, MoveTarget, Selection};
use postern_queue::{Answer, Departure, MoveProgress, Operation, SurveyRequest};

use crate::admin::Browser;
use crate::session::SessionError;
use crate::session::auth::{ContentRight, Login};

impl Browser {
    /// Of what is there now. A queue as the target gets it alone, without its groups.
    pub async fn order_move(
        &self,
        login: &Login,
        target: MoveTarget,
        selection: Selection,
    ) -> Result<MoveOrder, SessionError> {
        self.clone().unless_stream("moving messages")?;
        let right = login.content_right(&self.tools.cluster.catalog(), &self.queue);
        let reaches_no_other_queue =
            target == MoveTarget::Nowhere || (target == MoveTarget::Origin && selection.is_of_dead);
        let takes_masked = right == Some(ContentRight::ReadUnmasked) || reaches_no_other_queue;
        if !takes_masked && let Some(rule) = self.masks().on_queue(&self.queue.name).first() {
            return Err(SessionError::Masked(rule.name.clone()));
        }
        let survey = self.survey(SurveyRequest::default()).await?;
        let total = match &selection.seqs {
            Some(seqs) => seqs.len() as u64,
            None if selection.is_of_dead => survey.levels.dead,
            None => survey.ready,
        };
        Ok(MoveOrder {
            target,
            ends: survey.ends,
            total,
            takes_masked,
            selection,
            may_drop: false,
        })
    }

    pub async fn progress_of(&self, move_id: u64) -> Result<MoveProgress, SessionError> {
        self.move_out(move_id, false, Vec::new()).await
    }

    pub(super) async fn move_out(
        &self,
        move_id: u64,
        is_of_dead: bool,
        departures: Vec<Departure>,
    ) -> Result<MoveProgress, SessionError> {
        match self
            .ask(Operation::MoveOut {
                move_id,
                is_of_dead,
                departures,
            })
            .await?
        {
            Answer::Moved(progress) => Ok(progress),
            _ => Ok(MoveProgress::default()),
        }
    }
}
