//! Imports a peer's frames. Matches are stored together with their cursor, so none is lost or duplicated.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use eventloom_model::{Metrics, Name, QualityUpdate, Reading, Status, Timestamp, Timing};
use eventloom_runtime::{Fate, Progress};
use serde_json::{Value, json};

use super::Peer;
use super::frames::{self, Delivered, Following, Frame, Page, Report};
use super::peer::Contact;
use super::roster::Roster;
use crate::peers::Peers;
use crate::worker::{Core, Driver};
use crate::{Unstored, wire};

/// By the peer's name, a line break and the request's name.
pub(crate) const CURSORS: &str = "peer_cursors";

/// The import state of one feed.
pub(super) struct Session<'a> {
    peers: &'a Peers,
    peer: &'a Peer,
    roster: Roster,
    /// The requests for which a cursor is stored.
    followed: BTreeSet<Name>,
    /// Whether matches are being set aside, which is reported once.
    is_losing: bool,
}

fn cursors(driver: &Driver, peer: &Peer) -> impl Iterator<Item = (String, String)> + use<> {
    let start = cursor_key(peer, "");
    let own = move |(key, cursor): (String, Value)| {
        Some((key.strip_prefix(&start)?.into(), cursor.as_str()?.into()))
    };
    driver.kept(CURSORS).into_iter().filter_map(own)
}

fn cursor_key(peer: &Peer, request: &str) -> String {
    format!("{}\n{request}", peer.name)
}

pub(super) fn forget_cursors(driver: &Driver, peer: &Peer) -> Result<(), Unstored> {
    let keys: Vec<_> = cursors(driver, peer).map(|(request, _)| (cursor_key(peer, &request), None)).collect();
    driver.put(CURSORS, keys)
}

impl<'a> Session<'a> {
    pub fn resume(peers: &'a Peers, peer: &'a Peer) -> (Self, Following) {
        let following = Following {
            requests: peer.definition.import.clone(),
            cursors: cursors(&peers.driver, peer).collect(),
        };
        let followed = following.cursors.keys().map(|request| request.as_str().into()).collect();
        (Self { peers, peer, roster: Roster::default(), followed, is_losing: false }, following)
    }

    pub fn take(&mut self, mut frame: Frame) -> Result<(), String> {
        let Peers { driver, control, routing, .. } = self.peers;
        self.roster.note(self.peer, &mut frame)?;
        // While this is held none of its services goes, so no match goes to a stale one.
        let (mut is_reconciled, mut is_fresh) = (false, false);
        let held = loop {
            let held = routing.hold();
            if let Err(paused) = held.check(self.roster.iter().filter_map(|listed| listed.service)) {
                drop(held);
                paused.wait();
                is_fresh = false;
                continue;
            }
            if is_fresh || self.roster.version == Some(driver.core().node().catalog().version()) {
                break held;
            }
            drop(held);
            self.roster
                .reconcile(driver, control, self.peer)
                .map_err(|why| format!("its offers cannot be registered: {why}"))?;
            (is_reconciled, is_fresh) = (true, true);
        };
        let mut gaps = Vec::new();
        let has_pages = !frame.pages.is_empty();
        let mut apply = |core: &mut Core, now| {
            self.take_pages(core, now, &frame.pages, &mut gaps);
            frame.reports.iter().for_each(|report| self.take_report(core, now, report));
            if is_reconciled {
                self.drop_cursors(core);
            }
        };
        // Progress alone is not worth a wait for the disk.
        let stored = if has_pages {
            driver.commit(&mut apply)
        } else {
            driver.drive(|core, now| core.refusal().cloned().map_or(Ok(()), Err).map(|()| apply(core, now)))
        };
        drop(held);
        gaps.iter().for_each(|detail| self.peer.announce(driver, "gap", detail));
        stored.map_err(|why| format!("its matches cannot be stored, because {why}"))?;
        if self.peer.live.borrow().status != Contact::Up {
            self.peer.work(driver);
        }
        Ok(())
    }

    fn take_pages(&mut self, core: &mut Core, now: Timestamp, pages: &[Page], gaps: &mut Vec<String>) {
        let mut rows = Vec::new();
        for page in pages {
            if page.missed {
                // As after a failure, the stretch is then given to our own sensors.
                let of_request = self.roster.iter().filter(|listed| listed.offer.request == page.request);
                for id in of_request.filter_map(|listed| listed.service) {
                    core.node_mut().handle_import_status(now, id, Status::Down, false);
                }
                core.node_mut().handle_time(now);
                gaps.push(format!(
                    "the peer has dropped matches of {:.200} before this server read them: unless a local \
                     sensor is a stand-in, matches may be missing",
                    page.request
                ));
            }
            for found in &page.matches {
                let listed = self.roster.get_mut(found.offer);
                rows.extend(
                    listed.and_then(|listed| Some((listed.service?, reading(found, &listed.labels), ()))),
                );
            }
            core.keep(CURSORS, &cursor_key(self.peer, &page.request), Some(&json!(page.cursor)));
            self.followed.insert(page.request.clone());
        }
        if rows.is_empty() {
            return;
        }
        rows.sort_by_key(|(_, reading, ())| reading.time);
        let (mut taken, mut lost) = (0, None);
        core.node_mut().at(now).overload().wave_through(&rows);
        core.take_readings(now, rows, |fate, ()| match fate {
            Fate::Accepted => taken += 1,
            Fate::SetAside(why) => lost = Some(why.to_string()),
            _ => {}
        });
        self.peer.live.send_modify(|live| live.matches += taken);
        if !std::mem::replace(&mut self.is_losing, lost.is_some()) {
            gaps.extend(
                lost.map(|why| format!("matches from it are being set aside, such as this one: {why}")),
            );
        }
    }

    fn take_report(&mut self, core: &mut Core, now: Timestamp, report: &Report) {
        let Some(listed) = self.roster.get_mut(report.offer) else { return };
        let is_news = std::mem::replace(&mut listed.is_current, true);
        if let Some(qos) = &report.qos {
            listed.offer.qos.clone_from(qos);
        }
        let Some(id) = listed.service else { return };
        let (stated, known) = (frames::figures(&listed.offer.qos), *core.node().catalog().quality(id));
        // A figure that was never known stays assumed.
        let figures = Metrics::from_fn(|metric| {
            stated[metric].filter(|value| *value != metric.assumed() || *value != known[metric])
        });
        let standing = core.node().catalog().standing(id);
        if report.qos.is_some() {
            core.node_mut().handle_update(now, id, QualityUpdate { figures, ..QualityUpdate::default() });
        }
        core.node_mut().handle_import_status(
            now,
            id,
            if report.blind { Status::Down } else { Status::Up },
            is_news,
        );
        let progress =
            Progress { through: Timestamp(report.through), confirmed: Timestamp(report.confirmed) };
        core.node_mut().handle_progress(now, id, progress);
        if report.qos.is_some() || standing != core.node().catalog().standing(id) {
            core.touch(id);
        }
    }

    /// Drops the cursors of the requests that are no longer offered.
    fn drop_cursors(&mut self, core: &mut Core) {
        let offered: BTreeSet<&Name> = self.roster.iter().map(|listed| &listed.offer.request).collect();
        for request in self.followed.extract_if(.., |request| !offered.contains(request)) {
            core.keep(CURSORS, &cursor_key(self.peer, &request), None);
        }
    }
}

fn reading(found: &Delivered, labels: &[Name]) -> Reading {
    let values = labels.iter().map(|label| found.values.get(&**label).map(wire::scalar).unwrap_or_default());
    let mut reading = Reading {
        start: Timestamp(found.start.min(found.end)),
        timing: if found.uncertain_time { Timing::Uncertain } else { Timing::Stated },
        // An instance has one match for each end.
        id: NonZeroU64::new(found.end.cast_unsigned() ^ (1 << 63)),
        ..Reading::at(Timestamp(found.end), values)
    };
    reading.revise(found.revision.unwrap_or(1), found.withdrawn);
    reading
}
