//! How far an operator's latest moves out of this queue have got.
//! A message leaves in the commit that writes its handoff rows, and comes back if it is refused.

use crate::rules::context::Context;
use crate::{Contents, Departure, Forward, MoveProgress, ReturnAddress, RowSummary, Seq};

/// How many moves' counts the queue's state keeps.
const MOVES_REMEMBERED: usize = 16;

/// The move that was used last comes first, and is forgotten last.
pub struct Moves(pub Vec<MoveProgress>);

impl Moves {
    /// `remove` takes a message from where it is, and deletes its row. It gives `None` for one that is no longer there.
    pub fn move_out(
        &mut self,
        move_id: u64,
        departures: Vec<Departure>,
        cx: &mut Context,
        mut remove: impl FnMut(Seq, &mut Context) -> Option<RowSummary>,
    ) -> MoveProgress {
        for departure in departures {
            let Some(summary) = remove(departure.seq, cx) else {
                continue;
            };
            match departure.queues.is_empty() {
                true => cx.batch.totals.discarded += 1,
                false => cx.batch.totals.moved += 1,
            }
            for to in departure.queues {
                cx.batch.forward(Forward {
                    to,
                    return_address: departure.return_address.clone(),
                    properties: departure.properties.clone(),
                    body: Contents::Stored(summary),
                });
            }
            let progress = self.progress_of(move_id);
            progress.moved += 1;
            progress.displacing += u64::from(departure.is_displacing);
        }
        let known = self.0.iter().find(|each| each.move_id == move_id);
        known.copied().unwrap_or(MoveProgress::begun(move_id))
    }

    pub fn note_refusal(&mut self, address: &ReturnAddress) {
        let progress = self.progress_of(address.move_id);
        progress.moved = progress.moved.saturating_sub(1);
        progress.refused_by = address.refused_by;
    }

    fn progress_of(&mut self, move_id: u64) -> &mut MoveProgress {
        let known = self.0.iter().position(|each| each.move_id == move_id);
        let progress = known.map_or(MoveProgress::begun(move_id), |index| self.0.remove(index));
        self.0.truncate(MOVES_REMEMBERED - 1);
        self.0.insert(0, progress);
        &mut self.0[0]
    }
}
