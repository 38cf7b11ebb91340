//! Polled addresses whose replies come in pages, packed, or under a rate limit.

use std::time::Duration;

use serde_json::{Value, json};

use crate::outputs::{reading, server};
use crate::program::{Server, eventually};
use crate::receiver::Receiver;
use crate::senders::gzip;
use crate::sources::until;

/// With one reading, and this link to the next page.
fn page(second: u32, next: Option<&str>) -> String {
    let link = next.map(|next| format!(r#", "@iot.nextLink": "{next}""#)).unwrap_or_default();
    format!(r#"{{"value": [{}]{link}}}"#, reading("lab", second, 20))
}

fn poll(site: &Receiver, others: &[&Receiver], pages: Option<u32>) -> Server {
    let server = server("", &[&[site], others].concat());
    server.put("/api/v1/mappings/m", json!({"records": "value"}));
    let url = format!("http://{}/all", site.host);
    server.put("/api/v1/sources/in", json!({"url": url, "every": "100ms", "mapping": "m", "pages": pages}));
    server
}

#[test]
fn pages_are_followed_by_header_and_by_body_even_when_packed() {
    let site = Receiver::answering(404);
    site.reply("/all", 200, &["link: </all>; rel=first", r#"link: <?page=2>; rel="next""#], page(1, None));
    let absolute = format!("http://{}/third", site.host);
    site.reply("/all?page=2", 200, &["content-encoding: gzip"], gzip(&page(2, Some(&absolute))));
    site.reply("/third", 200, &[], page(3, None));
    let server = poll(&site, &[], None);
    let live = until(&server, "in", "status", "up");
    assert_eq!([&live["accepted"], &live["detail"]], [&json!(3), &Value::Null]);
    assert!(server.notices("source_loss").is_empty());

    site.reply("/third", 200, &["content-encoding: gzip"], gzip(&" ".repeat(17 << 20)));
    assert_eq!(
        until(&server, "in", "status", "down")["detail"],
        "on page 3, its reply is larger than 16 MiB"
    );
}

#[test]
fn a_next_page_that_is_not_read_is_announced_once() {
    let elsewhere = Receiver::answering(200);
    for (next, pages, told) in [
        (elsewhere.url().as_str(), None, "another origin"),
        ("/all", None, "leads back"),
        ("/third", Some(2), "no more than 2"),
        ("a-token", None, "indicates more data"),
    ] {
        let site = Receiver::answering(404);
        site.reply("/all", 200, &[], page(1, Some("/second")));
        site.reply("/second", 200, &[], page(2, Some(next)));
        let server = poll(&site, &[&elsewhere], pages);
        site.answered(200, 6);
        let (live, notices) = (until(&server, "in", "status", "up"), server.notices("source_loss"));
        assert!(live["accepted"] == 2 && live["detail"].as_str().unwrap().contains(told), "{live}");
        assert!(notices.len() == 1 && notices[0]["detail"] == live["detail"], "{notices:?}");
    }
    assert!(elsewhere.calls().is_empty());
}

#[test]
fn polling_waits_as_told_and_goes_on_with_the_same_page() {
    let site = Receiver::answering(404);
    site.reply("/all", 200, &[], page(1, Some("/second")));
    site.reply("/second", 429, &["retry-after: 1"], "");
    let server = poll(&site, &[], None);
    until(&server, "in", "status", "down");
    site.reply("/second", 200, &[], page(2, None));
    until(&server, "in", "accepted", 2);
    let calls = eventually("the calls", || Some(site.calls()).filter(|calls| calls.len() >= 3));
    assert_eq!([&calls[1].path, &calls[2].path], ["/second"; 2]);
    assert!(calls[2].time - calls[1].time >= Duration::from_secs(1));

    site.reply("/all", 503, &["retry-after: 1"], "");
    let refused = site.answered(503, 2);
    assert!(refused[1].time - refused[0].time >= Duration::from_secs(1));
}
