//! The operator of a continuous query. It keeps the windows, and calls the evaluator each time one closes.
//!
//! The answer before an instant is the answer to what the windows showed just before it. So `ISTREAM` and `DSTREAM`
//! need no more of the past than one further step, and can be rebuilt from the log.

mod lane;

use std::ops::Range;
use std::sync::Arc;

use eventloom_model::{
    Content, Evaluator, Extent, Feed, Item, Marked, Query, Question, Report, Row, ServiceId, Shape,
    StreamWindow, Timestamp, fingerprint,
};
use rustc_hash::FxHashMap;

use crate::event::{Arrival, Event, RowTrace, Trace, Witness, Word, Words};
use lane::Lane;

/// The most that one window may hold.
const MOST_ITEMS: u64 = 200_000;
/// The maximum number of evaluations prefetched at once. Each holds a copy of its windows.
const MOST_QUESTIONS: usize = 16;

pub(crate) type Answer = Result<Arc<[Row]>, String>;

/// A key that identifies an evaluation among those of its query.
pub(crate) fn key(question: &Question) -> Shape {
    let contents =
        question.windows.iter().map(|items| Vec::from_iter(items.iter().map(|marked| marked.shape)));
    Shape::of(&(question.now, Vec::from_iter(contents)))
}

#[derive(Clone)]
pub(crate) struct Querying {
    query: Arc<Query>,
    evaluator: Option<Arc<dyn Evaluator>>,
    /// By operand: its feed, its signal's name, and the lanes that take its items.
    ports: Vec<(Feed, Word, Vec<usize>)>,
    sources: Vec<ServiceId>,
    lanes: Vec<Lane>,
    /// Earlier instants only fill the windows.
    from: Timestamp,
    timer: Timestamp,
    /// When an evaluation was last called for.
    last: Timestamp,
    /// The answer to what the windows show, if it is known and will be needed.
    standing: Option<Arc<[Row]>>,
    /// The answers that have been worked out ahead, by their questions.
    pub prefetched: FxHashMap<Shape, Answer>,
    /// Only in a copy that finds out what the original will ask.
    asked: Option<Vec<Question>>,
    /// The instants that have got no answer, each with the reason.
    pub failures: Vec<(Timestamp, String)>,
}

/// How many times each row has been given out at one instant.
type Repeats = FxHashMap<u64, u64>;

impl Querying {
    pub fn new(
        query: &Query,
        feeds: impl Iterator<Item = (Feed, Word)>,
        sources: Vec<ServiceId>,
        evaluator: Option<Arc<dyn Evaluator>>,
        from: Timestamp,
    ) -> Self {
        let mut ports: Vec<_> = feeds.map(|(feed, word)| (feed, word, Vec::new())).collect();
        let (mut lanes, mut numbers) = (Vec::new(), FxHashMap::default());
        for (place, window) in query.windows.iter().enumerate() {
            for signal in window.signals.iter().map(|place| &query.signals[*place]) {
                let lane = Lane::new(place, window.extent);
                let key = (place, lane.counts().then_some(&signal.property));
                let number = *numbers.entry(key).or_insert(lanes.len());
                lanes.extend((number == lanes.len()).then_some(lane));
                let port = ports.binary_search_by_key(&signal, |(feed, ..)| &feed.signal);
                let own = &mut ports[port.expect("each signal has a feed")].2;
                own.extend((!own.contains(&number)).then_some(number));
            }
        }
        Self {
            query: Arc::new(query.clone()),
            evaluator,
            ports,
            sources,
            lanes,
            from,
            timer: Timestamp::MAX,
            last: Timestamp::MIN,
            standing: None,
            prefetched: FxHashMap::default(),
            asked: None,
            failures: Vec::new(),
        }
    }

    /// Records that an operand had `count` readings before those that the log gives.
    pub fn skip(&mut self, port: usize, count: u64) {
        self.ports[port].2.iter().for_each(|lane| self.lanes[*lane].skip(count));
    }

    pub fn timer(&self) -> Timestamp {
        self.timer
    }

    #[inline(never)]
    pub fn step(&mut self, now: Timestamp, arrivals: &[Arrival], words: &Words, out: &mut Vec<Event>) {
        let losses = self.query.report != Report::All;
        let (mut before, mut repeats) = (self.shown(), Repeats::default());
        let mut counted = vec![Vec::new(); self.lanes.len()];
        for same in arrivals.chunk_by(|a, b| a.port == b.port) {
            for (Arrival { port, event }, arrival) in same.iter().zip(0..) {
                let (marked, trace) = self.item(*port, event, arrival, words);
                for &lane in &self.ports[*port].2 {
                    if self.lanes[lane].counts() {
                        counted[lane].push((marked.clone(), trace.clone()))
                    } else {
                        _ = self.lanes[lane].add(marked.clone(), trace.clone());
                    }
                }
            }
        }
        let mut is_due = self.lanes.iter_mut().fold(false, |due, lane| lane.move_to(now, losses) | due);
        // Each of an instant's readings can close a window that counts.
        for round in 0..counted.iter().map(Vec::len).fold(1, usize::max) {
            for (lane, items) in self.lanes.iter_mut().zip(&counted) {
                is_due |=
                    items.get(round).is_some_and(|(marked, trace)| lane.add(marked.clone(), trace.clone()));
            }
            if std::mem::take(&mut is_due) {
                match self.changes(now, &before) {
                    Ok(rows) => self.give(now, rows, &mut repeats, out),
                    Err(why) => self.failures.push((now, why)),
                }
                (before, self.last) = (self.shown(), now);
            }
        }
        self.lanes.iter_mut().for_each(Lane::trim);
        self.timer =
            self.lanes.iter().map(|lane| lane.timer(now, losses)).fold(Timestamp::MAX, Timestamp::min);
    }

    /// The evaluations that these sorted arrivals would trigger up to `until`. Also returns the instant reached, which
    /// is earlier if there are too many for one batch.
    pub fn questions(
        &self,
        mut arrivals: &[Arrival],
        until: Timestamp,
        words: &Words,
    ) -> (Vec<Question>, Timestamp) {
        let mut copy = Self { asked: Some(Vec::new()), prefetched: FxHashMap::default(), ..self.clone() };
        loop {
            let now = arrivals.first().map_or(Timestamp::MAX, |arrival| arrival.event.end).min(copy.timer);
            if now > until || copy.asked.as_ref().is_some_and(|asked| asked.len() >= MOST_QUESTIONS) {
                return (copy.asked.unwrap_or_default(), until.min(now.previous()));
            }
            let (instant, rest) =
                arrivals.split_at(arrivals.partition_point(|arrival| arrival.event.end == now));
            copy.step(now, instant, words, &mut Vec::new());
            arrivals = rest;
        }
    }

    fn shown(&self) -> Vec<Range<u64>> {
        self.lanes.iter().map(|lane| lane.shown.clone()).collect()
    }

    fn item(&self, port: usize, event: &Event, arrival: u32, words: &Words) -> (Arc<Marked>, Trace) {
        let ((feed, signal, _), time) = (&self.ports[port], event.end);
        let (service, content, trace) = match (&feed.through, &event.trace) {
            (None, Trace::Reading(Witness { service, value, .. })) => {
                let column = (*service == feed.service).then_some(feed.column);
                (*service, Content::Value { column, value: value.clone() }, event.trace.clone())
            }
            _ => {
                let found = words.spell_out(event);
                let (service, value) = (feed.service, Default::default());
                let witness = Trace::Reading(Witness { signal: *signal, service, time, value, label: None });
                let trace = found.silences.into_iter().map(Trace::Silence).chain([witness]).collect();
                (service, Content::Match { start: found.start, values: found.values }, Trace::Joined(trace))
            }
        };
        let item =
            Item { service: words.service(service), signal: feed.signal.clone(), time, arrival, content };
        (Arc::new(Marked::new(item)), trace)
    }

    fn answer(&mut self, now: Timestamp, shown: &[Range<u64>]) -> Answer {
        if shown.iter().all(Range::is_empty) {
            return Ok(Arc::default());
        }
        let mut windows = vec![Vec::new(); self.query.windows.len()];
        for (lane, numbers) in self.lanes.iter().zip(shown) {
            let window: &mut Vec<_> = &mut windows[lane.window];
            if window.len() as u64 + (numbers.end - numbers.start) > MOST_ITEMS {
                return Err(format!("a window holds more than {MOST_ITEMS} values; shorten its range"));
            }
            window.extend(lane.items(numbers).map(|(marked, _)| marked.clone()));
        }
        let question = Question { query: self.query.clone(), now, windows };
        if let Some(asked) = &mut self.asked {
            asked.push(question);
            return Ok(Arc::default());
        }
        if !self.prefetched.is_empty()
            && let Some(answer) = self.prefetched.remove(&key(&question))
        {
            return answer;
        }
        self.evaluator.as_ref().ok_or("this node has no semantic engine")?.answer(question)
    }

    /// The rows to report, now that the windows no longer show what they did `before`.
    fn changes(&mut self, now: Timestamp, before: &[Range<u64>]) -> Result<Vec<Row>, String> {
        if now < self.from {
            return Ok(Vec::new());
        }
        let rows = self.answer(now, &self.shown())?;
        if self.query.report == Report::All {
            return Ok(rows.to_vec());
        }
        let earlier =
            self.standing.replace(rows.clone()).map_or_else(|| self.answer(self.last, before), Ok)?;
        Ok(if self.query.report == Report::Inserted { less(&rows, &earlier) } else { less(&earlier, &rows) })
    }

    fn give(&self, now: Timestamp, rows: Vec<Row>, repeats: &mut Repeats, out: &mut Vec<Event>) {
        if rows.is_empty() {
            return;
        }
        let start = self.lanes.iter().map(|lane| lane.start).fold(now, Timestamp::min);
        let newest =
            self.lanes.iter().filter_map(|lane| Some(lane.items(&lane.shown).next_back()?.1.clone()));
        // The result depends on no source having sent further readings.
        let is_hopping = |window: &StreamWindow| matches!(window.extent, Extent::Hopping { .. });
        let through = if self.query.windows.iter().all(is_hopping) { now.previous() } else { now };
        let evidence = Trace::Joined(newest.collect()).with_silence(&self.sources, through);
        for Row { fingerprint: row, values } in rows {
            let repeat = *repeats.entry(row).and_modify(|count| *count += 1).or_default();
            let id = fingerprint([row, repeat].map(u64::to_le_bytes).as_flattened()) as u64 | 1;
            let trace = Trace::Row(Arc::new(RowTrace { id, values, evidence: evidence.clone() }));
            out.push(Event { start, end: now, trace });
        }
    }
}

/// Multiset difference: each of `others` removes one equal row.
fn less(rows: &[Row], others: &[Row]) -> Vec<Row> {
    let mut spare = FxHashMap::<u64, i64>::default();
    others.iter().for_each(|row| *spare.entry(row.fingerprint).or_default() += 1);
    let is_left =
        |row: &&Row| *spare.entry(row.fingerprint).and_modify(|count| *count -= 1).or_insert(-1) < 0;
    rows.iter().filter(is_left).cloned().collect()
}
