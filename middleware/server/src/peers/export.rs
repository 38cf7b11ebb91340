//! Sends an importer what we run: offers, then matches, then the progress that those matches cover.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use eventloom_model::{Name, Pattern, Quality};
use eventloom_runtime::{Offered, Progress};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use super::frames::{self, Delivered, Following, Frame, Offer, Page, Report};
use crate::Stream;
use crate::caller::Caller;
use crate::peers::Peers;
use crate::views::Streams;
use crate::wildcard::is_among;
use crate::worker::{Core, Driver, History};

/// A frame goes out after each commit, and at least this often.
const TICK: Duration = Duration::from_millis(100);
/// A feed rests for this many times as long as it has held the node, and at least for the shortest rest.
const REST: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_millis(5);
const LONGEST_REST: Duration = Duration::from_millis(400);
/// How many matches a frame holds, shared among the requests that have any.
const MOST_MATCHES: usize = 5_000;
/// A new importer gets this many of a request's latest matches, with which its own may begin.
const WARM_UP: u64 = 1_000;

pub(crate) struct Export {
    caller: Caller,
    following: Following,
    places: BTreeMap<Name, Place>,
    /// By offer, what was last reported.
    told: BTreeMap<u32, Option<(Progress, bool, Quality)>>,
}

/// How far a request's matches have been sent.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    seniority: u32,
    count: u64,
    /// The last match's checksum. It distinguishes a stream from another of the same name, as in a restored copy.
    checksum: u32,
    /// The matches up to this count only warm a new importer up, and so are not missed.
    warm_up: u64,
}

/// One request, as of one moment.
struct Seen {
    request: Name,
    seniority: u32,
    /// How many matches it has emitted.
    given: u64,
    /// Sorted by key.
    offers: Vec<Offered>,
}

#[derive(Deserialize)]
struct StoredMatch {
    key: Option<Name>,
    start: String,
    end: String,
    values: Map<String, Value>,
    #[serde(default)]
    uncertain_time: bool,
    revision: Option<u32>,
    #[serde(default)]
    withdrawn: bool,
}

impl Export {
    pub fn new(caller: Caller, following: Following) -> Self {
        Self { caller, following, places: BTreeMap::new(), told: BTreeMap::new() }
    }

    /// Sends frames. Ends when nobody listens, or when our matches cannot be stored or read. The importer then does
    /// without us.
    pub async fn run(mut self, peers: &Peers, frames: &mpsc::Sender<String>) -> Option<()> {
        let mut news = peers.streams.watch();
        loop {
            // First, so that a slow reader is not sent what has gone stale.
            let place = frames.reserve().await.ok()?;
            news.mark_unchanged();
            let (frame, held, has_more) = block_in_place(|| self.frame(peers))?;
            place.send(serde_json::to_string(&frame).expect("a frame is plain data"));
            sleep((held * REST).clamp(SHORTEST_REST, LONGEST_REST)).await;
            if !has_more {
                _ = timeout(TICK, news.changed()).await;
            }
        }
    }

    /// Builds the next frame, with the time for which it held the node, and whether matches are left over.
    fn frame(&mut self, peers: &Peers) -> Option<(Frame, Duration, bool)> {
        let Peers { driver, streams, .. } = peers;
        let mut frame = Frame::default();
        // An idle node's clock does not advance, so neither would its progress.
        driver.drive(|_, _| ());
        // The commit returns once every match that this look has counted can be read.
        let look = |core: &mut Core, _| {
            let began = Instant::now();
            frame.imports = peers.are_imported_from();
            (self.look(core, &mut frame), began.elapsed())
        };
        let (seen, held) = driver.commit(look).ok()?;
        let is_behind =
            |one: &&Seen| self.places.get(&one.request).is_none_or(|place| place.count < one.given);
        let share = MOST_MATCHES.div_ceil(seen.iter().filter(is_behind).count().max(1));
        let mut has_more = false;
        for one in &seen {
            frame.pages.extend(self.page(driver, streams, one, share));
            match self.places.get(&one.request) {
                Some(place) if (place.seniority, place.count) == (one.seniority, one.given) => {
                    frame.reports.extend(one.offers.iter().filter_map(|offered| self.report(offered)));
                }
                _ => has_more = true,
            }
        }
        Some((frame, held, has_more))
    }

    fn look(&mut self, core: &mut Core, frame: &mut Frame) -> Vec<Seen> {
        let names = core.node().requests().map(|request| request.name.clone());
        let names = names
            .filter(|name| is_among(name, &self.following.requests) && self.caller.may_use_request(name));
        let (mut seen, mut present) = (Vec::new(), BTreeSet::new());
        for request in names.collect::<Vec<_>>() {
            let (seniority, offers) = (
                core.node().seniority(&request).unwrap_or_default(),
                core.node_mut().checkpointer().offers(&request),
            );
            for offered in &offers {
                present.insert(offered.serial);
                self.told.entry(offered.serial).or_insert_with(|| {
                    let pattern = core.node().status().offered_pattern(&request, &offered.key);
                    frame.offers.push(offer(&request, seniority, offered, pattern.as_ref()));
                    None
                });
            }
            let given = core.history(&request).map_or(0, History::matches);
            seen.push(Seen { request, seniority, given, offers });
        }
        let ended = self.told.extract_if(.., |number, _| !present.contains(number));
        frame.withdrawn = ended.map(|(number, _)| number).collect();
        seen.retain(|one| !one.offers.is_empty());
        self.places.retain(|name, _| seen.binary_search_by(|one| one.request.cmp(name)).is_ok());
        seen
    }

    /// The next page of a request's matches. None if there is nothing new.
    fn page(&mut self, driver: &Driver, streams: &Streams, seen: &Seen, most: usize) -> Option<Page> {
        let (stream, before) =
            (Stream::Matches(seen.request.clone()), self.places.get(&seen.request).copied());
        let is_known = before.is_some() || self.following.cursors.contains_key(&*seen.request);
        let (mut place, mut missed) = match before {
            Some(place) if place.seniority == seen.seniority && place.count == seen.given => return None,
            Some(place) if place.seniority == seen.seniority && place.count < seen.given => (place, false),
            Some(_) => (Place::start(seen), true),
            None => self.resume(streams, &stream, seen),
        };
        let stored = streams.read(&stream, place.count, most.min((seen.given - place.count) as usize))?;
        // The request may have been replaced since the look.
        driver.core().node().seniority(&seen.request).filter(|seniority| *seniority == seen.seniority)?;
        missed |= stored.missed > 0 && is_known;
        let mut entries = stored.entries.iter().filter(|(cursor, _)| *cursor <= seen.given);
        let mut matches = Vec::new();
        for (cursor, text) in entries.clone() {
            let found = delivered(text, &seen.offers);
            missed |= found.is_none() && *cursor > place.warm_up;
            matches.extend(found);
        }
        place.count = stored.next.clamp(place.count, seen.given);
        place.checksum =
            entries.next_back().map_or(place.checksum, |(_, text)| crc32fast::hash(text.as_bytes()));
        self.places.insert(seen.request.clone(), place);
        if missed {
            seen.offers.iter().for_each(|offered| _ = self.told.insert(offered.serial, None));
        }
        let cursor = format!("{}-{}-{}", place.seniority, place.count, place.checksum);
        Some(Page { request: seen.request.clone(), cursor, missed, matches })
    }

    /// Where to begin a request in this feed, and whether the importer's cursor was unusable.
    fn resume(&mut self, streams: &Streams, stream: &Stream, seen: &Seen) -> (Place, bool) {
        let Some(cursor) = self.following.cursors.remove(&*seen.request) else {
            return (Place::start(seen), false);
        };
        let is_ours = |place: &Place| {
            let page = place.count.checked_sub(1).and_then(|before| streams.read(stream, before, 1));
            let last =
                page.and_then(|mut page| page.entries.pop()).filter(|(cursor, _)| *cursor == place.count);
            place.seniority == seen.seniority
                && place.count <= seen.given
                && last.is_none_or(|(_, text)| crc32fast::hash(text.as_bytes()) == place.checksum)
        };
        Place::parse(&cursor).filter(is_ours).map_or((Place::start(seen), true), |place| (place, false))
    }

    /// The report on an offer. None if it is unchanged.
    fn report(&mut self, offered: &Offered) -> Option<Report> {
        let Offered { progress, is_blind, quality, .. } = *offered;
        let before = self.told.insert(offered.serial, Some((progress, is_blind, quality))).flatten();
        (before != Some((progress, is_blind, quality))).then(|| Report {
            offer: offered.serial,
            through: progress.through.0,
            confirmed: progress.confirmed.0,
            blind: is_blind,
            qos: before.is_none_or(|(.., known)| known != quality).then(|| frames::qos(&quality)),
        })
    }
}

impl Place {
    fn start(seen: &Seen) -> Self {
        let count = seen.given.saturating_sub(WARM_UP);
        Self { seniority: seen.seniority, count, checksum: 0, warm_up: seen.given }
    }

    fn parse(cursor: &str) -> Option<Self> {
        let (seniority, rest) = cursor.split_once('-')?;
        let (count, checksum) = rest.split_once('-')?;
        Some(Self {
            seniority: seniority.parse().ok()?,
            count: count.parse().ok()?,
            checksum: checksum.parse().ok()?,
            warm_up: 0,
        })
    }
}

fn offer(request: &Name, seniority: u32, offered: &Offered, pattern: Option<&Pattern>) -> Offer {
    let signals = pattern.into_iter().flat_map(Pattern::conditions).flat_map(|condition| condition.signals());
    let units: BTreeSet<_> = signals
        .filter_map(|signal| Some((signal.to_string(), signal.unit.as_ref()?.code().to_owned())))
        .collect();
    Offer {
        number: offered.serial,
        request: request.clone(),
        key: offered.key.clone(),
        seniority,
        pattern: pattern.map(Pattern::to_string),
        units: units.into_iter().collect(),
        qos: frames::qos(&offered.quality),
    }
}

/// Converts a stored match for the feed. None for a match of an instance or a pattern that is gone.
fn delivered(stored: &str, offers: &[Offered]) -> Option<Delivered> {
    let StoredMatch { key, start, end, values, uncertain_time, revision, withdrawn } =
        serde_json::from_str(stored).ok()?;
    let offered = &offers[offers.binary_search_by(|offered| offered.key.cmp(&key)).ok()?];
    let millis = |time: String| time.parse().ok().map(jiff::Timestamp::as_millisecond);
    let (start, end) = (millis(start)?, millis(end)?);
    (end >= offered.since.0).then_some(Delivered {
        offer: offered.serial,
        start,
        end,
        values,
        uncertain_time,
        revision,
        withdrawn,
    })
}
