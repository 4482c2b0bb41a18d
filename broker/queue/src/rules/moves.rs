//! Moves. A message leaves in the commit that writes its handoff rows, and comes back if it is refused.

use postern_catalog::QueueId;
use postern_protocol::Message;

use super::Rules;
use super::settle::summary_among;
use crate::Departure;
use crate::{Contents, Forward, MoveProgress, ReturnAddress, RowSummary};

/// How many moves' counts the queue's state keeps.
const MOVES_REMEMBERED: usize = 16;

impl Rules {
    /// `stored` is the database's answer, in order, where [`Self::needs_summary`] asked for one.
    pub fn move_out(
        &mut self,
        move_id: u64,
        departures: Vec<Departure>,
        stored: &[RowSummary],
    ) -> MoveProgress {
        for Departure {
            seq,
            queues,
            properties,
            return_address,
        } in departures
        {
            let Some(summary) = self.take_out_of_turn(seq, summary_among(stored, seq)) else {
                continue;
            };
            for to in queues {
                self.forward(Forward {
                    to,
                    return_address: return_address.clone(),
                    properties: properties.clone(),
                    body: Contents::Stored(summary),
                });
            }
            self.delete(seq, summary.stored_bytes());
            self.pending_totals.moved += 1;
            self.progress_of(move_id).moved += 1;
        }
        let known = self
            .moves
            .iter()
            .find(|progress| progress.move_id == move_id);
        known.copied().unwrap_or(MoveProgress {
            move_id,
            ..MoveProgress::default()
        })
    }

    /// For a handoff row with a ticket. `me` is this queue.
    pub fn move_in(&mut self, message: Message, return_address: ReturnAddress, me: QueueId) {
        if return_address.refused_by.is_some() {
            let progress = self.progress_of(return_address.move_id);
            (progress.moved, progress.refused_by) =
                (progress.moved.saturating_sub(1), return_address.refused_by);
            self.pending_totals.published += 1;
            self.enqueue(message, return_address.failures, return_address.expires_at);
        } else if self.is_full_for(&message) {
            self.pending_totals.refused += 1;
            let (to, properties) = (return_address.source, return_address.properties.clone());
            let return_address = ReturnAddress {
                refused_by: Some(me),
                ..return_address
            };
            self.forward(Forward {
                to,
                return_address,
                properties,
                body: Contents::AtHand(message),
            });
        } else {
            self.pending_totals.published += 1;
            self.enqueue_new(message);
        }
    }

    fn forward(&mut self, forward: Forward) {
        self.weigh_copy(&forward.body);
        self.pending.forwards.push(forward);
    }

    /// The move that is used last is forgotten last.
    fn progress_of(&mut self, move_id: u64) -> &mut MoveProgress {
        let known = self
            .moves
            .iter()
            .position(|progress| progress.move_id == move_id);
        let progress = known.map(|index| self.moves.remove(index));
        self.moves.truncate(MOVES_REMEMBERED - 1);
        self.moves.insert(
            0,
            progress.unwrap_or(MoveProgress {
                move_id,
                ..MoveProgress::default()
            }),
        );
        &mut self.moves[0]
    }
}
