//! Reads the messages among which a move chooses.

use postern_catalog::MoveOrder;
use postern_memory::Reservation;
use postern_queue::{Listed, PageSize, Seq, SurveyRequest};

use crate::admin::Browser;
use crate::admin::browsing::{BATCH, total_size};
use crate::session::SessionError;

/// Up to `most` of those that follow `after`, and the memory that they hold. Empty at the end.
pub async fn read(
    source: &Browser,
    order: &MoveOrder,
    after: Option<Seq>,
    most: u64,
) -> Result<(Vec<Listed>, Reservation), SessionError> {
    let size = PageSize {
        count: BATCH.count.min(most as usize),
        ..BATCH
    };
    let start = after.map_or(0, |after| after + 1);
    let selection = &order.selection;
    let spans = match &selection.seqs {
        Some(seqs) => seqs.range(start..).map(|seq| *seq..seq + 1).collect(),
        None if selection.is_of_dead => vec![start..Seq::MAX; 1],
        None => {
            let request = SurveyRequest {
                in_flight: false,
                after,
                ends: Some(order.ends.clone()),
                count: size.count,
            };
            source.survey(request).await?.spans
        }
    };
    let (store, queue) = (&source.tools.store.browser, source.queue.id);
    let read = async || match spans.first() {
        None => Ok(Vec::new()),
        Some(first) if selection.is_of_dead => store.list_dead(queue, first.start, size).await,
        Some(_) => store.list_queued(queue, &spans, size).await,
    };
    let transit = &source.tools.queues.memory.transit;
    Ok(transit.cover_read(read, |batch| total_size(batch)).await?)
}
