//! Alarms about the installation itself: sensors, requests and connections that have failed.
//!
//! They are derived from the current state, not from the notices, so an alarm clears however its cause went away. In a
//! cluster only the leader maintains them.

mod survey;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use eventloom_model::{Name, fingerprint};
use eventloom_runtime::{Alarm, AlarmChange, Description, Ending, Transition};
use tokio::task::spawn_blocking;

use crate::delivery::Outbox;
use crate::durability::alarms::{archived, document, key};
use crate::durability::stored::{CLEARED_HEALTH_ALARMS, HEALTH_ALARMS};
use crate::parts::Parts;
use crate::views::active_alarms;
use crate::worker::Driver;
use crate::{Stream, Unstored, lock, wire};
use survey::{Subject, Survey, Surveyor};

pub(crate) use survey::KINDS;

const TICK: Duration = Duration::from_millis(500);
/// Without a new notice, a survey runs once in this many ticks.
const QUIET_TICKS: u32 = 10;
/// The most changes in one commit.
const SLICE: usize = 512;

/// Raises and clears the health alarms. Its methods block.
pub(crate) struct Health {
    driver: Arc<Driver>,
    surveyor: Surveyor,
    active: Mutex<BTreeMap<Subject, Alarm>>,
}

impl Health {
    pub fn new(parts: &Parts, outbox: Arc<Outbox>) -> Arc<Self> {
        let alarms = active_alarms(&parts.driver, &Stream::Health).into_iter();
        let active =
            alarms.filter_map(|alarm| Some(((alarm.request.clone(), alarm.key.clone()?), alarm))).collect();
        Arc::new(Self {
            driver: parts.driver.clone(),
            surveyor: Surveyor::new(parts, outbox),
            active: Mutex::new(active),
        })
    }

    /// Runs the surveys, and never returns.
    pub async fn run(self: Arc<Self>) {
        let mut seen = 0;
        for tick in (0..QUIET_TICKS).cycle() {
            tokio::time::sleep(TICK).await;
            let (health, notices) = (self.clone(), self.driver.storage().last(&Stream::Notices.to_string()));
            if std::mem::replace(&mut seen, notices) != notices || tick == 0 {
                _ = spawn_blocking(move || health.review()).await;
            }
        }
    }

    fn review(&self) {
        let mut active = lock(&self.active);
        let Survey { troubles, undecided } = self.surveyor.survey(&|subject| active.contains_key(subject));
        let (now, silences) = (self.driver.clock().now(), self.driver.core().node().silences().clone());
        let mut changes = Vec::new();
        for (_, alarm) in active
            .iter()
            .filter(|(subject, _)| !troubles.contains_key(*subject) && !undecided.contains(*subject))
        {
            changes.push(
                Alarm { cleared: Some((now, Ending::Quiet)), ..alarm.clone() }.after(Transition::Cleared),
            );
        }
        for (subject @ (kind, name), trouble) in &troubles {
            let of_instance = || {
                trouble
                    .instance
                    .as_ref()
                    .and_then(|(request, key)| silences.until(request, key.as_deref(), now))
            };
            let silenced_until = silences
                .until(kind, Some(name), now)
                .or_else(of_instance)
                .or(trouble.is_planned.then_some(now));
            changes.extend(match active.get(subject) {
                Some(alarm) => alarm.clone().follow_up(now, silenced_until, trouble.remind).0,
                None => {
                    let id = fingerprint(format!("{kind}\0{name}\0{now}").as_bytes());
                    let (severity, summary) = (trouble.severity, trouble.summary.as_str().into());
                    let description = Description { severity, summary, ..Description::default() }.into();
                    let new = Alarm::new(id, kind.clone(), Some(name.clone()), now, now);
                    Some(
                        Alarm { count: 1, description, is_silenced: silenced_until.is_some(), ..new }
                            .after(Transition::Raised),
                    )
                }
            });
        }
        // A full disk is reported elsewhere, and the next survey finds the same.
        _ = changes.chunks(SLICE).try_for_each(|changes| self.store(&mut active, changes));
    }

    fn store(&self, active: &mut BTreeMap<Subject, Alarm>, changes: &[AlarmChange]) -> Result<(), Unstored> {
        self.driver.commit(|core, _| {
            for change @ AlarmChange { alarm, .. } in changes {
                let subject = (alarm.request.clone(), alarm.key.clone().unwrap_or_default());
                core.keep_text(HEALTH_ALARMS, &key(alarm), alarm.cleared.is_none().then(|| document(alarm)));
                if alarm.cleared.is_some() {
                    core.append(&CLEARED_HEALTH_ALARMS, archived(alarm));
                    active.remove(&subject);
                } else {
                    active.insert(subject, alarm.clone());
                }
                if let Some(entry) = wire::transition(change) {
                    core.append(&Stream::Health, entry.to_string());
                }
            }
        })
    }

    /// Acknowledges the active alarms that `is_meant` selects, and returns their new state. An earlier acknowledgement
    /// is kept.
    pub fn acknowledge(&self, is_meant: impl Fn(&Alarm) -> bool, by: &Name) -> Result<Vec<Alarm>, Unstored> {
        let (mut active, now) = (lock(&self.active), self.driver.clock().now());
        let new = active.values().filter(|alarm| is_meant(alarm) && alarm.acknowledged.is_none());
        let new = new.map(|alarm| Alarm { acknowledged: Some((by.clone(), now)), ..alarm.clone() });
        let changes: Vec<_> = new.map(|alarm| alarm.after(Transition::Acknowledged)).collect();
        if !changes.is_empty() {
            self.store(&mut active, &changes)?;
        }
        Ok(active.values().filter(|alarm| is_meant(alarm)).cloned().collect())
    }
}
