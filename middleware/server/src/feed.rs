//! A numbered stream of JSON documents, of which the latest are kept.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::Page;

/// How many bytes of documents one feed keeps.
const KEPT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Feed {
    entries: VecDeque<Arc<str>>,
    /// How many came before the first that is kept. The first of all has the number 1.
    dropped: u64,
    bytes: usize,
}

impl Feed {
    pub fn push(&mut self, entry: Arc<str>) {
        self.bytes += entry.len();
        self.entries.push_back(entry);
        while self.bytes > KEPT_BYTES
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.len();
            self.dropped += 1;
        }
    }

    pub fn last(&self) -> u64 {
        self.dropped + self.entries.len() as u64
    }

    pub fn page(&self, after: u64, limit: usize) -> Page {
        let start = after.clamp(self.dropped, self.last());
        let kept = self.entries.range((start - self.dropped) as usize..).take(limit).cloned();
        let entries: Vec<_> = (start + 1..).zip(kept).collect();
        Page { next: start + entries.len() as u64, entries, missed: start.saturating_sub(after) }
    }
}

#[cfg(test)]
mod tests {
    use super::{Feed, KEPT_BYTES};

    #[test]
    fn a_reader_that_has_fallen_behind_is_told_how_much_it_missed() {
        let mut feed = Feed::default();
        (0..6).for_each(|_| feed.push("x".repeat(KEPT_BYTES / 4).into()));
        let page = feed.page(1, 3);
        assert_eq!(page.entries.iter().map(|entry| entry.0).collect::<Vec<_>>(), [3, 4, 5]);
        assert_eq!((page.missed, page.next), (1, 5));
        assert_eq!(feed.page(99, 3).next, 6);
    }
}
