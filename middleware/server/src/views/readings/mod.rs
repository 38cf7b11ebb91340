//! Reads a service's stored readings.

mod latest;
mod times;

use std::io;
use std::sync::Arc;

use eventloom_storage::Selection;

use super::Period;
use crate::Page;
use crate::cluster::Gateway;
use crate::durability::{Layout, Layouts};
use crate::worker::Driver;

pub(crate) struct Readings {
    driver: Arc<Driver>,
    gateway: Option<Arc<Gateway>>,
}

impl Readings {
    pub(super) fn new(driver: Arc<Driver>, gateway: Option<Arc<Gateway>>) -> Self {
        Self { driver, gateway }
    }

    /// The layouts of a service's stored readings. None if there is no such service.
    fn layouts(&self, name: &str) -> Option<io::Result<Layouts>> {
        let core = self.driver.core();
        let id = core.node().catalog().find(name)?;
        let service = core.node().catalog().entry(id).service.clone()?;
        let partition = core.node().assignment().map(|_| core.node().partition(id));
        drop(core);
        Some(Layouts::load(self.driver.storage(), service.id.clone(), Layout::of(&service, partition)))
    }

    /// Reads a page of readings. A cursor is a position in the log, so `missed` is at most 1, meaning "perhaps some".
    pub(super) fn page(
        &self,
        name: &str,
        period: &Period,
        after: u64,
        limit: usize,
    ) -> Option<io::Result<Page>> {
        Some(self.layouts(name)?.and_then(|layouts| match &self.gateway {
            Some(gateway) => gateway.readings().page(&layouts, period, after, limit),
            None => self.logged_readings(&layouts, period, after, limit),
        }))
    }

    fn logged_readings(
        &self,
        layouts: &Layouts,
        period: &Period,
        after: u64,
        limit: usize,
    ) -> io::Result<Page> {
        let span = self.driver.storage().folder()?.span();
        let start = after.clamp(span.start, span.end);
        let mut page = Page { entries: Vec::new(), next: start, missed: u64::from(after < span.start) };
        if limit == 0 || start == span.end {
            return Ok(page);
        }
        let selection = Selection {
            cursors: start + 1..=span.end,
            times: period.start..=period.end.previous(),
            ..Selection::ALL
        };
        let read =
            self.driver.storage().folder()?.readings(&[layouts.service()].into(), &selection, |stored| {
                if let Some(listed) = layouts.find(&stored.logged) {
                    page.entries.push((stored.cursor, layouts.show(&listed)));
                }
                page.next = stored.cursor;
                page.entries.len() < limit
            });
        if page.entries.len() < limit {
            page.next = span.end;
        }
        read.map(|()| page)
    }
}
