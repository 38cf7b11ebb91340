//! What a replay gives out: matches as it goes, and a summary and a report at the end.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};

use eventloom_connectors::Table;
use eventloom_model::{Name, Timestamp};
use eventloom_runtime::{
    Alarm, AlarmChange, Cause, FinalMatches, Node, NoticeKind, Output, Pace, PlanChange, State, Transition,
};
use eventloom_server::{Tally, wire};
use serde_json::{Value, json};

use crate::narration;

/// Matches are written once this many bytes of them have gathered.
const CHUNK: usize = 1 << 16;
/// The most warnings that are printed. The rest are only counted.
const MOST_WARNINGS: u64 = 10;
const MOST_SUMMARIES: usize = 50;

/// Where the matches go.
pub enum MatchSink {
    /// As JSON Lines, as they come.
    Printed,
    /// As CSV, at the end.
    Table(Box<Table>),
    Kept(Vec<Value>),
}

pub struct Transcript {
    sink: MatchSink,
    begins: Timestamp,
    /// None if corrections are printed as they come.
    outputs: Option<FinalMatches>,
    lines: Vec<u8>,
    matches: u64,
    corrections: u64,
    /// How many matches there are, if the pre-filter may have missed some.
    pub expected: Option<u64>,
    changes: u64,
    warnings: u64,
    /// By request and key. None if no report is wanted.
    plans: Option<BTreeMap<Instance, Vec<PlanChange>>>,
    notices: Vec<Output>,
    /// By id. Empty if no report is wanted.
    alarms: BTreeMap<u128, Alarm>,
    /// How many alarms each request has raised.
    raised: BTreeMap<Name, u64>,
}

type Instance = (Name, Option<Name>);

impl Transcript {
    pub fn new(begins: Timestamp, reporting: bool, pace: Pace, sink: MatchSink) -> Self {
        let plans = reporting.then(BTreeMap::new);
        Self {
            sink,
            raised: BTreeMap::new(),
            begins,
            outputs: (pace == Pace::Replay).then(FinalMatches::default),
            lines: Vec::new(),
            matches: 0,
            corrections: 0,
            expected: None,
            changes: 0,
            warnings: 0,
            plans,
            notices: Vec::new(),
            alarms: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn take(&mut self, node: &mut Node) -> io::Result<()> {
        self.take_through(node, node.now())
    }

    /// Takes the outputs that nothing after this time can correct.
    #[inline]
    pub fn take_through(&mut self, node: &mut Node, time: Timestamp) -> io::Result<()> {
        self.outputs.iter_mut().for_each(|outputs| outputs.take_from(node));
        while let Some(output) =
            self.outputs.as_mut().map_or_else(|| node.poll_output(), |outputs| outputs.pop(time))
        {
            self.record(output, node);
            if self.lines.len() >= CHUNK {
                self.flush()?;
            }
        }
        while let Some(AlarmChange { alarm, transition }) = node.poll_alarm() {
            *self.raised.entry(alarm.request.clone()).or_default() +=
                u64::from(transition == Transition::Raised);
            if self.plans.is_some() {
                self.alarms.insert(alarm.id, alarm);
            }
        }
        Ok(())
    }

    fn record(&mut self, mut output: Output, node: &Node) {
        let is_warning = match &mut output {
            Output::Match(found) => {
                wire::write_match(found, node.catalog(), &mut self.lines);
                self.lines.push(b'\n');
                self.matches += u64::from(found.revision == 1);
                self.corrections += u64::from(found.revision > 1);
                return;
            }
            Output::Plan(change) => {
                self.changes += u64::from(change.cause != Cause::Initial);
                change.time = change.time.max(self.begins);
                if let Some(plans) = &mut self.plans {
                    plans
                        .entry((change.request.clone(), change.key.clone()))
                        .or_default()
                        .push((**change).clone());
                }
                return;
            }
            Output::State(change) => {
                change.time = change.time.max(self.begins);
                change.state != State::Ok
            }
            Output::Notice(notice) => {
                notice.time = notice.time.max(self.begins);
                // A source's death matters only through what it does to a request.
                !matches!(notice.kind, NoticeKind::Up | NoticeKind::Down | NoticeKind::Calibration)
            }
            Output::Search(_) => unreachable!("a replay searches in place"),
        };
        self.warnings += u64::from(is_warning);
        if is_warning && self.warnings <= MOST_WARNINGS {
            narration::line(&output, node.catalog()).iter().for_each(|line| eprintln!("warning: {line}"));
        }
        if self.plans.is_some() {
            self.notices.push(output);
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let text = || String::from_utf8_lossy(&self.lines);
        match &mut self.sink {
            MatchSink::Printed => io::stdout().write_all(&self.lines)?,
            MatchSink::Table(table) => text().lines().try_for_each(|line| table.add(line))?,
            MatchSink::Kept(all) => {
                all.extend(text().lines().filter_map(|line| serde_json::from_str(line).ok()))
            }
        }
        self.lines.clear();
        io::stdout().flush()
    }

    /// The matches that were kept, and the alarms.
    pub fn into_results(mut self) -> io::Result<[Vec<Value>; 2]> {
        self.flush()?;
        let alarms = self.shown_alarms();
        Ok([if let MatchSink::Kept(matches) = self.sink { matches } else { Vec::new() }, alarms])
    }

    /// In the order of their raising.
    fn shown_alarms(&self) -> Vec<Value> {
        let mut alarms: Vec<_> = self.alarms.values().collect();
        alarms.sort_by_key(|alarm| alarm.raised);
        alarms.into_iter().map(wire::alarm).collect()
    }

    /// Such as `cold: matches 12, alarms 2; within its bounds 97.5% of the time`.
    fn summary(&self, node: &Node, request: &Name) -> String {
        let instances =
            node.status().instances(request).map(|instance| (instance.matches, instance.satisfied));
        let (matches, shares): (Vec<u64>, Vec<f64>) = instances.unzip();
        let percent = (shares.iter().sum::<f64>() / shares.len().max(1) as f64 * 1e3).floor() / 10.0;
        let has_alarms = node.request(request).is_some_and(|request| request.clear.is_some());
        let alarms = if has_alarms {
            format!(", alarms {}", self.raised.get(request).unwrap_or(&0))
        } else {
            String::new()
        };
        format!(
            "{request}: matches {}{alarms}; within its bounds {percent}% of the time",
            matches.iter().sum::<u64>()
        )
    }

    pub fn conclude(
        mut self,
        node: &Node,
        requests: &[Name],
        events: &Tally,
        qos: &Tally,
        report: Option<File>,
    ) -> io::Result<()> {
        self.flush()?;
        if let MatchSink::Table(table) = std::mem::replace(&mut self.sink, MatchSink::Printed) {
            table.write_csv(io::stdout().lock())?;
        }
        if self.warnings > MOST_WARNINGS {
            eprintln!("warning: {} more like these; --report lists them all", self.warnings - MOST_WARNINGS);
        }
        for (tally, rows) in [(events, "rows"), (qos, "quality updates")] {
            for (topic, count, examples) in tally.topics() {
                eprintln!("warning: {rows} set aside ({topic}): {count}");
                examples.iter().for_each(|example| eprintln!("  {example}"));
            }
        }
        requests.iter().take(MOST_SUMMARIES).for_each(|request| eprintln!("{}", self.summary(node, request)));
        if requests.len() > MOST_SUMMARIES {
            eprintln!("and {} more requests; --report lists them all", requests.len() - MOST_SUMMARIES);
        }
        let Tally { accepted, duplicate, invalid, unrouted, .. } = events;
        eprintln!(
            "rows: {} read, {accepted} accepted, {duplicate} duplicate, {invalid} invalid, {unrouted} unrouted; \
             matches: {}; plan changes: {}",
            events.read(),
            self.matches,
            self.changes
        );
        if self.corrections > 0 {
            eprintln!("corrections: {}", self.corrections);
        }
        if let Some((expected, recall)) = self.expected.zip(self.recall()) {
            let (found, percent) = (self.matches, (recall * 1e3).floor() / 10.0);
            eprintln!("the sampled pre-filter found {found} of {expected} matches: a recall of {percent}%");
        }
        let Some(file) = report else { return Ok(()) };
        let mut file = io::BufWriter::new(file);
        serde_json::to_writer_pretty(&mut file, &self.report(node, requests, events, qos))?;
        writeln!(file)?;
        file.flush()
    }

    /// Sampling invents no match, so the counts are enough.
    fn recall(&self) -> Option<f64> {
        self.expected.map(|expected| if expected == 0 { 1.0 } else { self.matches as f64 / expected as f64 })
    }

    fn report(&self, node: &Node, requests: &[Name], events: &Tally, qos: &Tally) -> Value {
        let instances = requests
            .iter()
            .flat_map(|name| node.status().instances(name).map(move |instance| (name, instance)));
        let instances = instances.map(|(name, instance)| {
            let plans =
                self.plans.as_ref().and_then(|plans| plans.get(&(name.clone(), instance.key.clone())));
            json!({
                "name": name,
                "key": instance.key,
                "matches": instance.matches,
                "satisfied": instance.satisfied,
                "state": instance.state.name(),
                "plans": plans.into_iter().flatten().map(wire::plan_change).collect::<Vec<_>>(),
            })
        });
        let notices = self.notices.iter().filter_map(|output| match output {
            Output::State(change) => Some(wire::state_change(change)),
            Output::Notice(notice) => Some(wire::notice(notice)),
            _ => None,
        });
        json!({
            "events": events.to_json(),
            "recall": self.recall().unwrap_or(1.0),
            "qos": qos.to_json(),
            "requests": instances.collect::<Vec<_>>(),
            "alarms": self.shown_alarms(),
            "notices": notices.collect::<Vec<_>>(),
        })
    }
}
