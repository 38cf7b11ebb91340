//! Every example request, in `services/` and in the manual, gets a plan. Every example of settings loads.

use std::collections::BTreeMap;
use std::path::Path;

use eventloom_model::{Clear, Feature, Request, Selection};
use serde_json::{Value, json};

use crate::pages::{Page, ROOT};
use crate::program::{Server, folder, run};

/// The sensors of the examples that select features by place or by SPARQL, which cannot be derived.
const SELECTED: &str = r#"
    {"id": "route", "class": "RoadSegment", "location": [[56.15, 10.2], [56.17, 10.22]], "observes": "speed"}
    {"id": "school", "class": "https://example.org/School", "observes": "no2"}"#;

/// A perfect sensor for each signal that names its feature or ranges over a class.
fn sensors_for(requests: &[Request]) -> Vec<Value> {
    let mut sensors = BTreeMap::new();
    for request in requests {
        let clearing = match &request.clear {
            Some(Clear::When(pattern)) => Some(pattern),
            _ => None,
        };
        for signal in [&request.pattern].into_iter().chain(clearing).flat_map(|pattern| pattern.signals()) {
            let (feature, selection) = match &signal.feature {
                Feature::Named(name) => (name, &Selection::default()),
                Feature::Variable(name) => (name, &request.each.as_ref().unwrap().selection),
                _ => continue,
            };
            let id = format!("{}-{feature}", signal.property);
            let mut sensor = json!({
                "id": id, "feature": &**feature, "observes": &*signal.property,
                "qos": {"accuracy": 1, "availability": 1, "completeness": 1, "latency_ms": 1},
            });
            if let Some(class) = &selection.class {
                sensor["class"] = json!(&**class);
            }
            sensors.insert(id, sensor);
        }
    }
    sensors.into_values().collect()
}

fn is_continuous(sparql: &str) -> bool {
    sparql.contains("STREAM") || sparql.contains("WINDOW")
}

#[test]
fn every_request_in_the_manual_starts_within_its_bounds() {
    let mut started = 0;
    for page in Page::all() {
        let is_request = |(language, text): &(&str, &str)| {
            *language == "loom" || (*language == "sparql" && is_continuous(text))
        };
        // One server for each page, as a request may read one above it.
        let mut server = None;
        for (_, text) in page.blocks().filter(is_request) {
            let server = server.get_or_insert_with(|| Server::start(&[]));
            let requests = eventloom_language::parse_requests(text)
                .unwrap_or_else(|error| panic!("{}: {error}", page.name));
            let sensors: String = sensors_for(&requests).iter().map(Value::to_string).collect();
            server.post("/api/v1/services", "application/json", &(sensors + SELECTED));
            server.post("/api/v1/requests", "text/plain", text);
            for request in requests {
                let status = server.get(&format!("/api/v1/requests/{}", request.name));
                assert!(
                    status["state"] == "ok" && status["members"][0].is_string(),
                    "{}: {status}",
                    page.name
                );
                started += 1;
            }
        }
    }
    assert!(started >= 20, "only {started} examples were found");
}

#[test]
fn every_other_sparql_example_is_accepted() {
    let (server, pages) = (Server::start(&[]), Page::all());
    let blocks = pages.iter().flat_map(Page::blocks);
    let blocks = blocks.filter(|(language, text)| *language == "sparql" && !is_continuous(text));
    let (updates, queries): (Vec<_>, Vec<_>) =
        blocks.map(|(_, text)| text).partition(|text| text.contains("INSERT"));
    assert!(!updates.is_empty() && !queries.is_empty());
    for update in updates {
        assert_eq!(server.post("/sparql", "application/sparql-update", update)["warnings"], json!([]));
    }
    for query in queries {
        let answer = server.post("/sparql", "application/sparql-query", query);
        assert!(answer["results"]["bindings"][0].is_object(), "{query}\ngave {answer}");
    }
}

fn request_files(folder: &Path) -> Vec<String> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| {
        if path.is_dir() {
            request_files(&path)
        } else {
            vec![path.strip_prefix(ROOT).unwrap().display().to_string()]
        }
    });
    files.filter(|name| name.ends_with(".loom") || name.ends_with(".rq")).collect()
}

#[test]
fn every_request_among_the_example_files_has_matches() {
    let root = Path::new(ROOT);
    let files = request_files(&root.join("services"));
    assert!(files.len() >= 9, "{files:?}");
    for file in files {
        let input = match file.as_str() {
            // Only the demo generates their city. Its own test sees a match of each request.
            "services/city.loom" | "services/city.rq" => continue,
            "services/ring.loom" => "--services services/ring.jsonl --events datasets/ring.csv",
            _ if file.starts_with("services/stocks/") => {
                "--services services/stocks/market.ttl --events datasets/stocks.csv"
            }
            _ => panic!("say here which services and readings {file} runs on"),
        };
        let output = run(root, &format!("run --request {file} {input}"));
        assert!(output.status.success() && !output.stdout.is_empty(), "{file}: {output:?}");
    }
}

/// Those in `toml` blocks, and those that a shell block writes to a file.
fn settings_in(page: &Page) -> impl Iterator<Item = &str> {
    page.blocks().filter_map(|(language, text)| match language {
        "toml" => Some(text),
        _ => Some(text.split_once(".toml <<'END'\n")?.1.split_once("\nEND")?.0),
    })
}

#[test]
fn every_example_of_settings_loads() {
    const SECRET: &str = "c2VjcmV0cyBvZiB0aGUgbWFudWFsJ3MgZXhhbXBsZXM=";
    let pages = Page::all();
    let examples: Vec<_> = pages.iter().flat_map(settings_in).collect();
    assert!(examples.len() >= 6, "{examples:?}");
    for settings in examples {
        assert!(!settings.contains("[cluster]"), "give this example a broker on loopback:\n{settings}");
        let named = |key| settings.split(key).skip(1).map(|rest: &str| rest.split('"').next().unwrap());
        let mut files: Vec<_> = named("file = \"").map(|name| (name, SECRET)).collect();
        files.push(("eventloom.toml", settings));
        let folder = folder(&files);
        let mut openssl = std::process::Command::new("openssl");
        openssl.args("req -x509 -newkey rsa:2048 -nodes -subj /CN=example -keyout key.pem -out".split(' '));
        if let Some(file) = named("ca = \"").chain(named("certificate = \"")).next() {
            assert!(openssl.arg(file).current_dir(folder.path()).output().unwrap().status.success());
        }
        let mut server = Server::stopped(folder, &["--config", "eventloom.toml"]);
        server.variables = named("env = \"").map(|name| (name.to_owned(), SECRET.to_owned())).collect();
        eprintln!("starting with\n{settings}");
        server.restart();
        assert!(!server.log().contains("WARN"), "{}", server.log());
    }
}
