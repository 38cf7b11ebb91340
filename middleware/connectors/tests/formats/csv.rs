use eventloom_connectors::Format;

use crate::{outline, read, readings, reason, utf16};

const CLEAN: &str = "service,time,v\nkælder,2026-01-13T07:05:00,24.5\na,2026-01-13T07:06:00,-3\n";

#[test]
fn every_way_of_saving_gives_the_same_readings() {
    let marked = format!("\u{FEFF}{CLEAN}");
    let variants: Vec<Vec<u8>> = vec![
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        CLEAN.chars().map(|c| c as u8).collect(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', ",,\n").into(),
        CLEAN.replace(',', " \t ").into(),
        CLEAN.replace(',', "|").trim_end().into(),
        CLEAN.replace("24.5", " \"24,5\" ").into(),
        format!("Cellar, \"north\nservice,all\n\n,,\n{CLEAN},,\n\n{marked}")
            .rsplit_once("kælder")
            .unwrap()
            .0
            .into(),
        "sep=;\nService;TIME;V\n\"kælder\";13.01.2026 07:05;24,5\n=\"a\";13.01.2026 07:06;−3\n".into(),
        "v,date,time,service\n24.5,2026-01-13,07:05,kælder\n-3,13.1.2026,7:06,a\n".into(),
    ];
    assert_eq!(outline(CLEAN), "2 24.5 | 3 -3");
    for variant in &variants {
        assert_eq!(readings(variant), readings(CLEAN), "{}", String::from_utf8_lossy(variant));
    }
}

#[test]
fn input_longer_than_the_window_loses_nothing() {
    let rows: String = (0..100_000).map(|n| format!("kælder,{n},\"æ\"\"{n}\"\r\n")).collect();
    let text = format!("service,time,v\r\n{rows}");
    let expected: Vec<_> = (0..100_000).map(|n| format!("{} \"æ\\\"{n}\"", n + 2)).collect();
    for bytes in [
        text.clone().into(),
        utf16(&format!("\u{FEFF}{text}"), u16::to_le_bytes),
        text.chars().map(|c| c as u8).collect(),
    ] {
        assert!(outline(bytes) == expected.join(" | "));
    }
}

#[test]
fn a_bad_row_costs_only_itself() {
    let text =
        "service,time,v\na,1,\"open\na,2,2\na,3,24,5\n,4,4\nb,5,5\na,,6\na,7,\"x\ny\"\na,8\na,9,5\" pipe\n";
    assert_eq!(
        outline(text),
        "2 broken CSV | 3 2 | 4 too many fields | 5 no service | 6 unknown service | 7 no time | \
         8 \"x\\ny\" | 10 unknown | 11 \"5\\\" pipe\""
    );
    let long = format!("service,time,v\na,1,{}\na,2,2\n", "æ".repeat(2 << 20));
    assert_eq!(outline(long), "2 row too long | 3 2");
    let swallowing = format!("service,time,v\na,1,\"x\n{}a,2,y\"\n", "a,1,1\n".repeat(200));
    assert_eq!(read(swallowing, None).unwrap().len(), 202);
}

#[test]
fn a_mark_is_read_only_as_the_file_settles_it() {
    let column = |separator: &str, cells: &[&str]| {
        let rows: String = cells.iter().map(|cell| format!("a|1|\"{cell}\"\n")).collect();
        outline(format!("service|time|v\n{rows}").replace('|', separator))
    };
    assert_eq!(column(",", &["1,234", "5"]), "2 ambiguous number | 3 5");
    assert_eq!(column(",", &["1,234", "5.5"]), "2 1234 | 3 5.5");
    assert_eq!(column(",", &["1,234", "1,000,000"]), "2 1234 | 3 1000000");
    assert_eq!(column("\t", &["1,234", "0,125"]), "2 1.234 | 3 0.125");
    assert_eq!(column("\t", &["1,234", "1,5", "1.5"]), "2 ambiguous number | 3 1.5 | 4 1.5");
    assert_eq!(column(";", &["1,234", "1.234"]), "2 1.234 | 3 ambiguous number");
    assert_eq!(column(";", &["1.234", "5,5"]), "2 1234 | 3 5.5");
    assert_eq!(column(";", &["1.234,5", "1 234,5", "1,5E3"]), "2 1234.5 | 3 1234.5 | 4 1500");
    assert_eq!(column(",", &["1.234", "1,234.5", "1'234.5"]), "2 1.234 | 3 1234.5 | 4 1234.5");
    assert_eq!(
        column(",", &["1,2,3", "192.168.100.200", "1 2"]),
        r#"2 "1,2,3" | 3 "192.168.100.200" | 4 "1 2""#
    );
    assert_eq!(outline("service;time;v;w\na;1;1.234;5,5\n"), "2 ambiguous number");
    assert!(
        reason("service,time,v\na,1,\"1,234\"")
            .starts_with("field `v`: `1,234` has a point or comma that may")
    );
}

#[test]
fn a_stated_mark_yields_only_to_the_column_itself() {
    assert_eq!(outline("service;time;v\nus;1;1,234\neu;1;1,234\neu;1;1.234"), "2 1234 | 3 1.234 | 4 1234");
    assert_eq!(outline("service,time,v\neu,1,1.234"), "2 1234");
    assert_eq!(outline("service,time,v\neu,1,1.234\neu,2,5.5"), "2 1.234 | 3 5.5");
    let json = r#"{"service": "eu", "time": 1, "v": 1.234} {"service": "eu", "time": 1, "v": "1,5"}"#;
    assert_eq!(outline(json), "1 1.234 | 1 1.5");
}

#[test]
fn curly_quotes_enclose_only_a_whole_cell() {
    let text = "service,time,v\n“a”,1,„x, y“\na,2,“x” or y\na,3,“open\na,4,\"“x”\"";
    assert_eq!(outline(text), r#"2 "x, y" | 3 "“x” or y" | 4 "“open" | 5 "“x”""#);
}

#[test]
fn an_unusable_file_is_refused_and_an_empty_one_is_not() {
    let refusal = |input: &[u8]| read(input, None).unwrap_err().to_string();
    assert!(
        refusal(b"Title\nsensor,time,v\na,1,1")
            .starts_with("line 2: no header found: there is no field `service`")
    );
    assert!(refusal(b"a,1,1\na,2,2").contains("--service-id"));
    assert!(refusal(b"service;when;v\na;1;1").contains("no time column among [`service`, `when`, `v`]"));
    assert!(refusal(b"PK\x03\x04\x14\0").contains("save the sheet as CSV"));
    assert!(refusal(&(0..=255).collect::<Vec<u8>>()).contains("binary"));
    for empty in ["", "\u{FEFF}", " \n,,\n", "service,time,v\n", "[ ]"] {
        assert_eq!(outline(empty), "");
    }
}

#[test]
fn formats_are_known_by_their_labels() {
    assert_eq!(
        ["TSV", "jsonl", "ttl"].map(Format::from_extension),
        [Some(Format::Csv), Some(Format::Json), None]
    );
    let types = ["Text/CSV; charset=utf-8", "application/x-ndjson", "application/ld+json"];
    assert_eq!(types.map(Format::from_media_type), [Some(Format::Csv), Some(Format::Json), None]);
}

#[test]
fn joined_files_may_order_their_columns_differently() {
    let text = "service,time,v,w\na,1,1,0\nservice,time,v,w\na,1,2,0\ntime,service,w,x,v\n1,a,0,0,3\n";
    assert_eq!(outline(text), "2 1 | 4 2 | 6 3");
}

#[test]
fn a_decimal_comma_is_not_taken_for_a_separator() {
    let file = |rows: &str| format!("service,time,v,note\n{}", rows.replace('T', "2026-01-01T00:00:00Z"));
    for (rows, expected) in [
        ("a,T,12,5,", "2 too many fields"),
        ("a,T,12,5,\na,T,-3,25,", "2 too many fields | 3 too many fields"),
        ("a,T,12,\na,T,12,5,", "2 12 | 3 too many fields"),
        ("a,T,12,,\na,T,12,5,,", "2 12 | 3 too many fields"),
        ("a,T,12,\na,T,low, falling,", "2 12 | 3 too many fields"),
    ] {
        assert_eq!(outline(file(rows)), expected, "{rows}");
    }
    let hint = "the row has 5 fields and the header 4; \
        put quotes around a field that holds `,`, such as a number with a decimal comma";
    assert_eq!(reason(file("a,T,12,5,dry")), hint);
    let otherwise = ", or else end the header and the rows with the same number of commas";
    assert_eq!(reason(file("a,T,12,5,")), format!("{hint}{otherwise}"));
}

#[test]
fn trailing_separators_are_no_fields() {
    for (text, expected) in [
        ("service,time,v,\na,1,12,", "2 12"),
        ("service,time,v\na,1767225600,12,", "2 12"),
        ("service,time,v\na,1,12,\n\na,2\nservice,time,v\na,3,1.5,", "2 12 | 4 unknown | 6 1.5"),
        ("service,time,v\na,1,1\nservice,time,v,,\na,2,2,,", "2 1 | 4 2"),
        ("service,time,v\na,1767225600,12\na,1767225601,13,\na,1767225602,1.5,,", "2 12 | 3 13 | 4 1.5"),
        ("service;time;v\na;1;1\na;2;2;;", "2 1 | 3 2"),
    ] {
        assert_eq!(outline(text), expected, "{text}");
    }
}
