//! The engine against the manual's definition: every instant in turn, and a new store for each window.

use eventloom_model::Timestamp;
use eventloom_runtime::Pace;
use oxigraph::io::RdfFormat;
use oxigraph::model::Term;
use oxigraph::sparql::{QueryResults, SparqlEvaluator};
use oxigraph::store::Store;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::{Rig, SERVICES, at};

pub const PREFIXES: &str = "PREFIX : <urn:t:> PREFIX el: <urn:eventloom:> PREFIX name: <urn:eventloom:name:> \
    PREFIX sosa: <http://www.w3.org/ns/sosa/> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>\n";
pub const CITY: &str = "name:ring :limit 2; :in :north; :has [ :kind 'school'; :open 1 ], [ :kind 'park'; :open 3 ] .
    name:quay :limit 3; :in :south; :has [ :kind 'school'; :open 2 ] . :north :in :town . :south :in :town .
    :old sosa:hasSimpleResult 9e0; sosa:hasFeatureOfInterest name:ring . :x :label 'x'; :size 1 . :y :label 'y'; :size 2 .";

/// `A{` and `B{` open the two windows. The first few only gain rows when a window gains readings.
pub const QUERIES: [(&str, &str); 11] = [
    ("SELECT ?v", "{ { A{ ?o sosa:hasSimpleResult ?v } } UNION { B{ ?o sosa:hasSimpleResult ?v } } }"),
    ("SELECT ?v ?w", "{ A{ ?o sosa:hasSimpleResult ?v } B{ ?p sosa:hasSimpleResult ?w } FILTER(?v < ?w) }"),
    (
        "SELECT ?kind ?v",
        "{ ?f :has [ :kind ?kind; :open ?open ]; :limit ?limit . A{ ?o sosa:hasFeatureOfInterest ?f; sosa:hasSimpleResult ?v }
           B{ [] el:millis ?t } FILTER(?v >= ?limit || ?v = ?open) }",
    ),
    (
        "SELECT ?label ?area",
        "{ ?thing :label ?label; :size ?v . ?f :in ?area . ?area :in+ :town .
           { A{ ?o sosa:hasFeatureOfInterest ?f } } UNION { B{ ?o sosa:hasFeatureOfInterest ?f } } }",
    ),
    (
        "SELECT ?name (COUNT(*) AS ?n) (AVG(?v) AS ?mean)",
        "{ { A{ ?o el:property ?name; sosa:hasSimpleResult ?v } } UNION { B{ ?o el:property ?name; sosa:hasSimpleResult ?v } } }
         GROUP BY ?name HAVING(SUM(?v) > 1)",
    ),
    ("SELECT (COUNT(?o) AS ?n) (MAX(?t) AS ?last)", "{ A{ ?o el:millis ?t } FILTER NOT EXISTS { B{ ?p el:millis ?t; el:arrival 1 } } }"),
    (
        "SELECT ?v ?w",
        "{ A{ ?o sosa:hasSimpleResult ?v; sosa:resultTime ?t } OPTIONAL { B{ ?p sosa:hasSimpleResult ?w; sosa:resultTime ?t } } }",
    ),
    ("SELECT DISTINCT ?v", "{ A{ ?o sosa:hasSimpleResult ?v } MINUS { B{ ?p sosa:hasSimpleResult ?v; el:arrival 1 } } } ORDER BY DESC(?v) LIMIT 2"),
    (
        "SELECT ?v ?places ?top",
        "{ { SELECT ?f (COUNT(*) AS ?places) { ?f :has ?place . ?place :kind ?kind } GROUP BY ?f }
           A{ ?o sosa:hasFeatureOfInterest ?f; sosa:hasSimpleResult ?v } { SELECT (MAX(?w) AS ?top) { B{ ?p sosa:hasSimpleResult ?w } } } }",
    ),
    (
        "SELECT ?kind",
        "{ { SELECT ?kind { ?f :has/:kind ?kind FILTER EXISTS { A{ ?o sosa:hasFeatureOfInterest ?f } } } } OPTIONAL { B{ ?p el:arrival 1 } } }",
    ),
    ("ASK", "{ A{ ?o sosa:hasSimpleResult ?v } FILTER NOT EXISTS { B{ ?p sosa:hasSimpleResult ?w FILTER(?w > ?v) } } }"),
];

/// The service, the second, and a value for each column.
pub type Sent = (&'static str, i64, Vec<f64>);

#[derive(Clone, Copy, Debug)]
pub enum Window {
    Hopping(i64, i64),
    Sliding(i64),
    Rows(usize, usize),
}

#[derive(Debug)]
pub struct Case {
    pub report: &'static str,
    pub query: (&'static str, &'static str),
    /// Whether the windows are named, as in RSP-QL, or merged, as in C-SPARQL.
    is_named: bool,
    pub windows: [(&'static str, Window); 2],
    pub sent: Vec<Sent>,
}

pub const END: i64 = 70;

impl Case {
    pub fn new(rng: &mut StdRng) -> Self {
        let window = |rng: &mut StdRng| match rng.gen_range(0..5) {
            0 => Window::Sliding(rng.gen_range(1..6)),
            1 => Window::Rows(rng.gen_range(1..4), rng.gen_range(1..5)),
            _ => Window::Hopping(rng.gen_range(1..8), rng.gen_range(1..6)),
        };
        let (mut sent, mut time) = (Vec::<Sent>::new(), 0);
        while time < 45 {
            time += [0, 0, 1, 1, 2, 3, 11].choose(rng).unwrap();
            let (service, columns) = *[("a", 2), ("b", 1)].choose(rng).unwrap();
            let reading = (service, time, (0..columns).map(|_| f64::from(rng.gen_range(0..5))).collect());
            sent.extend((!sent.contains(&reading)).then_some(reading));
        }
        let first = window(rng);
        let second = if rng.gen_bool(0.3) { first } else { window(rng) };
        Self {
            report: ["RSTREAM", "ISTREAM", "DSTREAM"].choose(rng).unwrap(),
            query: *QUERIES.choose(rng).unwrap(),
            is_named: rng.gen_bool(0.5),
            windows: [("a", first), (["a", "b", "b"].choose(rng).unwrap(), second)],
            sent,
        }
    }

    fn body(&self, keyword: &str) -> String {
        let open = |name| if self.is_named { format!("{keyword} :{name} {{") } else { "{".into() };
        self.query.1.replace("A{", &open(0)).replace("B{", &open(1))
    }

    pub fn start(&self, pace: Pace) -> Rig {
        let from = |(name, (service, window)): (usize, &(&str, Window))| {
            let extent = match window {
                Window::Hopping(range, step) => format!("RANGE PT{range}S STEP {step}s"),
                Window::Sliding(range) => format!("RANGE {range}s"),
                Window::Rows(size, step) => format!("ROWS {size} STEP {step}"),
            };
            let kind = if self.is_named { format!("NAMED WINDOW :{name} ON") } else { "STREAM".into() };
            format!("FROM {kind} <{service}> [{extent}] ")
        };
        let from: String = self.windows.iter().enumerate().map(from).collect();
        let (mut rig, body) = (Rig::new(pace, SERVICES), self.body("WINDOW"));
        rig.graph("urn:t:city", &format!("{PREFIXES}{CITY}"));
        rig.submit(&format!(
            "{PREFIXES}REGISTER {} :q AS {} {from} FROM :city {body}",
            self.report, self.query.0
        ))
        .unwrap();
        rig
    }

    /// What a window shows at an instant after so many of that instant's readings, where it starts, and whether it has just closed.
    fn shows(&self, (service, window): (&str, Window), now: i64, round: usize) -> (Vec<usize>, i64, bool) {
        let own: Vec<usize> = (0..self.sent.len()).filter(|n| self.sent[*n].0 == service).collect();
        let between = |from, to| {
            own.iter().copied().filter(|n| (from..to).contains(&self.sent[*n].1)).collect::<Vec<_>>()
        };
        match window {
            Window::Hopping(range, step) => {
                let end = (i64::MIN..=now).rev().find(|end| at(end - range).0 % (step * 1_000) == 0).unwrap();
                (between(end - range, end), end - range, end == now && round == 0)
            }
            Window::Sliding(range) => (
                between(now - range + 1, now + 1),
                now - range,
                !between(now, now + 1).is_empty() && round == 0,
            ),
            Window::Rows(size, step) => {
                let come = between(now, now + 1).len();
                let count = between(0, now).len() + come.min(round + 1);
                let Some(end) = (size..=count).rev().find(|end| (end - size) % step == 0) else {
                    return (Vec::new(), now, false);
                };
                (own[end - size..end].to_vec(), self.sent[own[end - size]].1, end == count && round < come)
            }
        }
    }

    fn answer(&self, shown: &[Vec<usize>; 2]) -> Vec<String> {
        if shown.iter().all(Vec::is_empty) {
            return Vec::new();
        }
        let mut trig = format!("{PREFIXES}{CITY}");
        for (name, numbers) in shown.iter().enumerate() {
            for &number in numbers {
                let (service, time, values) = &self.sent[number];
                let arrival =
                    self.sent[..number].iter().filter(|other| (other.0, other.1) == (service, *time)).count();
                let (feature, columns) =
                    if *service == "a" { ("ring", &["cars", "speed"][..]) } else { ("quay", &["speed"][..]) };
                let (graph, time @ Timestamp(millis)) =
                    (if self.is_named { format!(":{name}") } else { String::new() }, at(*time));
                for (column, value) in columns.iter().zip(values) {
                    trig += &format!(
                        "\n{graph} {{ :o{number}{column} sosa:hasSimpleResult {value}e0; sosa:hasFeatureOfInterest name:{feature};
                         el:property '{column}'; el:millis {millis}; el:arrival {arrival}; sosa:resultTime '{time}'^^xsd:dateTime }}"
                    );
                }
            }
        }
        let store = Store::new().unwrap();
        store.load_from_slice(RdfFormat::TriG, &trig).unwrap();
        let text = format!("{PREFIXES}{} {}", self.query.0, self.body("GRAPH"));
        let solutions =
            match SparqlEvaluator::new().parse_query(&text).unwrap().on_store(&store).execute().unwrap() {
                QueryResults::Solutions(solutions) => solutions,
                other => {
                    return Vec::from_iter(matches!(other, QueryResults::Boolean(true)).then(String::new));
                }
            };
        let cell = |(name, term): (&oxigraph::model::Variable, &Term)| match term {
            Term::Literal(literal) => format!(" {}={}", name.as_str(), literal.value()),
            other => format!(" {}={}", name.as_str(), other.to_string().trim_matches(['<', '>'])),
        };
        solutions.map(|solution| solution.unwrap().iter().map(cell).collect()).collect()
    }

    /// Sorted.
    pub fn expected(&self) -> Vec<String> {
        let (mut found, mut before, mut earlier) = (Vec::new(), [Vec::new(), Vec::new()], Vec::new());
        for (now, round) in
            (0..=END).flat_map(|now| (0..self.sent.len()).take(12).map(move |round| (now, round)))
        {
            let [first, second] = self.windows.map(|window| self.shows(window, now, round));
            let closes = [&first, &second].iter().any(|(items, _, closes)| *closes && !items.is_empty());
            let (start, shown) = (first.1.min(second.1), [first.0, second.0]);
            if !closes && (self.report == "RSTREAM" || shown == before) {
                continue;
            }
            let rows = self.answer(&shown);
            let (mut given, taken) = match self.report {
                "RSTREAM" => (rows.clone(), Vec::new()),
                "ISTREAM" => (rows.clone(), earlier),
                _ => (earlier, rows.clone()),
            };
            for row in taken {
                given.iter().position(|other| *other == row).map(|place| given.remove(place));
            }
            found.extend(given.iter().map(|row| format!("{start}..{now}{row}")));
            (before, earlier) = (shown, rows);
        }
        found.sort();
        found
    }
}

pub fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

#[test]
fn the_rows_are_those_of_a_new_store_for_each_window() {
    let mut total = 0;
    for seed in 0..300 {
        let case = Case::new(&mut StdRng::seed_from_u64(seed));
        let mut rig = case.start(Pace::Replay);
        case.sent.iter().for_each(|(service, time, values)| rig.read(service, *time, values));
        assert_eq!(sorted(rig.until(END).rows("q")), case.expected(), "seed {seed}: {case:?}");
        assert_eq!(rig.notices, [], "seed {seed}");
        total += rig.ids().len();
    }
    assert!(total > 10_000, "only {total} rows");
}
