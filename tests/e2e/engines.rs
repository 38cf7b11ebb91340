//! `engine sparql` on a server.

use serde_json::{Value, json};

use crate::restarts::{post, row, server_with};

const PATTERN: &str = "seq(x@a > 0 for 2s as held, no x@b > 5, x@b > 0 as then) within 10m";

#[test]
fn a_translated_request_survives_a_kill_and_gives_what_a_native_one_gives() {
    let [native, sparql] = ["native", "sparql"].map(|engine| {
        let mut server = server_with(&[], &format!("detect r: {PATTERN} wait 1m engine {engine}"));
        post(&server, &[row("a", 0, 1), row("b", 5, 2), row("a", 6, 0), row("b", 6, 0)].join("\n"));
        assert_eq!(server.matches("r", 1).len(), 1);
        server.restart();
        assert_eq!(
            server.get("/api/v1/requests/r").to_string().contains("engine sparql"),
            engine == "sparql"
        );
        post(&server, &[row("b", 10, 3), row("a", 11, 0), row("b", 11, 0)].join("\n"));
        let fields =
            |one: &Value| ["id", "start", "end", "values", "evidence", "state"].map(|name| one[name].clone());
        server.matches("r", 2).iter().map(fields).collect::<Vec<_>>()
    });
    assert_eq!(sparql, native);
    assert_eq!((sparql.len(), &sparql[1][3]), (2, &json!({"held": 1, "then": 3})));
}
