//! Finding alarms: those that the node keeps, the older ones in their streams, and those about health.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;

use eventloom_model::Name;
use eventloom_runtime::Alarm;

use super::Period;
use super::period::added_since;
use crate::Stream;
use crate::durability::alarms::{read, read_archived};
use crate::durability::stored::{CLEARED_HEALTH_ALARMS, HEALTH_ALARMS, cleared_stream};
use crate::worker::Driver;

/// The active alarms whose transitions are in this stream.
pub(crate) fn active_alarms(driver: &Driver, stream: &Stream) -> Vec<Alarm> {
    match stream {
        Stream::Health => {
            driver.kept(HEALTH_ALARMS).iter().filter_map(|(id, json)| read(id, &json.to_string())).collect()
        }
        _ if stream.has_alarms() => {
            let is_in_it = |alarm: &&Alarm| stream.request().is_none_or(|request| *request == alarm.request);
            driver
                .core()
                .node()
                .alarms()
                .filter(|alarm| alarm.cleared.is_none())
                .filter(is_in_it)
                .cloned()
                .collect()
        }
        _ => Vec::new(),
    }
}

pub(crate) struct AlarmSelection<F> {
    /// Whether to find health alarms instead of the requests' own.
    pub health: bool,
    /// A hint that saves reading. `passes` still decides which alarms are selected.
    pub request: Option<Name>,
    /// Whether to include cleared alarms. Like `request`, it is only a hint.
    pub with_cleared: bool,
    pub raised: Period,
    pub passes: F,
}

impl<F: Fn(&Alarm) -> bool> AlarmSelection<F> {
    /// Returns the `most` most recently raised alarms, the latest first, and the total number.
    pub fn find(&self, driver: &Driver, most: usize) -> io::Result<(Vec<Alarm>, usize)> {
        let is_wanted = |alarm: &Alarm| self.raised.contains(&alarm.raised) && (self.passes)(alarm);
        let (mut found, archives): (Vec<Alarm>, Vec<String>) = if self.health {
            (
                active_alarms(driver, &Stream::Health).into_iter().filter(is_wanted).collect(),
                vec![CLEARED_HEALTH_ALARMS.into()],
            )
        } else {
            let core = driver.core();
            let names = core.node().requests().map(|request| &request.name);
            let names = names.filter(|name| self.request.as_ref().is_none_or(|wanted| wanted == *name));
            (
                core.node().alarms().filter(|alarm| is_wanted(alarm)).cloned().collect(),
                names.map(|name| cleared_stream(name)).collect(),
            )
        };
        let mut seen: HashSet<u128> = found.iter().map(|alarm| alarm.id).collect();
        let shorten = |found: &mut Vec<Alarm>| {
            found.sort_by_key(|alarm| (Reverse(alarm.raised), alarm.id));
            found.truncate(most);
        };
        for archive in archives.iter().filter(|_| self.with_cleared) {
            driver.storage().folder()?.select_entries(
                archive,
                &added_since(self.raised.start),
                |_, _, entry| {
                    found.extend(
                        read_archived(entry).filter(|alarm| is_wanted(alarm) && seen.insert(alarm.id)),
                    );
                    if found.len() > most.saturating_add(1_000).saturating_mul(2) {
                        shorten(&mut found);
                    }
                    true
                },
            )?;
        }
        shorten(&mut found);
        Ok((found, seen.len()))
    }
}
