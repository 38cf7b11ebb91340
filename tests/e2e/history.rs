//! History by time: pages, downloads, exports, the report, and what Prometheus and Grafana see.

use std::io::Write;
use std::process::{Command, Stdio};

use reqwest::Method;
use serde_json::{Value, json};

use crate::brokers::free_port;
use crate::nats_cluster::installed;
use crate::plant::{THAW, alarms, column, heat, server};
use crate::program::{Process, Server, eventually, folder, python, run};
use crate::town::{JSON, TEXT};

fn text(server: &Server, path: &str) -> String {
    server.call(Method::GET, path).send().unwrap().error_for_status().unwrap().text().unwrap()
}

fn readings(server: &Server, query: &str) -> Vec<Value> {
    server.get(&format!("/api/v1/services/r0/readings?{query}"))["readings"].as_array().unwrap().clone()
}

#[test]
fn a_period_goes_by_the_time_of_the_reading_and_not_by_its_arrival() {
    let server = server(1, &[], "");
    [0, 10, 30, 40, 20].into_iter().for_each(|second| heat(&server, [0], second, second as i32));
    let period = "from=2026-01-01T01:00:10%2B01:00&to=2026-01-01T00:00:30Z";
    let times = json!(["2026-01-01T00:00:10Z", "2026-01-01T00:00:20Z"]);
    assert_eq!(column(&readings(&server, period), "time"), times);
    server.matches("thaw", 4);
    let matches = server.get(&format!("/api/v1/requests/thaw/matches?{period}"));
    assert_eq!(column(matches["matches"].as_array().unwrap(), "end"), times);
    assert_eq!(server.get("/api/v1/notices?to=2026-01-02")["notices"], json!([]));
    assert_eq!(server.get("/api/v1/notices?from=1h")["notices"][0]["type"], "plan");
    let (status, reply) = server.send(Method::GET, "/api/v1/notices?from=yesterday", JSON, "");
    assert!(status == 400 && reply.to_string().contains("`from`"), "{reply}");
}

#[test]
fn downsampling_keeps_a_spike_and_a_download_has_every_row() {
    let server = server(1, &[], "");
    let row = |n| format!("r0,{},{}\n", 1_767_225_600 + n, if n == 12_345 { -80 } else { -20 + n % 3 });
    server.post(
        "/api/v1/events",
        "text/csv",
        &format!("service,time,heat\n{}", String::from_iter((0..25_000).map(row))),
    );
    let few = readings(&server, "points=100");
    assert!((50..=300).contains(&few.len()) && few.iter().any(|one| one["values"]["heat"] == -80), "{few:?}");
    let csv = text(&server, "/api/v1/services/r0/readings?format=csv");
    assert_eq!((csv.lines().count(), csv.lines().nth(1)), (25_001, Some("r0,2026-01-01T00:00:00Z,-20,Cel")));
}

#[test]
fn no_cell_becomes_a_formula() {
    let server = server(1, &[], "");
    server.put("/api/v1/services/door", json!({"observes": ["note"]}));
    server.post(
        "/api/v1/requests",
        TEXT,
        r#"detect noted: note@door != "" as note clear after 3660d summary "{{ note }}""#,
    );
    for (second, note) in ["=1+1", "+a", "-a", "a;=1+1", "＝1", "@a"].into_iter().enumerate() {
        server.post(
            "/api/v1/events",
            JSON,
            &json!({"service": "door", "time": 1_767_225_600 + second, "note": note}).to_string(),
        );
    }
    server.matches("noted", 6);
    for path in ["services/door/readings", "requests/noted/matches", "requests/noted/alarms", "alarms"] {
        let csv = text(&server, &format!("/api/v1/{path}?format=csv"));
        let cells: Vec<_> = csv.split([',', ';', '\n']).map(|cell| cell.trim().trim_matches('"')).collect();
        assert!(cells.iter().all(|cell| !cell.starts_with(['=', '+', '-', '@', '＝'])), "{csv}");
        assert!(cells.contains(&"'=1+1") || cells.contains(&"'@a"), "{csv}");
    }
}

#[test]
fn an_export_with_escaped_cells_loads_again_as_it_was() {
    let [from, to] = [(); 2].map(|()| Server::start(&[]));
    let notes = ["=1+1", "-a", "'-a", "'a"];
    [&from, &to]
        .into_iter()
        .for_each(|server| server.put("/api/v1/services/-odd", json!({"observes": ["note"]})));
    let row = |(second, note)| json!({"service": "-odd", "time": 1_767_225_600 + second, "note": note});
    from.post("/api/v1/events", JSON, &Value::from_iter(notes.into_iter().enumerate().map(row)).to_string());
    to.post("/api/v1/events", "text/csv", &text(&from, "/api/v1/services/-odd/readings?format=csv"));
    let loaded = column(to.get("/api/v1/services/-odd/readings")["readings"].as_array().unwrap(), "values");
    assert_eq!(loaded, Value::from_iter(notes.map(|note| json!({"note": note}))));

    let out = folder(&[]);
    let refused = run(out.path(), &format!("export readings -o week.xlsx --server {}", from.url));
    assert!(String::from_utf8_lossy(&refused.stderr).contains(".xlsx file cannot be written"), "{refused:?}");
    assert!(!out.path().join("week.xlsx").exists());
}

#[test]
fn an_export_to_parquet_has_typed_columns() {
    let (server, out) = (server(2, &[], ""), folder(&[]));
    (0..3).for_each(|second| heat(&server, 0..2, second, 7 + second as i32));
    let export = |what: &str| {
        let done = run(out.path(), &format!("export {what} -o out.parquet --server {}", server.url));
        assert!(done.status.success(), "{done:?}");
        let read = python("parquet_reader.py").arg(out.path().join("out.parquet")).output().unwrap();
        serde_json::from_slice::<Value>(&read.stdout).unwrap_or_else(|_| panic!("{read:?}"))
    };
    let file = export("readings r1 --from 2026-01-01T00:00:01Z");
    assert_eq!([&file["types"]["service"], &file["types"]["time"]], ["string", "timestamp[ms, tz=UTC]"]);
    let rows = file["rows"].as_array().unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["heat"].as_f64().unwrap())), [8.0, 9.0]);
    assert_eq!(rows[0]["time"], "2026-01-01 00:00:01+00:00");
    alarms(&server, "", 2);
    for (what, count) in
        [("readings", 6), ("matches", 6), ("alarms", 2), ("report", 3), ("notices --to 2026-01-01", 0)]
    {
        assert_eq!(export(what)["rows"].as_array().unwrap().len(), count, "{what}");
    }
}

#[test]
fn the_report_tells_a_sensor_that_has_stopped_from_one_that_works() {
    let server = server(1, &[], "");
    server.put("/api/v1/services/boiler", json!({"observes": ["flame"], "period": "200ms"}));
    server.post("/api/v1/requests", TEXT, "detect out: flame@boiler == false");
    server.post(
        "/api/v1/events",
        JSON,
        r#"[{"service": "boiler", "flame": true}, {"service": "r0", "heat": -9}]"#,
    );
    let of = |report: &Value, list: &str, key: &str, name: &str| {
        report[list].as_array().unwrap().iter().find(|one| one[key] == name).unwrap().clone()
    };
    let report = eventually("an outage", || {
        let report = server.get("/api/v1/report?from=1h");
        let is_mostly_down = of(&report, "services", "id", "boiler")["uptime"].as_f64()? < 0.4;
        (is_mostly_down && of(&report, "requests", "name", "out")["blind"].as_f64()? > 0.5).then_some(report)
    });
    let boiler = of(&report, "services", "id", "boiler");
    assert!(boiler["completeness"].as_f64().unwrap() < 0.2, "{boiler}");
    assert_eq!([&boiler["readings"], &boiler["outages"]], [1, 1]);
    assert_eq!(
        [&of(&report, "services", "id", "r0")["uptime"], &of(&report, "requests", "name", "thaw")["ok"]],
        [1.0, 1.0]
    );
}

#[test]
fn the_report_counts_empty_rows_as_missing_and_downtime_as_blind() {
    let mut server = server(1, &[], "");
    server.put("/api/v1/services/boiler", json!({"observes": ["flame"], "period": "1m"}));
    let row = |minute| {
        let flame = if minute % 4 == 1 { json!(null) } else { json!(true) };
        json!({"service": "boiler", "time": 1_767_225_600 + 60 * minute, "flame": flame})
    };
    server.post("/api/v1/events", JSON, &Value::from_iter((0..8).map(row)).to_string());
    let report = server.get("/api/v1/report?from=2026-01-01&to=2026-01-01T00:08:00Z&q=boiler");
    assert_eq!([&report["services"][0]["readings"], &report["services"][0]["missing"]], [6, 2], "{report}");

    let blind = |server: &Server| server.get("/api/v1/report")["requests"][0]["blind"].as_f64().unwrap();
    assert_eq!(blind(&server), 0.0);
    server.restart();
    eventually("the downtime", || (blind(&server) > 0.0).then_some(()));
}

#[test]
fn a_run_writes_csv_and_a_summary_and_fails_if_no_row_is_of_use() {
    let services = r#"{"id": "r0", "feature": "r0", "observes": {"heat": {"unit": "Cel"}}}"#;
    let good = "service,time,heat\nr0,2026-01-01T00:00:00Z,9\nr0,2026-01-01T00:00:01Z,-9";
    let home = folder(&[
        ("s.json", services),
        ("r.loom", THAW),
        ("good.csv", good),
        ("bad.csv", &good.replace("r0", "r9")),
    ]);
    let replay = |file| {
        run(home.path(), &format!("run --services s.json --request r.loom --events {file} --format csv"))
    };
    let (done, failed) = (replay("good.csv"), replay("bad.csv"));
    let (csv, summary) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    assert!(
        done.status.success() && csv.lines().count() == 2 && csv.contains(",thaw,r0,2026-01-01T00:00:00Z,"),
        "{csv}"
    );
    assert!(summary.contains("thaw: matches 1, alarms 1;"), "{summary}");
    assert_eq!(failed.status.code(), Some(2));
}

#[test]
fn promtool_accepts_the_metrics_and_prometheus_answers_every_query_of_the_grafana_dashboard() {
    let server = server(2, &[], "");
    assert!(server.metrics().contains("\neventloom_matches_total 0\n"));
    heat(&server, 0..2, 0, 9);
    alarms(&server, "", 2);
    assert!(!server.metrics().contains("eventloom_service_up"));
    let metrics = text(&server, "/metrics?services=r1");
    assert!(metrics.contains("eventloom_alarms{severity=\"critical\",state=\"raised\"} 2\n"), "{metrics}");
    assert!(
        metrics.contains("{service=\"r1\",field=\"heat\"} 9\n") && !metrics.contains("\"r0\""),
        "{metrics}"
    );
    let mut check = Command::new(installed("promtool"));
    let mut check = check.args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    check.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    assert!(check.wait().unwrap().success());

    let job = json!({"job_name": "plant", "scrape_interval": "500ms", "params": {"services": ["*"]},
        "static_configs": [{"targets": [server.url.strip_prefix("http://")]}]});
    let home = folder(&[("p.yml", &json!({"scrape_configs": [job]}).to_string())]);
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new(installed("prometheus"));
    command.args(["--config.file=p.yml", "--storage.tsdb.path=data", "--web.listen-address", &address]);
    let _prometheus = Process(command.current_dir(&home).stderr(Stdio::null()).spawn().unwrap());
    let dashboard: Value = serde_json::from_str(include_str!("../../packaging/grafana.json")).unwrap();
    for target in
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query =
            target["expr"].as_str().unwrap().replace("$job", "plant").replace("$__rate_interval", "1m");
        eventually(&query, || {
            let mut ask = Command::new(installed("promtool"));
            let answer = ask
                .args(["query", "instant", &format!("http://{address}"), &query])
                .env("no_proxy", "*")
                .output();
            String::from_utf8_lossy(&answer.unwrap().stdout).contains("=>").then_some(())
        });
    }
}
