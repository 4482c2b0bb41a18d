//! The segments of one table: when to open the next, and when an old one may be emptied.
//!
//! A truncation takes its rows from every snapshot. So it waits for each reader that may have begun while the segment
//! had rows. One that began before the segment was opened sees none of them, and so does one that began after it
//! was found empty. A leader that knows neither time waits for all the readers that it finds.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::snapshots::Pressure;
use super::statements::Segment;
use super::survey::{Measures, Readers, Survey};
use crate::database::{DbPool, SegmentNumber, TABLES, Table};
use crate::error::Result;

/// Each statement locks and searches them all.
const MAX_SEGMENTS: SegmentNumber = 24;
/// Emptying one reads it whole.
const MAX_SEGMENT_BYTES: u64 = 512 << 20;
/// Even an empty segment takes the server some 10 ms to truncate. So that a busy table needs fewer truncations, a
/// segment of under this age may grow larger.
const YOUNG_AGE: Duration = Duration::from_secs(3);
const YOUNG_SIZE_FACTOR: u64 = 3;
const MAX_DEAD_ROWS_IF_POLLED: u64 = 20_000;
/// For the other nodes to hear of a new target, and for even a slow one to do so.
const NOTICE: Duration = Duration::from_millis(500);
const LONG_NOTICE: Duration = Duration::from_secs(5);
/// A segment with more than this share live stays. Some sizes of row fill only half of each page.
const DENSE: f64 = 0.45;
const FEW_BYTES: f64 = (1 << 20) as f64;
/// While its share falls by this much in this time, a segment is left to drain by itself.
const DRAINING: (f64, Duration) = (0.05, Duration::from_secs(3));
const PAGES_PER_SEARCH: u64 = 4096;
const SEARCHES_PER_TURN: usize = 4;

#[derive(Default)]
pub struct Ring {
    /// The target and when it was first seen, with its bytes and all segments' counts at that time.
    start: Option<(SegmentNumber, Instant, Measures)>,
    /// For each segment that this leader has opened, the readers that had begun by then.
    earlier_readers: BTreeMap<SegmentNumber, Readers>,
    retired: BTreeMap<SegmentNumber, Retired>,
}

struct Retired {
    since: Instant,
    stage: Stage,
}

enum Stage {
    Draining {
        least_share: f64,
        fell_at: Instant,
    },
    Moving {
        next_page: u64,
    },
    /// From the next survey on, with the readers that may see its rows, and with how many it had been given by then.
    Empty(Option<(Readers, u64)>),
}

impl Stage {
    fn first() -> Self {
        Self::Draining {
            least_share: 1.0,
            fell_at: Instant::now(),
        }
    }
}

impl Ring {
    pub async fn tend(&mut self, index: usize, survey: &Survey, pool: &DbPool) -> Result<()> {
        let (table, segments) = (&TABLES[index], &survey.tables[index]);
        let target = survey.targets.0[index];
        let segment = |number| Segment {
            table,
            number,
            pool,
        };
        self.retired
            .retain(|number, _| *number != target && segments.contains_key(number));
        for (&number, &measures) in segments.range(1..).filter(|(number, _)| **number != target) {
            self.empty(segment(number), measures, target, survey)
                .await?;
        }
        let is_full = self.is_full(table, segments, target);
        if survey.pressure == Pressure::Calm && target != 0 {
            return segment(0).open().await;
        }
        if !is_full || (target == 0 && survey.pressure != Pressure::Old) {
            return Ok(());
        }
        let is_free = |(number, it): &(&SegmentNumber, &Measures)| {
            **number != target && it.pages == 0 && !it.is_locked
        };
        if let Some((&free, _)) = segments.range(1..).find(is_free) {
            self.earlier_readers.insert(free, survey.readers.clone());
            segment(free).open().await
        } else if let Some(unused) =
            (1..=MAX_SEGMENTS).find(|number| !segments.contains_key(number))
            && !survey.is_published
        {
            segment(unused).create().await
        } else {
            Ok(())
        }
    }

    fn is_full(
        &mut self,
        table: &Table,
        segments: &BTreeMap<SegmentNumber, Measures>,
        target: SegmentNumber,
    ) -> bool {
        let sum = |of: fn(&Measures) -> u64| segments.values().map(of).sum();
        let now = Measures {
            inserted: sum(|it| it.inserted),
            deleted: sum(|it| it.deleted),
            ..segments.get(&target).copied().unwrap_or_default()
        };
        self.start.take_if(|(number, ..)| *number != target);
        let (_, since, start) = *self.start.get_or_insert((target, Instant::now(), now));
        let grown = now
            .bytes
            .saturating_sub(if target == 0 { start.bytes } else { 0 });
        let inserted = now.inserted.saturating_sub(start.inserted);
        let deleted = now.deleted.saturating_sub(start.deleted);
        // A backlog that flows through is spread over a few segments, and one that builds up needs no more.
        let draining = self
            .retired
            .iter()
            .filter(|(_, it)| matches!(it.stage, Stage::Draining { .. }));
        let backlog: u64 = draining.map(|(number, _)| segments[number].bytes).sum();
        let is_young = target != 0 && since.elapsed() < YOUNG_AGE;
        let least = table.segment_bytes * if is_young { YOUNG_SIZE_FACTOR } else { 1 };
        let limit = (backlog / 3).clamp(least, MAX_SEGMENT_BYTES);
        let is_slow = table.is_polled && deleted >= MAX_DEAD_ROWS_IF_POLLED && now.pages > 0;
        is_slow || (grown >= limit && 2 * deleted >= inserted)
    }

    /// Takes a segment that is not the target a step nearer to being free, or gone.
    async fn empty(
        &mut self,
        segment: Segment<'_>,
        measures: Measures,
        target: SegmentNumber,
        survey: &Survey,
    ) -> Result<()> {
        let new = || Retired {
            since: Instant::now(),
            stage: Stage::first(),
        };
        let Retired { since, stage } = self.retired.entry(segment.number).or_insert_with(new);
        if measures.pages == 0 {
            *stage = Stage::first();
            self.earlier_readers.remove(&segment.number);
            let is_spare = survey.pressure == Pressure::Calm && since.elapsed() >= LONG_NOTICE;
            return if is_spare {
                segment.drop_if_empty().await
            } else {
                Ok(())
            };
        }
        if since.elapsed() < NOTICE || measures.is_locked {
            return Ok(());
        }
        if let Stage::Draining {
            least_share,
            fell_at,
        } = stage
        {
            let live_bytes = segment.live_bytes(measures).await?;
            let share = live_bytes / measures.table_bytes as f64;
            if share <= *least_share - DRAINING.0 {
                (*least_share, *fell_at) = (share, Instant::now());
            }
            if live_bytes <= FEW_BYTES || (share < DENSE && fell_at.elapsed() >= DRAINING.1) {
                *stage = Stage::Moving { next_page: 0 };
            }
        }
        match stage {
            Stage::Draining { .. } => {}
            Stage::Moving { next_page } => {
                for _ in 0..SEARCHES_PER_TURN {
                    let pages = *next_page..*next_page + PAGES_PER_SEARCH;
                    *next_page = segment
                        .move_rows(pages.clone(), target)
                        .await?
                        .unwrap_or(pages.end);
                    if *next_page >= measures.pages {
                        *stage = Stage::Empty(None);
                        break;
                    }
                }
            }
            Stage::Empty(readers) => {
                let earlier = self.earlier_readers.entry(segment.number).or_default();
                let (readers, inserted) =
                    readers.get_or_insert_with(|| (&survey.readers - earlier, measures.inserted));
                if *inserted != measures.inserted {
                    // A slow commit has added rows, which later readers may have seen.
                    *stage = Stage::first();
                } else if readers.is_disjoint(&survey.readers) {
                    // If it stays as it is, all is checked again.
                    *stage = Stage::first();
                    segment.truncate_if_empty().await?;
                }
            }
        }
        Ok(())
    }
}
