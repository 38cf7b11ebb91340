use crate::{outline, readings, reason};

fn row(service: &str, time: &str) -> String {
    format!("service;time;v\n{service};{time};1")
}

fn time(service: &str, text: &str) -> String {
    readings(row(service, text))[0].1.time.to_string()
}

#[test]
fn many_spellings_are_one_instant() {
    let spellings = "1769817600|1769817600000|1769817600.0|1.7698176e9|2026-01-31T01:00:00+0100|2026-01-31|\
        2026-01-31t00:00z|2026-01-30 19:00:00 -05:00|2026-01-31 05:30+05:30|2026-01-31 01:00:00+01|20260131T000000Z|\
        2026-01-31 00:00:00 +0000 UTC|2026-01-31T01:00:00+01:00[Europe/Paris]|2026-01-30 24:00|31.01.2026 00:00|\
        31.1.2026, 0.00.00|2026/1/31 00:00:00|31/01/2026 00:00|1/31/2026 12:00 AM|31-Jan-2026 00:00|\
        Sat, 31 Jan 2026 00:00:00 GMT|January 30th, 2026 at 11:00 pm UTC-1|31 JANUARY 2026|\
        202601310000|20260131000000|2026–01–31\u{A0}00:00|31\u{A0}Jan\u{A0}2026";
    for spelling in spellings.split('|') {
        assert_eq!(time("a", spelling), "2026-01-31T00:00:00Z", "{spelling}");
    }
    for spelling in ["1769817600.123", "1769817600,1239", "1769817600123", "2026-01-31 00:00:00,123999999"] {
        assert_eq!(time("a", spelling), "2026-01-31T00:00:00.123Z", "{spelling}");
    }
    assert_eq!(time("a", "03.04.2026 12:30 pm"), "2026-04-03T12:30:00Z");
    assert_eq!(time("a", "June 3 2026"), "2026-06-03T00:00:00Z");
}

#[test]
fn the_zone_of_the_service_applies_only_without_an_offset() {
    assert_eq!(time("kælder", "2026-01-13 12:00:00"), "2026-01-13T11:00:00Z");
    assert_eq!(time("kælder", "13.07.2026 12:00"), "2026-07-13T10:00:00Z");
    assert_eq!(time("kælder", "2026-10-25T02:30:00+01:00"), "2026-10-25T01:30:00Z");
    assert_eq!(time("kælder", "60"), "1970-01-01T00:01:00Z");
}

#[test]
fn a_stated_order_counts_for_every_date_in_numbers() {
    assert_eq!(time("us", "03.04.26"), "2026-03-04T00:00:00Z");
    assert_eq!(time("us", "2026-04-03"), "2026-04-03T00:00:00Z");
    assert_eq!(time("eu", "3-4-99"), "1999-04-03T00:00:00Z");
    assert!(reason(row("us", "13/04/2026")).contains("in the service's `date_order`"));
}

#[test]
fn a_time_of_day_beside_a_date_is_not_unix_seconds() {
    for clock in ["7.05", "0705", "07.05.00"] {
        let found = readings(format!("service;date;time;v\neu;31.01.2026;{clock};1"))[0].1.time;
        assert_eq!(found.to_string(), "2026-01-31T07:05:00Z", "{clock}");
    }
}

#[test]
fn a_doubtful_time_is_never_guessed() {
    for (text, cause) in [
        ("soon", "is not a time"),
        ("NaN", "is not a time"),
        ("07:05", "is not a time"),
        ("03/04/2026 10:00", "day or the month first"),
        ("13.01.26 10:00", "four-digit year"),
        ("2026-10-25 02:30:00", "occurs twice"),
        ("2026-03-29 02:30:00", "never occurs"),
        ("2026-02-30T00:00:00Z", "not a valid date"),
        ("2026-01-13 25:00", "not a valid date"),
        ("2026-01-13 10:00 CST", "known offset"),
        ("2026-01-13 10:00+01:00 PM", "known offset"),
        ("0000-01-01T00:00:00Z", "outside the years"),
        ("1769817600000000", "outside the years"),
        ("20260131", "a date or Unix seconds"),
        ("46053,29514", "count of days"),
        ("46053.2951388889", "count of days"),
        ("1,76982E+12", "rounded by a spreadsheet"),
    ] {
        let reason = reason(row("kælder", text));
        assert!(reason.starts_with(&format!("field `time`: `{text}`")) && reason.contains(cause), "{reason}");
    }
    assert_eq!(outline("service,time,v\na,soon,1\na,1,2"), "2 bad time | 3 2");
}
