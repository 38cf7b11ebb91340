//! The events of a condition.

use eventloom_model::{Aggregate, Condition, Conversion, Duration, Expr, Feed, Function, Window};

use super::dialect::{Sql, back, interval, sort_key};
use super::{FlinkWriter, by_instant};
use crate::plan::{Written, refuse};
use eventloom_language::translation::expression::{Dialect, Kind, Typed, double, truth, value};
use eventloom_language::translation::form::Pick;

/// A condition's readings, in a table with the columns `rt`, `e`, `arrival`, `port` and `v`.
struct Readings<'a> {
    table: String,
    kind: Kind,
    feeds: &'a [Feed],
}

impl FlinkWriter<'_> {
    pub(super) fn condition(&mut self, condition: &Condition, feeds: &[Feed], pick: Pick) -> Written {
        if let Some(feed) = feeds.iter().find(|feed| self.plan.observed(feed).formula.is_some()) {
            return refuse(
                format!("`{}`", feed.signal),
                "its service derives it by a formula, and no row holds it",
            );
        }
        let (terms, readings) = (condition.expr.terms(), self.readings(feeds));
        let closing = condition.closing_window();
        // Column `t0` holds the first term.
        let table = match (closing, &terms[..]) {
            (Some(window), _) => self.at_closings(&readings, &terms, window)?,
            (None, [Expr::Signal(_)]) => {
                self.table("terms", format!("SELECT rt, e AS s, e, arrival, v AS t0 FROM {}", readings.table))
            }
            (None, _) => self.at_readings(&readings, &terms)?,
        };
        let term = |term: &Expr| {
            let kind = if matches!(term, Expr::Aggregate(_)) { Kind::Number } else { readings.kind.clone() };
            Typed::new(
                format!("t{}", terms.iter().position(|known| *known == term).unwrap_or_default()),
                kind,
            )
        };
        let own = condition.label.as_ref().filter(|_| pick != Pick::Failing);
        let labels = self
            .labelled(|name| own.filter(|label| label.name == *name).map(|l| value::<Sql>(&l.term, &term)));
        let test = truth::<Sql>(&condition.expr, &term);
        let (table, test) = match pick {
            Pick::Passing => (table, test),
            Pick::Failing => (table, format!("({test}) IS NOT TRUE")),
            Pick::LastPasses => {
                let query = format!(
                    "SELECT *, MAX(arrival) OVER ({}) AS last_arrival FROM {table}",
                    back(Duration::ZERO)
                );
                (self.table("terms", query), format!("arrival = last_arrival AND {test}"))
            }
        };
        let tested =
            self.table("tested", format!("SELECT rt, s, e, arrival{labels} FROM {table}\n  WHERE {test}"));
        Ok(match (closing, pick) {
            // A window's rows are dated at its last millisecond.
            (Some(_), _) => self.delayed(&tested, Duration(1)),
            (None, Pick::Passing) => self.best(&tested, &["arrival"]),
            (None, _) => tested,
        })
    }

    fn readings<'f>(&mut self, feeds: &'f [Feed]) -> Readings<'f> {
        let kind = if feeds.iter().all(|feed| self.plan.is_numeric(feed)) { Kind::Number } else { Kind::Any };
        let parts = feeds.iter().enumerate().map(|(port, feed)| {
            let raw = self.plan.reading::<Sql>(feed, &format!("c{}", feed.column));
            let reading = Typed::new("reading", raw.kind);
            let converted = Typed::new(converted("reading", feed.conversion), reading.kind.clone());
            format!(
                "SELECT rt, e, arrival, {port} AS port, {} AS v FROM (\n    SELECT *, {} AS reading FROM {})\n  WHERE {}",
                if kind == Kind::Any { converted.widened::<Sql>() } else { converted.text },
                raw.text,
                self.service(feed.service),
                self.plan.is_valid::<Sql>(feed, &reading)
            )
        });
        let query = parts.collect::<Vec<_>>().join("\n  UNION ALL ");
        Readings { table: self.table("signal", query), kind, feeds }
    }

    /// An `OVER` window takes in all the readings of an instant, and ours only those that have come so far.
    /// So each reading gets its window as an array, and the aggregates are taken from that.
    fn at_readings(&mut self, readings: &Readings, terms: &[&Expr]) -> Written {
        let (mut length, mut count) = (None, None);
        let mut columns = String::new();
        for (number, term) in terms.iter().enumerate() {
            let column = match term {
                Expr::Aggregate(aggregate) => {
                    let covers = match aggregate.window {
                        Window::Sliding(own) => {
                            length = length.max(Some(own));
                            format!("old_e > e - {}", own.0)
                        }
                        Window::SinceStartOf(period) => {
                            length = length.max(Some(period.longest()));
                            format!("old_e >= e - MOD(e, {})", period.longest().0)
                        }
                        Window::Last(own) if readings.feeds.len() == 1 && readings.takes_all(aggregate) => {
                            count = count.max(Some(own));
                            format!("old_turn > turn - {own} AND turn >= {own}")
                        }
                        Window::Last(_) => {
                            return refuse(
                                format!("`{term}`"),
                                "a window of N readings can count only one signal's numeric readings",
                            );
                        }
                        _ => return refuse(format!("`{term}`"), "its state would grow without end"),
                    };
                    let taken = readings.aggregate(aggregate, &covers, "old_")?;
                    match aggregate.window {
                        Window::Last(own) => format!("CASE WHEN turn >= {own} THEN {taken} END"),
                        _ => taken,
                    }
                }
                Expr::Prev(_, steps) => {
                    count = count.max(Some(*steps));
                    format!("MAX(CASE WHEN old_turn = turn - {steps} THEN old_v END)")
                }
                _ => "MAX(CASE WHEN old_turn = turn AND old_e = e THEN old_v END)".into(),
            };
            columns += &format!(",\n    {column} AS t{number}");
            if length.is_some() && count.is_some() {
                return refuse(
                    format!("`{term}`"),
                    "one condition cannot have both a window of time and a count",
                );
            }
        }
        let (table, frame) = match count {
            Some(count) => (
                self.counted(&readings.table),
                format!("ORDER BY rt ROWS BETWEEN {count} PRECEDING AND CURRENT ROW"),
            ),
            None => {
                let query = format!("SELECT *, arrival AS turn FROM {}", readings.table);
                (self.table("turns", query), back(Duration(length.unwrap_or(Duration(1)).0 - 1)))
            }
        };
        // A condition on several signals is tested once for each instant, when all its readings are in.
        let place = sort_key(&["e", "port", "turn"]);
        let so_far =
            if readings.feeds.len() > 1 { "place = last_place" } else { "old_e < e OR old_turn <= turn" };
        let query = format!(
            "SELECT rt, e, turn, old_port, old_e, old_turn, old_v FROM (\n    \
             SELECT *, MAX(place) OVER w AS last_place, ARRAY_AGG(ROW(port, e, turn, v)) OVER w AS recent\n    \
             FROM (SELECT *, {place} AS place FROM {table}) WINDOW w AS ({frame})) AS i\n  \
             CROSS JOIN UNNEST(i.recent) AS x (old_port, old_e, old_turn, old_v)\n  WHERE {so_far}"
        );
        let pairs = self.table("pairs", query);
        let query = format!(
            "SELECT window_time AS rt, e AS s, e, turn AS arrival{columns}\n  {}",
            by_instant(&pairs, "e, turn")
        );
        Ok(self.table("terms", query))
    }

    /// The readings, numbered from 1 in the column `turn`. Only `MATCH_RECOGNIZE` sorts those of one instant.
    fn counted(&mut self, table: &str) -> String {
        let query = format!(
            "SELECT * FROM {table} MATCH_RECOGNIZE (\n    ORDER BY rt, arrival\n    \
             MEASURES MATCH_ROWTIME() AS rt, R.e AS e, R.port AS port, R.v AS v\n    \
             ONE ROW PER MATCH AFTER MATCH SKIP PAST LAST ROW PATTERN (R) DEFINE R AS R.e IS NOT NULL)"
        );
        let sorted = self.table("sorted", query);
        let turn = "COUNT(e) OVER (ORDER BY rt ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)";
        self.table("turns", format!("SELECT *, {turn} AS turn FROM {sorted}"))
    }

    fn at_closings(&mut self, readings: &Readings, terms: &[&Expr], window: Window) -> Written {
        let (length, step) = match window {
            Window::Hopping { length, step } if length.0 % step.0 == 0 => (length, step),
            Window::Hopping { .. } => {
                return refuse(
                    format!("`{}`", terms[0]),
                    "a window's length must be a whole number of steps",
                );
            }
            _ => return refuse(format!("`{}`", terms[0]), "it has only repeating windows of time"),
        };
        let mut columns = String::new();
        for (number, term) in terms.iter().enumerate() {
            let Expr::Aggregate(aggregate) = term else { unreachable!("beside a window that closes") };
            columns += &format!(",\n    {} AS t{number}", readings.aggregate(aggregate, "true", "")?);
        }
        let start = "(UNIX_TIMESTAMP(DATE_FORMAT(window_start, 'yyyy-MM-dd HH:mm:ss')) * 1000 \
                     + CAST(DATE_FORMAT(window_start, 'SSS') AS BIGINT))";
        let query = format!(
            "SELECT window_time AS rt, {start} AS s,\n    {start} + {} AS e, 0 AS arrival{columns}\n  \
             FROM TABLE(HOP(TABLE {}, DESCRIPTOR(rt), {}, {}))\n  GROUP BY window_start, window_end, window_time",
            length.0 - 1,
            readings.table,
            interval(step),
            interval(length)
        );
        Ok(self.table("terms", query))
    }
}

impl Readings<'_> {
    /// Only `count` takes what is no number.
    fn takes_all(&self, aggregate: &Aggregate) -> bool {
        self.kind == Kind::Number || aggregate.function == Function::Count
    }

    /// Over the rows that pass `covers`. The names of their columns begin with `prefix`.
    fn aggregate(&self, aggregate: &Aggregate, covers: &str, prefix: &str) -> Written {
        let ports =
            self.feeds.iter().enumerate().filter(|(_, feed)| aggregate.signals.contains(&feed.signal));
        let ports: Vec<_> = ports.map(|(port, _)| port.to_string()).collect();
        let reading = format!("{prefix}v");
        let reading = if self.takes_all(aggregate) { reading } else { Sql::number(&reading) };
        let taken =
            format!("CASE WHEN {prefix}port IN ({}) AND {covers} THEN {reading} END", ports.join(", "));
        match aggregate.function {
            Function::Count => Ok(format!("CAST(COUNT({taken}) AS DOUBLE)")),
            Function::Sum | Function::Avg | Function::Min | Function::Max => {
                Ok(format!("{}({taken})", aggregate.function.name().to_uppercase()))
            }
            _ => refuse(format!("`{aggregate}`"), "it has no such aggregate, or one that loses digits"),
        }
    }
}

/// As [`Conversion::apply`] does it, to 12 digits.
fn converted(number: &str, conversion: Conversion) -> String {
    if conversion.is_none() {
        return number.into();
    }
    let (factor, offset) = conversion.factor_and_offset();
    let (scaled, shift) = (format!("{number} * {}", double(factor)), double(offset));
    let (exact, size) =
        (format!("({scaled} + {shift})"), format!("GREATEST(ABS({scaled}), {})", double(offset.abs())));
    let grain = format!("POWER(10E0, 11 - FLOOR(LOG10({size})))");
    Sql::choose(
        &format!("{size} < 1E-290"),
        &exact,
        &format!("SIGN({exact}) * FLOOR(ABS({exact}) * {grain} + 0.5E0) / {grain}"),
    )
}
