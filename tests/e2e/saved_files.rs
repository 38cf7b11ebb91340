//! Services, requests, quality updates and events as people save them, in files and over HTTP.

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventloom, folder, json_lines, run};

/// The route of each kind of file, which is also that file's name.
const ROUTES: [&str; 4] = ["services", "requests", "qos", "events"];
type Files = [String; 4];

const REQUEST: &str =
    "detect r:\n  any(x@kælder > -1.25, door@kælder == \"åben\")\n  require accuracy >= 80%\n";
/// The update makes `blå` take over, so each file has a part in the matches.
const CSV: [&str; 4] = [
    "id,feature,observes,accuracy\nrød,kælder,x|door,0.99\nblå,kælder,x|door,0.95\n",
    REQUEST,
    "service,time,accuracy\nrød,2026-01-13T07:00:00Z,0.5\n",
    "service,time,x,door\nrød,2026-01-13T07:05:00Z,9,shut\nblå,2026-01-13T07:05:00Z,-1.5,åben\nblå,2026-01-13T07:06:00Z,-0.5,shut\n",
];
const JSON: [&str; 4] = [
    r#"{"id": "rød", "feature": "kælder", "observes": ["x", "door"], "qos": {"accuracy": 0.99}}
{"id": "blå", "feature": "kælder", "observes": ["x", "door"], "qos": {"accuracy": 0.95}}"#,
    REQUEST,
    r#"{"service": "rød", "time": "2026-01-13T07:00:00Z", "accuracy": 0.5}"#,
    r#"[{"service": "rød", "time": "2026-01-13T07:05:00Z", "x": 9, "door": "shut"},
 {"service": "blå", "time": "2026-01-13T07:05:00Z",
  "x": -1.5, "door": "åben"},
 {"service": "blå", "time": "2026-01-13T07:06:00Z", "x": -0.5, "door": "shut"}]"#,
];
const MATCHES: [&str; 2] = ["2026-01-13T07:05:00Z blå åben", "2026-01-13T07:06:00Z blå -0.5"];

fn encode(text: &str, charset: &str) -> Vec<u8> {
    match charset {
        "utf-8" => text.into(),
        "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        // These samples keep to the letters that it shares with Latin-1.
        "windows-1252" => text.chars().map(|c| u8::try_from(c).unwrap()).collect(),
        "macintosh" => {
            let roman = |c| "åæø".chars().position(|own| own == c).map(|at| [0x8C, 0xBE, 0xBF][at]);
            text.chars().map(|c| roman(c).unwrap_or(c as u8)).collect()
        }
        _ => unreachable!(),
    }
}

/// Each match's end, and the service and value that it rests on.
fn outline(matches: &[Value]) -> Vec<String> {
    let line = |one: &Value| {
        let x = &one["evidence"][0];
        let value =
            x["value"].as_str().map_or_else(|| x["value"].as_f64().unwrap().to_string(), str::to_owned);
        format!("{} {} {value}", one["end"].as_str().unwrap(), x["service"].as_str().unwrap())
    };
    matches.iter().map(line).collect()
}

fn save(files: &Files, charset: &str, folder: &std::path::Path) {
    for (name, text) in ROUTES.iter().zip(files) {
        std::fs::write(folder.join(name), encode(text, charset)).unwrap();
    }
}

/// The matches, and all that is said about the input.
type Outcome = (Vec<String>, String);

fn by_run(files: &Files, charset: &str) -> Outcome {
    let folder = folder(&[]);
    save(files, charset, folder.path());
    let output = run(folder.path(), "run --services services --request requests --qos qos --events events");
    (outline(&json_lines(&output.stdout)), String::from_utf8(output.stderr).unwrap())
}

fn by_http(files: &Files, charset: &str, media_type: &str, expected: usize) -> Outcome {
    let (server, mut said) = (Server::start(&[]), String::new());
    for (route, text) in ROUTES.iter().zip(files) {
        let call = server.call(Method::POST, &format!("/api/v1/{route}")).header("content-type", media_type);
        let reply = call.body(encode(text, charset)).send().unwrap();
        assert!(reply.status().is_success(), "{text}: {}", reply.text().unwrap());
        said += &reply.text().unwrap();
    }
    (outline(&server.matches("r", expected)), said)
}

fn by_commands(files: &Files, charset: &str, sending: &[&str]) -> Vec<String> {
    let server = Server::start(&[]);
    save(files, charset, server.folder.path());
    for arguments in ["services add services", "requests add requests"].iter().chain(sending) {
        let mut command = eventloom(server.folder.path());
        let output = command.args(arguments.split(' ')).env("EVENTLOOM_URL", &server.url).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    }
    outline(&server.matches("r", MATCHES.len()))
}

/// Curly quotes, no-break spaces and minus signs.
fn typed(text: &str) -> String {
    let mut quotes = ["“", "”"].into_iter().cycle();
    let quoted: String = text.split('"').flat_map(|part| [quotes.next().unwrap(), part]).skip(1).collect();
    quoted.replace(" -", " −").replace(",-", ",–").replace(' ', "\u{A0}")
}

#[test]
fn every_way_of_saving_gives_the_same_matches() {
    let all = |files: [&str; 4], change: fn(&str) -> String| files.map(change);
    let tables =
        |change: fn(&str) -> String| CSV.map(|text| if text == REQUEST { text.into() } else { change(text) });
    let marked = |text: &str| format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let ways: [(Files, &str); 11] = [
        (all(CSV, marked), "utf-8"),
        (all(JSON, marked), "utf-16le"),
        (all(CSV, marked), "utf-16be"),
        (tables(|text| text.replace(',', ";").replace('.', ",")), "utf-8"),
        (
            tables(|text| text.replace(',', "\t").replace("2026-01-13T", "13.01.2026 ").replace('Z', "")),
            "utf-8",
        ),
        (tables(|text| text.replace("2026-01-13T0", "1/13/2026 ").replace('Z', "\u{202F}AM")), "utf-8"),
        (tables(|text| text.replace("2026-01-13T", "20260113").replace([':', 'Z'], "")), "utf-8"),
        (tables(|text| format!("Export of Monday\n\n{}", text.replace('\n', "\n,,\n\n"))), "utf-8"),
        (
            tables(|text| {
                text.split_once('\n').map(|(head, rows)| head.to_uppercase() + "\n" + rows).unwrap()
            }),
            "utf-8",
        ),
        (all(JSON, typed), "utf-8"),
        (tables(|text| typed(&text.replace(",åben", ",\"åben\"").replace("0.5\n", "\"0,5\"\n"))), "utf-8"),
    ];
    for (number, (files, charset)) in ways.iter().enumerate() {
        let (matches, said) = by_run(files, charset);
        assert_eq!(matches, MATCHES, "{files:?}: {said}");
        for media_type in ["text/plain".to_owned(), format!("text/plain; charset={charset}")] {
            assert_eq!(by_http(files, charset, &media_type, 2).0, MATCHES, "{media_type}: {files:?}");
        }
        let sending: [&[_]; 2] =
            [&["publish --qos qos", "publish events"], &["replay events --qos qos --speed max"]];
        assert_eq!(by_commands(files, charset, sending[number % 2]), MATCHES, "{files:?}");
    }
}

#[test]
fn only_csv_may_be_in_a_code_page_that_it_does_not_declare() {
    let run_with = |files: [&str; 4]| {
        let folder = folder(&[]);
        save(&files.map(str::to_owned), "windows-1252", folder.path());
        std::fs::write(folder.path().join("request"), REQUEST).unwrap();
        ["request", "requests"].map(|request| {
            let output = run(
                folder.path(),
                &format!("run --services services --request {request} --qos qos --events events"),
            );
            (outline(&json_lines(&output.stdout)), String::from_utf8(output.stderr).unwrap())
        })
    };
    let [(matches, said), (_, refusal)] = run_with(CSV);
    assert_eq!(matches, MATCHES, "{said}");
    assert!(refusal.contains("requests, line 2: this is not valid UTF-8"), "{refusal}");
    let [(_, refusal), _] = run_with(JSON);
    assert!(refusal.contains("services, line 1: this is not valid UTF-8"), "{refusal}");
}

#[test]
fn a_declared_charset_counts() {
    for (charset, label) in
        [("macintosh", "macintosh"), ("windows-1252", "ISO-8859-1"), ("utf-16le", "\"UTF-16\"")]
    {
        let media_type = format!("text/plain; Charset={label}");
        assert_eq!(by_http(&CSV.map(str::to_owned), charset, &media_type, 2).0, MATCHES, "{label}");
    }
    let server = Server::start(&[]);
    for route in ROUTES.into_iter().chain(["imports?template=%7B%7D"]) {
        let call = server.call(Method::POST, &format!("/api/v1/{route}"));
        let call = call.header("content-type", "text/csv; charset=runic").body(encode(CSV[0], "macintosh"));
        let problem: Value = call.send().unwrap().json().unwrap();
        assert!(problem["detail"].as_str().unwrap().contains("the charset `runic` is unknown"), "{problem}");
    }
}

/// One service `a` with these further keys, whose `x` is watched.
fn watched(keys: &str, events: &str) -> Files {
    let services = format!(r#"{{"id": "a", "observes": "x"{keys}}}"#);
    [services, "detect r: x@a > 30".into(), String::new(), events.into()]
}

fn both_ways(files: &Files, expected: &[&str]) -> [String; 2] {
    [by_run(files, "utf-8"), by_http(files, "utf-8", "text/plain", expected.len())].map(|(matches, said)| {
        assert_eq!(matches, expected, "{files:?}: {said}");
        said
    })
}

#[test]
fn what_is_ambiguous_names_the_setting_that_settles_it() {
    const PARIS: &str = r#", "zone": "Europe/Paris""#;
    for (row, before, setting, value, settled) in [
        ("03/04/2026 10:00;31", "", "date_order", "dmy", "2026-04-03T10:00:00Z a 31"),
        ("03/04/2026 10:00;31", "", "date_order", "mdy", "2026-03-04T10:00:00Z a 31"),
        ("3-Apr-26 10:00;31", "", "date_order", "dmy", "2026-04-03T10:00:00Z a 31"),
        ("26/04/03 10:00;31", "", "date_order", "ymd", "2026-04-03T10:00:00Z a 31"),
        ("20260403;31", "", "date_order", "ymd", "2026-04-03T00:00:00Z a 31"),
        ("2026-04-03;31.234", "", "decimal_mark", "point", "2026-04-03T00:00:00Z a 31.234"),
        ("2026-04-03;31.234", "", "decimal_mark", "comma", "2026-04-03T00:00:00Z a 31234"),
        ("2025-10-26 02:30;31", PARIS, "zone", "+01:00", "2025-10-26T01:30:00Z a 31"),
        ("2026-03-29 02:30;31", PARIS, "zone", "+02:00", "2026-03-29T00:30:00Z a 31"),
    ] {
        let events = format!("service;time;x\na;{row}\n");
        for said in both_ways(&watched(before, &events), &[]) {
            assert!(said.contains(&format!("set the service's `{setting}`")), "{row}: {said}");
        }
        both_ways(&watched(&format!(r#", "{setting}": "{value}""#), &events), &[settled]);
    }
}

#[test]
fn unix_seconds_milliseconds_and_an_offset_are_one_instant() {
    let rows =
        ["1767225600,31", "1767225600000,32", "2026-01-01T01:00:00+0100,33", "soon,34", "1767225601,35"];
    let events = format!("service,time,x\na,{}\n", rows.join("\na,"));
    let at = |second, value| format!("2026-01-01T00:00:0{second}Z a {value}");
    // An instant gives one match, with its last reading.
    let expected = [at(0, 33), at(1, 35)];
    for said in both_ways(&watched("", &events), &expected.each_ref().map(String::as_str)) {
        assert!(said.contains("line 5: field `time`: `soon` is not a time"), "{said}");
        assert!(said.contains("4 accepted") || said.contains(r#""accepted":4"#), "{said}");
    }
}

#[test]
fn text_that_is_no_number_never_becomes_zero() {
    let values = [json!(31), json!("31.5"), json!("9"), json!("3N.2"), json!("NaN")];
    let row =
        |(x, n): (&Value, u32)| format!("{}\n", json!({"service": "a", "time": 1_767_225_600 + n, "x": x}));
    let mut files = watched("", &values.iter().zip(0..).map(row).collect::<String>());
    files[1] += " or x@a == 0";
    let [run, http] = both_ways(&files, &["2026-01-01T00:00:00Z a 31", "2026-01-01T00:00:01Z a 31.5"]);
    assert!(run.contains("3 accepted, 0 duplicate, 2 invalid"), "{run}");
    assert!(http.contains(r#""invalid":2"#) && http.contains("3N.2") && http.contains("NaN"), "{http}");
}

#[test]
fn a_typed_template_settles_the_numbers_of_its_table() {
    let template =
        r#"{"id": "{Nr}", "observes": "x", "qos": {"latency_ms": "{Delay}"}, "decimal_mark": "comma"}"#;
    let server = Server::start_in(
        folder(&[
            ("template", &typed(template)),
            ("table", "NR;DELAY\na;1.234\n"),
            ("eventloom.toml", "[limits]\nclient_timeout\u{A0}= “90s”\n"),
        ]),
        &["--config", "eventloom.toml"],
    );
    let mut import = eventloom(server.folder.path());
    import.args(["services", "import", "--template", "template", "table"]).env("EVENTLOOM_URL", &server.url);
    assert!(import.output().unwrap().status.success());
    let service = server.get("/api/v1/services/a");
    assert_eq!((&service["qos"]["latency_ms"], &service["decimal_mark"]), (&json!(1234), &json!("comma")));
}
