//! Flink SQL, as a stream that is only ever appended to, with bounded state.
//!
//! Each part of the pattern is a table of events: their start `s` and end `e` in milliseconds, the end
//! again as the event time `rt`, and a column for every label. Operands meet in `OVER` windows. An
//! interval join would hold the watermark back by its whole window, and `MATCH_RECOGNIZE` chooses other matches.

mod condition;
mod dialect;
mod join;

use std::collections::BTreeMap;

use eventloom_model::{Circuit, Duration, Expr, Input, Member, Name, ServiceId};

use self::dialect::{Sql, back, identifier, interval, sort_key};
use crate::plan::{Export, MOST_BYTES, Written, too_large};
use eventloom_language::translation::expression::{Dialect, Kind, Typed};
use eventloom_language::translation::form::Form;

pub const PREAMBLE: &str = "SET 'table.local-time-zone' = 'UTC';

-- Define `readings` first, or change the connector here. A row behind the watermark is dropped.
CREATE TABLE IF NOT EXISTS readings (
  service STRING,
  time_ms BIGINT,
  start_ms BIGINT,
  id STRING,
  arrival BIGINT,
  `fields` MAP<STRING, STRING>,
  rt AS CAST(TO_TIMESTAMP_LTZ(time_ms, 3) AS TIMESTAMP(3)),
  WATERMARK FOR rt AS rt - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'readings.jsonl', 'format' = 'json');";

/// How long an `id` is remembered: a node's default limit on lateness.
const ID_MEMORY: Duration = Duration::seconds(3_600);

struct FlinkWriter<'a> {
    plan: &'a Export<'a>,
    /// Column `l0` holds the first.
    labels: Vec<(Name, Kind)>,
    tables: Vec<String>,
    services: BTreeMap<ServiceId, String>,
}

pub fn write(plan: &Export) -> Written {
    let labels = plan.labels().into_iter().map(|name| (name.clone(), label_kind(plan, &name))).collect();
    let mut writer = FlinkWriter { plan, labels, tables: Vec::new(), services: BTreeMap::new() };
    let events = writer.events(&Form::of(plan.circuit, true))?;
    let labels = writer.each_label(|number, name, _| format!("l{number} AS {}", identifier(name)));
    let (view, tables) = (identifier(&format!("matches_{}", plan.name())), writer.tables.join(",\n"));
    Ok(format!(
        "CREATE TEMPORARY VIEW {view} AS WITH\n{tables}\n\
         SELECT TO_TIMESTAMP_LTZ(s, 3) AS match_start, TO_TIMESTAMP_LTZ(e, 3) AS match_end{labels} FROM {events};\n\n\
         SELECT * FROM {view};"
    ))
}

/// A number, unless some bearer of the label can give something else.
fn label_kind(plan: &Export, name: &Name) -> Kind {
    let mut is_number = true;
    plan.circuit.visit_leaves(&mut |leaf| match leaf {
        Circuit::Condition(condition, feeds) => {
            let own = condition.label.as_ref().filter(|label| label.name == *name);
            let is_reading = own.is_some_and(|label| matches!(label.term, Expr::Signal(_) | Expr::Prev(..)));
            is_number &= !is_reading || plan.is_numeric(&feeds[0]);
        }
        Circuit::Member(member) => is_number &= member.labels.iter().all(|label| label.ours != *name),
        Circuit::Operation(_) => {}
    });
    if is_number { Kind::Number } else { Kind::Any }
}

/// Groups the rows of one instant by `keys`. `window_time` is then that instant.
fn by_instant(table: &str, keys: &str) -> String {
    format!(
        "FROM TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(rt), INTERVAL '0.001' SECOND))\n  \
         GROUP BY window_start, window_end, window_time, {keys}"
    )
}

impl FlinkWriter<'_> {
    /// Adds a table, and gives its name.
    fn table(&mut self, kind: &str, query: String) -> String {
        let name = format!("{kind}_{}", self.tables.len() + 1);
        self.tables.push(format!("{name} AS (\n  {query})"));
        name
    }

    /// A column for each label, each with a comma before it.
    fn each_label(&self, column: impl Fn(usize, &Name, &Kind) -> String) -> String {
        self.labels
            .iter()
            .enumerate()
            .map(|(at, (name, kind))| format!(", {}", column(at, name, kind)))
            .collect()
    }

    fn label_columns(&self) -> String {
        self.each_label(|number, _, _| format!("l{number}"))
    }

    /// The label columns of a leaf.
    fn labelled(&self, value: impl Fn(&Name) -> Option<Typed>) -> String {
        self.each_label(|number, name, kind| {
            let value = value(name).unwrap_or(Typed::new(Sql::NO_NUMBER, Kind::Number));
            format!("{} AS l{number}", if *kind == Kind::Any { value.widened::<Sql>() } else { value.text })
        })
    }

    /// Of each instant's rows, the one in which these numbers are greatest.
    fn best(&mut self, table: &str, rank: &[impl AsRef<str>]) -> String {
        let ranked = self.table("ranked", format!("SELECT *, {} AS place FROM {table}", sort_key(rank)));
        let (labels, instant) = (self.label_columns(), back(Duration::ZERO));
        let with_best = format!("SELECT *, MAX(place) OVER ({instant}) AS best FROM {ranked}");
        self.table(
            "events",
            format!("SELECT rt, s, e{labels} FROM (\n    {with_best})\n  WHERE place = best"),
        )
    }

    /// The same events, ending later. Only a window moves event time on: a session of one row ends after its gap.
    fn delayed(&mut self, table: &str, by: Duration) -> String {
        let (labels, gap) =
            (self.each_label(|n, _, _| format!("MAX(l{n}) AS l{n}")), interval(by + Duration(1)));
        let query = format!(
            "SELECT window_time AS rt, MAX(s) AS s, e + {} AS e{labels}\n  \
             FROM TABLE(SESSION(TABLE {table} PARTITION BY e, DESCRIPTOR(rt), {gap}))\n  \
             GROUP BY e, window_start, window_end, window_time",
            by.0
        );
        self.table("delayed", query)
    }

    /// The events of several tables, each with the number of its table as `op`.
    fn merged(&mut self, tables: &[String]) -> String {
        let labels = self.label_columns();
        let parts = tables
            .iter()
            .enumerate()
            .map(|(op, table)| format!("SELECT rt, {op} AS op, s, e{labels} FROM {table}"));
        self.table("merged", parts.collect::<Vec<_>>().join("\n  UNION ALL "))
    }

    fn events(&mut self, form: &Form) -> Written {
        if self.tables.iter().map(String::len).sum::<usize>() > MOST_BYTES {
            return too_large();
        }
        match form {
            Form::Condition(condition, feeds, pick) => self.condition(condition, feeds, *pick),
            Form::Member(member) => Ok(self.member(member)),
            Form::Join(join) => self.join(join),
            Form::Absence { events, blockers, duration, window } => {
                let events = self.events(events)?;
                let tables = [self.delayed(&events, *duration), self.events(blockers)?];
                let (merged, labels) = (self.merged(&tables), self.label_columns());
                let since = back(Duration(duration.0 - 1));
                let fits = window.map(|window| format!(" AND e - s <= {}", window.0)).unwrap_or_default();
                let query = format!(
                    "SELECT rt, s, e{labels} FROM (\n    SELECT *, MAX(op) OVER ({since}) AS blocked FROM {merged})\n  \
                     WHERE blocked = 0{fits}"
                );
                Ok(self.table("events", query))
            }
        }
    }

    /// A service's rows without their duplicates. Column `c0` holds its first field.
    fn service(&mut self, id: ServiceId) -> String {
        if let Some(table) = self.services.get(&id) {
            return table.clone();
        }
        let (service, start) = (self.plan.services[&id], "COALESCE(start_ms, time_ms)");
        let (mut fields, mut same) = (String::new(), vec!["e".to_owned(), "s".to_owned()]);
        // Rows differ in a derived property if they do in what it is derived from.
        let inputs = service.derivations().unwrap_or_default().into_iter().flat_map(|one| one.inputs);
        let mut columns = service.columns();
        columns.extend(
            inputs.filter_map(|input| if let Input::Field(name) = input { Some(name) } else { None }),
        );
        for (number, name) in columns.iter().enumerate() {
            let field = format!("NULLIF(TRIM(`fields`[{}]), '')", Sql::quote(name));
            let lower = Sql::as_lower_text(&field);
            fields += &format!(",\n    {} AS c{number}", Sql::choose(&Sql::is_truth(&lower), &lower, &field));
            same.push(format!("COALESCE(CAST({} AS STRING), c{number})", Sql::number(&format!("c{number}"))));
        }
        let rows = format!(
            "SELECT rt, {start} AS s, time_ms AS e, id, arrival, {} AS turn{fields}\n  FROM readings WHERE service = {}",
            sort_key(&["time_ms", "arrival"]),
            Sql::quote(&service.id)
        );
        let rows = self.table("rows", rows);
        let same: String = same
            .iter()
            .enumerate()
            .map(|(n, part)| format!(",\n    CASE WHEN id IS NULL THEN {part} END AS k{n}"))
            .collect();
        let keys: String = (0..columns.len() + 2).map(|n| format!(", k{n}")).collect();
        let keyed = self.table("keyed", format!("SELECT *{same}\n  FROM {rows}"));
        let first = format!("MIN(turn) OVER (PARTITION BY id{keys} {}) AS first_turn", back(ID_MEMORY));
        let table = self.table(
            "service",
            format!("SELECT * FROM (\n    SELECT *, {first} FROM {keyed})\n  WHERE turn = first_turn"),
        );
        self.services.insert(id, table.clone());
        table
    }

    fn member(&mut self, member: &Member) -> String {
        let labels = self.labelled(|name| {
            let own = member.labels.iter().rev().filter(|label| label.ours == *name);
            let columns: Vec<_> = own.map(|label| format!("c{}", label.column)).collect();
            (!columns.is_empty()).then(|| Typed::new(format!("COALESCE({})", columns.join(", ")), Kind::Any))
        });
        let service = self.service(member.service);
        let query =
            format!("SELECT rt, s, e, arrival{labels} FROM {service} WHERE e - s <= {}", member.span.0);
        let matches = self.table("matches", query);
        self.best(&matches, &["s", "arrival"])
    }
}
