//! A new consumer gets what is ready in one burst. So deliveries wait until that has been read into memory.

use super::ready::Ready;
use crate::rules::reads::Read;

/// For its returned messages, its first page, and the end of that page's range.
const READS_PER_LEVEL: usize = 3;

#[derive(Default)]
pub struct Burst {
    /// `None` once deliveries may go. It is bounded, since the cache may drop what does not fit.
    reads_left: Option<usize>,
    cache_limit: usize,
}

impl Burst {
    pub fn begin(&mut self, ready: &Ready) {
        self.reads_left = Some(READS_PER_LEVEL * ready.priorities().count());
    }

    pub fn set_cache_limit(&mut self, limit: usize) {
        self.cache_limit = limit;
    }

    pub fn next_read(&self, ready: &Ready, prefetch: u64) -> Option<Read> {
        self.reads_left.filter(|left| *left > 0)?;
        ready.next_page_within(self.cache_limit, prefetch)
    }

    pub fn count_read(&mut self) {
        self.reads_left = self.reads_left.map(|left| left.saturating_sub(1));
    }

    pub fn holds_deliveries(&mut self, ready: &Ready, prefetch: u64) -> bool {
        let is_gathering = self.reads_left.is_some()
            && ready.tally().messages > 1
            && (self.next_read(ready, prefetch).is_some() || !ready.admits_all_heads());
        self.reads_left.take_if(|_| !is_gathering);
        is_gathering
    }
}
