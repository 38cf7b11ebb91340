//! A test on the fields of a stream's entries.

use eventloom_model::{BadInput, Binary, Expr, Name, Severity, Value as Scalar};
use serde_json::Value;

use crate::{Stream, wire};

const LONGEST_FILTER: usize = 4_096;
/// The prefix of a field that counts only if it holds a time. No field in a filter's text begins with it.
const AS_TIME: char = '@';

/// The fields of a match that are the same in all its revisions, and those by which a filter chooses among them.
const FIXED: [&str; 6] = ["id", "request", "key", "end", "revision", "withdrawn"];

pub(crate) struct Filter {
    stream: Stream,
    written: Expr,
    /// The expression, with its times in the form of [`sortable`].
    test: Expr,
}

impl Filter {
    /// Parses a filter without validating it, so that a stored filter always loads. [`Self::check`] validates a new
    /// one.
    pub fn parse(stream: Stream, text: &str) -> Result<Self, BadInput> {
        if text.len() > LONGEST_FILTER {
            let cause = format!("the filter is longer than {LONGEST_FILTER} bytes");
            return Err(BadInput::new(cause, "shorten it"));
        }
        let written = eventloom_language::parse_filter(text).map_err(|error| error.in_file("filter"))?;
        Ok(Self { test: with_instants(&written, &stream), written, stream })
    }

    /// The fields that it names, in the order of the text.
    pub fn fields(&self) -> Vec<&Name> {
        let mut names = Vec::new();
        self.written.visit(&mut |term| {
            if let Expr::Label(name) = term {
                names.push(name);
            }
        });
        names
    }

    /// The keys in its tests of the form `key == "north"`.
    pub fn wanted_keys(&self) -> Vec<&str> {
        let mut keys = Vec::new();
        self.written.visit(&mut |node| {
            if let Expr::Binary(Binary::Equal, left, right) = node
                && let (Expr::Label(name), Expr::Constant(Scalar::Text(key)))
                | (Expr::Constant(Scalar::Text(key)), Expr::Label(name)) = (&**left, &**right)
                && &**name == "key"
            {
                keys.push(key.as_str());
            }
        });
        keys
    }

    /// Refuses a field that is not among the `known`, and a time that is used as anything but a time.
    pub fn check(&self, known: &[String]) -> Result<(), BadInput> {
        let is_known = |name: &str| {
            known.iter().any(|one| one == name || (one == "values.*" && name.starts_with("values.")))
        };
        if let Some(name) = self.fields().into_iter().find(|name| !is_known(name)) {
            let cause = format!("the entries of {} have no field `{name}`", self.stream);
            return Err(BadInput::new(
                cause,
                format!("put text in quotes, or use one of {}", known.join(", ")),
            ));
        }
        if self.stream.has_alarms() {
            check_severities(&self.written)?;
        }
        let mut cause = None;
        self.written.visit(&mut |node| cause = cause.take().or_else(|| misused_time(node, &self.stream)));
        let remedy = r#"compare it with a time that has an offset, such as "2026-06-01T00:00:00Z"; in a URL, write + as %2B"#;
        cause.map_or(Ok(()), |cause| Err(BadInput::new(cause, remedy).in_file("filter")))
    }

    pub fn passes(&self, entry: &Value) -> bool {
        holds(&self.test, entry)
    }

    /// Whether an earlier revision of a match can have passed, by the fields that no correction changes.
    pub fn may_have_passed(&self, entry: &Value) -> bool {
        fn may_hold(test: &Expr, entry: &Value) -> bool {
            let can_change = |term: &Expr| matches!(term, Expr::Label(name) if !FIXED.contains(&name.trim_start_matches(AS_TIME)));
            match test {
                Expr::Binary(Binary::And, left, right) => may_hold(left, entry) && may_hold(right, entry),
                Expr::Binary(Binary::Or, left, right) => may_hold(left, entry) || may_hold(right, entry),
                _ => test.has(can_change) || holds(test, entry),
            }
        }
        may_hold(&self.test, entry)
    }
}

/// Refuses an ordering test on severities, or a misspelt severity. They compare as text, so either would silently pass
/// the wrong alarms.
fn check_severities(test: &Expr) -> Result<(), BadInput> {
    let mut outcome = Ok(());
    test.visit(&mut |node| {
        if let Expr::Binary(operator, left, right) = node
            && let (Expr::Label(name), Expr::Constant(value)) | (Expr::Constant(value), Expr::Label(name)) = (&**left, &**right)
            && &**name == "severity"
        {
            let is_name = Severity::ALL.iter().any(|one| *value == Scalar::text(one.name()));
            if !is_name || !matches!(operator, Binary::Equal | Binary::NotEqual) {
                let cause = "a filter tests `severity` only with == or !=, against critical, major, minor, warning or info";
                outcome = Err(BadInput::new(cause, r#"for a minimum, give the subscription "severity": "major""#));
            }
        }
    });
    outcome
}

fn holds(test: &Expr, entry: &Value) -> bool {
    eventloom_engine::holds(test, |name| match name.strip_prefix(AS_TIME) {
        Some(name) => sortable(&field(entry, name)).unwrap_or_default(),
        None => {
            let value = field(entry, name);
            sortable(&value).unwrap_or(value)
        }
    })
}

/// Formats a time in UTC at a fixed width, so that text order is chronological. None for any other value.
fn sortable(value: &Scalar) -> Option<Scalar> {
    let Scalar::Text(text) = value else { return None };
    let time: jiff::Timestamp = text.parse().ok()?;
    Some(Scalar::text(format!("{time:.9}")))
}

fn is_comparison(operator: Binary) -> bool {
    operator.is_test() && !matches!(operator, Binary::And | Binary::Or)
}

fn time_field<'a>(expr: &'a Expr, stream: &Stream) -> Option<&'a Name> {
    match expr {
        Expr::Label(name) if stream.is_time(name) => Some(name),
        _ => None,
    }
}

fn with_instants(expr: &Expr, stream: &Stream) -> Expr {
    match expr {
        Expr::Constant(value) => Expr::Constant(sortable(value).unwrap_or_else(|| value.clone())),
        Expr::Unary(operator, operand) => Expr::Unary(*operator, Box::new(with_instants(operand, stream))),
        Expr::Binary(operator, left, right) => {
            let side = |own: &Expr, other: &Expr| match own {
                Expr::Label(name) if is_comparison(*operator) && time_field(other, stream).is_some() => {
                    Expr::Label(format!("{AS_TIME}{name}").into())
                }
                _ => with_instants(own, stream),
            };
            Expr::binary(*operator, side(left, right), side(right, left))
        }
        term => term.clone(),
    }
}

/// An error message, if this operator uses a time field in a meaningless way.
fn misused_time(node: &Expr, stream: &Stream) -> Option<String> {
    let calculated = |operand| {
        Some(format!("`{}` is a time, and cannot be used in arithmetic", time_field(operand, stream)?))
    };
    let compared = |own, other: &Expr| {
        let name = time_field(own, stream)?;
        match other {
            Expr::Label(_) => None,
            Expr::Constant(value) if sortable(value).is_some() => None,
            _ => Some(format!("`{name}` is a time, and {other} is not a time with an offset from UTC")),
        }
    };
    match node {
        Expr::Binary(operator, left, right) if is_comparison(*operator) => {
            compared(left, right).or_else(|| compared(right, left))
        }
        _ if node.is_test() => None,
        Expr::Binary(_, left, right) => calculated(left).or_else(|| calculated(right)),
        Expr::Unary(_, operand) => calculated(operand),
        _ => None,
    }
}

/// Looks up a field by its dotted path. A key may itself contain dots, as `pm2.5` does.
fn field(document: &Value, name: &str) -> Scalar {
    let inner = || name.split_once('.').and_then(|(outer, inner)| document.get(outer)?.get(inner));
    document.get(name).or_else(inner).map_or(Scalar::Unknown, wire::scalar)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Filter, Stream};

    fn filter(text: &str) -> Filter {
        Filter::parse(Stream::Alarms("flood".into()), text).unwrap()
    }

    #[test]
    fn times_compare_as_instants() {
        let entry = json!({
            "raised": "2026-06-01T22:00:00Z", "time": "2026-06-01T22:00:00.500Z", "cleared": null,
            "acknowledged": {"time": "2026-06-01T22:30:00Z"},
            "values": {"due": "2026-06-02T00:00:00+02:00", "note": "soon"},
        });
        for (text, passes) in [
            (r#"raised == "2026-06-02T00:00:00+02:00""#, true),
            (r#"raised != "2026-06-01T22:00:00.000Z""#, false),
            (r#"raised < "2026-06-01T23:00:00+02:00""#, false),
            (r#""2026-06-01T17:00:00-05:00" <= raised"#, true),
            (r#"time > "2026-06-01T22:00:00Z""#, true),
            (r#"time == "2026-06-01t22:00:00.5z""#, true),
            (r#"time < "2026-06-01T22:00:00.500001Z""#, true),
            (r#"not acknowledged.time >= "2026-06-02T00:31:00+02:00""#, true),
            (r#"cleared.time != "2026-06-01T22:00:00Z""#, false),
            ("time > raised and acknowledged.time > time", true),
            ("values.due == raised", true),
            (r#"values.due < "2026-06-01T23:00:00Z""#, true),
            ("values.note > time or values.note <= time", false),
            (r#"values.note == "soon" or values.note > time"#, true),
            ("time and not cleared.time", false),
        ] {
            assert_eq!(filter(text).passes(&entry), passes, "{text}");
        }
    }

    #[test]
    fn a_time_field_is_only_compared_with_a_time() {
        let known = ["time", "last", "cleared.time", "key"].map(String::from);
        for (text, said) in [
            (r#"time > "yesterday""#, r#"`time` is a time, and "yesterday" is not"#),
            (r#"key == "a" or "2026-06-01" <= last"#, r#"`last` is a time, and "2026-06-01" is not"#),
            (r#"cleared.time == "2026-06-01T00:00:00""#, "with an offset"),
            ("time > 1767225600", "1767225600 is not"),
            ("last - time > 5", "`last` is a time, and cannot be used in arithmetic"),
        ] {
            let cause = filter(text).check(&known).unwrap_err().cause;
            assert!(cause.contains(said), "{text}: {cause}");
        }
        assert_eq!(filter(r#"cleared.time and time < last and key > "2026""#).check(&known), Ok(()));
    }

    #[test]
    fn a_stored_filter_with_a_bare_date_goes_on_working() {
        let passes = |time| filter(r#"time >= "2026-06-01""#).passes(&json!({"time": time}));
        assert_eq!(["2026-05-31T23:59:59.999Z", "2026-06-01T00:00:00Z"].map(passes), [false, true]);
    }
}
