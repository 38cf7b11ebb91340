//! The limits on how much a node runs at once.

use eventloom_language::parse_requests;
use eventloom_model::Request;
use eventloom_runtime::{NoticeKind, Pace, Settings};

use crate::rig::{Rig, sensor};

fn request(text: &str) -> Request {
    parse_requests(text).expect(text).remove(0)
}

fn refusal(rig: &Rig, text: &str) -> Option<String> {
    rig.node.check_quota(&request(text)).err().map(|error| error.cause)
}

/// One of the property `v` at each of these features.
fn sensors(features: std::ops::Range<usize>) -> Vec<String> {
    features
        .map(|number| format!(r#"{{"id": "s{number}", "feature": "f{number}", "observes": "v"}}"#))
        .collect()
}

/// Each submission that looked at all the others would make this take hours.
#[test]
fn requests_are_limited_in_number_and_clear_when_counts_as_one_more() {
    let mut rig = Rig::new(Settings::new(Pace::Live));
    let idle = request("detect r for each $f: v@$f > 1 clear when v@$f < 1");
    for number in 0..50_000 {
        let request = Request { name: format!("r{number}").into(), ..idle.clone() };
        assert!(rig.node.check_quota(&request).is_ok() && rig.node.submit(rig.now, request).is_ok());
    }
    assert_eq!(refusal(&rig, "detect more: v@a > 1").unwrap(), "100000 requests are running already");
    assert_eq!(refusal(&rig, "detect r0: v@a > 1"), None);
    rig.delete("r0");
    assert_eq!(refusal(&rig, "detect more: v@a > 1"), None);
}

#[test]
fn all_requests_together_read_at_most_two_million_signals() {
    let wide = |name: &str, count| {
        format!("detect {name} for each $f: repeat({count}, v@$f > 1) within 1m adapt never\n")
    };
    let mut rig = Rig::live(&sensors(0..500), &["a", "b", "c"].map(|name| wide(name, 1_000)).concat());
    assert_eq!(refusal(&rig, &wide("d", 1_000)), None);
    rig.submit("detect small: v@f0 > 1");
    assert_eq!(
        refusal(&rig, &wide("d", 1_000)).unwrap(),
        "with \"d\", the requests would read more than 2000000 signals"
    );
    assert_eq!([wide("d", 999), wide("a", 1_000)].map(|text| refusal(&rig, &text)), [None, None]);
}

#[test]
fn features_that_come_past_the_limit_of_a_request_get_a_notice_and_no_instance() {
    let text = "detect r for each $f: v@$f > 1 clear when repeat(999, v@f0 < 1) within 1m";
    let mut rig = Rig::live(&sensors(0..999), text);
    rig.register(&sensors(999..1_002).join("\n"));
    assert_eq!(
        (rig.node.status().instances("r").count(), rig.noticed(NoticeKind::NoInstance)),
        (1_000, vec![("r", 0)])
    );
    assert!(
        rig.notices[0].detail.starts_with("nothing is detected at 2 of the request's features"),
        "{:?}",
        rig.notices
    );
    assert!(refusal(&rig, text).unwrap().contains("would read 1002000 signals"));
}

#[test]
fn the_log_keeps_what_a_new_clear_when_pattern_needs() {
    let text = "detect r: v@a > 1 clear when avg(v@b over 1d) < 1";
    let mut rig = Rig::live(&[sensor("a1", 1.0), sensor("b1", 1.0)], text);
    (0..100).for_each(|step| _ = rig.send(step * 600, "b1", 5.0));
    assert_eq!(rig.node.status().logged(), 100);
}
