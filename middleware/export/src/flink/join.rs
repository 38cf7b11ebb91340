//! The events of `all`, `any`, `atleast` and `seq`.

use eventloom_model::Name;

use super::dialect::{Sql, back};
use super::{FlinkWriter, by_instant};
use crate::plan::{Written, check_width};
use eventloom_language::translation::expression::Typed;
use eventloom_language::translation::filter;
use eventloom_language::translation::form::Join;

impl FlinkWriter<'_> {
    pub(super) fn join(&mut self, join: &Join) -> Written {
        check_width(join)?;
        // The blockers are numbered on from the steps.
        let (mut tables, mut blocks) = (Vec::new(), Vec::new());
        for step in &join.steps {
            tables.push(self.events(&step.events)?);
        }
        for (at, step) in join.steps.iter().enumerate() {
            for blockers in &step.blockers {
                blocks.push(format!("(z.op = {} AND x{}.e < z.e AND z.e < x{at}.s)", tables.len(), at - 1));
                tables.push(self.events(blockers)?);
            }
        }
        let (instants, labels) = (self.instants(join, &tables), self.label_columns());
        let places = || 0..join.needed;
        let column = |name: &str| places().map(|at| format!("x{at}.{name}")).collect::<Vec<_>>();
        let (start, end) = (extreme("LEAST", &column("s")), extreme("GREATEST", &column("e")));
        let mut tests = self.tests(join);
        tests.push(format!("{end} = i.e"));
        tests.extend(join.window.map(|window| format!("i.e - {start} <= {}", window.0)));
        let values = self.each_label(|number, _, _| {
            let bearers: Vec<_> = column(&format!("l{number}")).into_iter().rev().collect();
            format!("{} AS l{number}", extreme("COALESCE", &bearers))
        });
        let chosen: String = places().map(|at| format!(", x{at}.op AS op{at}, x{at}.e AS e{at}")).collect();
        let mut rank = vec!["s".to_owned()];
        rank.extend(places().rev().flat_map(|at| [format!("op{at}"), format!("e{at}")]));
        // No subquery can look into an array, so each row is paired with every event that could block it.
        let blocker = (!blocks.is_empty()).then(|| "z".to_owned());
        let names = places().map(|at| format!("x{at}")).chain(blocker.clone());
        let unnested: String = names
            .map(|name| format!("\n  CROSS JOIN UNNEST(i.recent) AS {name} (op, s, e{labels})"))
            .collect();
        let blocked =
            blocker.map(|_| format!(", CASE WHEN {} THEN 1 ELSE 0 END AS blocked", blocks.join(" OR ")));
        let query = format!(
            "SELECT i.rt, {start} AS s, i.e{values}{chosen}{}\n  FROM {instants} AS i{unnested}\n  WHERE {}",
            blocked.unwrap_or_default(),
            tests.join("\n    AND ")
        );
        let mut rows = self.table("choices", query);
        if !blocks.is_empty() {
            let keys = format!("e, {}{labels}", rank.join(", "));
            let query = format!(
                "SELECT window_time AS rt, {keys} {} HAVING MAX(blocked) = 0",
                by_instant(&rows, &keys)
            );
            rows = self.table("unblocked", query);
        }
        Ok(self.best(&rows, &rank))
    }

    /// One row for each instant at which a match can end, with the events in its window as `recent`.
    fn instants(&mut self, join: &Join, tables: &[String]) -> String {
        let (merged, labels) = (self.merged(tables), self.label_columns());
        let window = back(join.window.filter(|_| join.needed > 1).unwrap_or_default());
        let turn = format!("e * {} + op", tables.len());
        let ends =
            if join.ordered { format!("op = {}", join.needed - 1) } else { format!("{turn} = last_turn") };
        let query = format!(
            "SELECT rt, e, recent FROM (\n    \
             SELECT *, MAX({turn}) OVER w AS last_turn, ARRAY_AGG(ROW(op, s, e{labels})) OVER w AS recent\n    \
             FROM {merged} WINDOW w AS ({window}))\n  WHERE {ends}"
        );
        self.table("instants", query)
    }

    /// What makes a row of events a match, its length and its blockers aside.
    fn tests(&self, join: &Join) -> Vec<String> {
        let mut tests = Vec::new();
        for at in 0..join.needed {
            let (first, last) = join.operands_at(at).into_inner();
            tests.push(if first == last {
                format!("x{at}.op = {at}")
            } else {
                format!("x{at}.op BETWEEN {first} AND {last}")
            });
            match at.checked_sub(1) {
                Some(before) if join.ordered => tests.push(format!("x{before}.e < x{at}.s")),
                Some(before) if first < last => tests.push(format!("x{before}.op < x{at}.op")),
                _ => {}
            }
        }
        let value = |at: usize, name: &Name| {
            let number = self.labels.partition_point(|(other, _)| other < name);
            Typed::new(format!("x{at}.l{number}"), self.labels[number].1.clone())
        };
        let operand = |at: usize| format!("x{at}.op");
        tests.extend(
            join.filter
                .map(|filter| filter::test::<Sql>(filter, &join.labels(), join.needed, operand, value)),
        );
        tests
    }
}

/// These functions want two arguments or more.
fn extreme(function: &str, columns: &[String]) -> String {
    if columns.len() == 1 { columns.concat() } else { format!("{function}({})", columns.join(", ")) }
}
