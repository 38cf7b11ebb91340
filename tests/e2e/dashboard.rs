//! The dashboard's files, and the index that it starts from.

use serde_json::{Value, json};

use crate::program::run;
use crate::town::{self, ask};
use crate::views::status;

#[test]
fn a_browser_gets_the_dashboard_without_a_token_compressed_and_guarded() {
    let server = town::guarded(&[], "");
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let get = |path: &str| client.get(format!("{}/{path}", server.url)).header("accept", "text/html");
    let page = get("").send().unwrap();
    let headers = page.headers().clone();
    assert_eq!(
        [&headers["content-type"], &headers["cache-control"]],
        ["text/html; charset=utf-8", "no-cache"]
    );
    assert!(
        headers["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'; script-src 'self';")
    );
    assert_eq!(page.text().unwrap(), include_str!("../../web/dist/index.html"));
    assert_eq!(get("").header("if-none-match", &headers["etag"]).send().unwrap().status(), 304);
    let packed = get("").header("accept-encoding", "br, gzip").send().unwrap();
    assert_eq!(packed.headers()["content-encoding"], "gzip");
    assert!(packed.bytes().unwrap().starts_with(&[0x1f, 0x8b]));
    assert!(
        !get("")
            .header("accept-encoding", "gzip;q=0")
            .send()
            .unwrap()
            .headers()
            .contains_key("content-encoding")
    );
    for file in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web/dist/assets")).into_iter().flatten()
    {
        let (file, kind) =
            (file.unwrap(), |reply: &reqwest::blocking::Response| reply.headers()["content-type"].clone());
        let name = file.file_name().into_string().unwrap();
        let reply = get(&format!("assets/{name}")).send().unwrap();
        assert_ne!(kind(&reply), "application/octet-stream", "{name}");
        assert_eq!(reply.headers()["cache-control"] == "no-cache", name.ends_with(".txt"), "{name}");
        assert_eq!(reply.bytes().unwrap(), std::fs::read(file.path()).unwrap(), "{name}");
    }
    assert_eq!(get("assets/missing.js").send().unwrap().status(), 404);
}

#[test]
fn the_index_says_who_is_calling() {
    let server = town::guarded(&[("north", "viewer", &["services/north-*"])], "");
    let caller =
        |token| serde_json::from_str::<Value>(&ask(&server, token, "GET /", "").1).unwrap()["caller"].take();
    assert_eq!(
        caller("north"),
        json!({"name": "north", "role": "viewer", "limited": true, "streams": ["services/north-*"]})
    );
    assert_eq!(caller("stranger"), Value::Null);
    assert_eq!((&server.get("/")["demo"], status(&server, "/api/v1/demo")), (&json!(false), 404));
    let printed: Value = serde_json::from_slice(&run(server.folder.path(), "openapi").stdout).unwrap();
    let mut paths = printed["paths"].as_object().unwrap().clone();
    assert!(paths.remove("/api/v1/demo").is_some());
    assert_eq!(Value::from(paths), server.get("/openapi.json")["paths"]);
}
