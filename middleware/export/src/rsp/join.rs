//! The events of `all`, `any`, `atleast` and `seq`.

use std::collections::BTreeMap;

use eventloom_model::Name;

use super::{Events, RspWriter, unless};
use crate::plan::{Written, check_width};
use eventloom_language::translation::expression::{Kind, Typed};
use eventloom_language::translation::filter;
use eventloom_language::translation::form::Join;
use eventloom_language::translation::sparql::{Sparql, duration, extreme, subselect, union};

/// Every row of events that is a match.
struct Rows {
    lines: Vec<String>,
    /// Of the rows with one end, the one in which these variables are greatest counts. The first is the start.
    rank: Vec<String>,
    labels: BTreeMap<Name, Typed>,
}

/// One place in a row.
struct Place {
    events: Events,
    end: String,
    /// If several operands can stand here, the variable that says which does.
    operand: Option<String>,
}

impl RspWriter<'_> {
    pub(super) fn join(&mut self, join: &Join, end: &str) -> Written<Events> {
        check_width(join)?;
        let Rows { mut lines, rank, labels } = self.rows(join, end)?;
        if labels.is_empty() {
            let start = self.fresh("start");
            let text =
                subselect(format!("(MAX({}) AS {start}) {end}", rank[0]), &lines, &format!("GROUP BY {end}"));
            return Ok(Events { text, start, labels });
        }
        let rival = self.rows(join, end)?;
        let beats =
            rival.rank.iter().zip(&rank).rev().fold(String::new(), |rest, (theirs, ours)| match &*rest {
                "" => format!("{theirs} > {ours}"),
                _ => format!("IF({theirs} = {ours}, {rest}, {theirs} > {ours})"),
            });
        let rivals = subselect(format!("{end} {}", rival.rank.join(" ")), &rival.lines, "");
        lines.extend(unless(vec![rivals], &beats, &rival.rank[0]));
        Ok(Events::select(&lines, rank[0].clone(), end, labels))
    }

    fn rows(&mut self, join: &Join, end: &str) -> Written<Rows> {
        let places = (0..join.needed).map(|at| self.place(join, at)).collect::<Written<Vec<_>>>()?;
        let mut lines: Vec<_> = places.iter().map(|place| place.events.text.clone()).collect();
        for (pair, step) in places.windows(2).zip(&join.steps[1..]) {
            let (before, after) = (&pair[0].end, &pair[1].events.start);
            lines.extend(join.ordered.then(|| format!("FILTER({before} < {after})")));
            if let (Some(first), Some(second)) = (&pair[0].operand, &pair[1].operand) {
                lines.push(format!("FILTER({first} < {second})"));
            }
            for blockers in &step.blockers {
                let time = self.fresh("end");
                let blockers = self.events(blockers, &time)?.text;
                lines.extend(unless(
                    vec![blockers],
                    &format!("{before} < {time} && {time} < {after}"),
                    &time,
                ));
            }
        }
        let (mut starts, mut ends): (Vec<_>, Vec<_>) =
            places.iter().map(|place| (place.events.start.clone(), place.end.clone())).unzip();
        if join.ordered {
            starts.truncate(1);
            ends.drain(..join.needed - 1);
        }
        let start = self.fresh("start");
        lines.push(format!("BIND({} AS {start})", extreme(&starts, "<=")));
        lines.push(format!("BIND({} AS {end})", extreme(&ends, ">=")));
        lines.extend(join.window.map(|window| format!("FILTER({end} - {} <= {start})", duration(window))));
        lines.extend(join.filter.map(|filter| {
            let operand = |at: usize| places[at].operand.clone().unwrap_or_default();
            let value = |at: usize, name: &Name| places[at].events.labels[name].clone();
            format!("FILTER({})", filter::test::<Sparql>(filter, &join.labels(), join.needed, operand, value))
        }));
        let mut bearers: BTreeMap<&Name, Vec<&str>> = BTreeMap::new();
        for (name, value) in places.iter().rev().flat_map(|place| &place.events.labels) {
            bearers.entry(name).or_default().push(&value.text);
        }
        let labels = bearers.into_iter().map(|(name, values)| {
            let variable = self.fresh("label");
            lines.push(format!("BIND(COALESCE({}) AS {variable})", values.join(", ")));
            (name.clone(), Typed::new(variable, Kind::Any))
        });
        let labels = labels.collect();
        let later = places.iter().rev().flat_map(|place| place.operand.iter().chain([&place.end]));
        Ok(Rows { lines, rank: [&start].into_iter().chain(later).cloned().collect(), labels })
    }

    fn place(&mut self, join: &Join, at: usize) -> Written<Place> {
        let end = self.fresh("end");
        if join.needed == join.steps.len() {
            return Ok(Place { events: self.events(&join.steps[at].events, &end)?, end, operand: None });
        }
        let (start, operand) = (self.fresh("start"), self.fresh("operand"));
        let (mut branches, mut labels) = (Vec::new(), BTreeMap::<Name, Typed>::new());
        for number in join.operands_at(at) {
            let events = self.events(&join.steps[number].events, &end)?;
            let mut lines =
                vec![events.text, format!("BIND({} AS {start}) BIND({number} AS {operand})", events.start)];
            for (name, Typed { text, kind }) in events.labels {
                let shared =
                    labels.entry(name).or_insert_with(|| Typed::new(self.fresh("label"), kind.clone()));
                if shared.kind != kind {
                    shared.kind = Kind::Any;
                }
                lines.push(format!("BIND({text} AS {})", shared.text));
            }
            branches.push(lines);
        }
        Ok(Place { events: Events { text: union(branches), start, labels }, end, operand: Some(operand) })
    }
}
