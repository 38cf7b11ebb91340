//! Files as loggers and spreadsheets write them.

use std::io::Write;

use crate::site::Site;

const TEMP: &str = r#""observes": {"temp": {"unit": "Cel"}}"#;

/// The same as a file and as a body, and with a mapping that takes the slower way through samples.
#[track_caller]
fn assert_read(keys: &str, csv: &str, expected: &str) {
    assert_eq!(Site::logger(keys).file(csv), expected, "as a file: {csv}");
    assert_eq!(Site::logger(keys).post(csv), expected, "as a body: {csv}");
    let mapped = Site::logger(keys).mapped(r#"{"topic": "{device}", "service": "{device}"}"#);
    assert_eq!(mapped.publish("a", csv), expected, "with a mapping: {csv}");
}

fn timed(time: &str) -> String {
    format!(r#"{TEMP}, "time": {time}"#)
}

#[test]
fn a_count_of_days_is_read_only_if_the_service_or_the_column_settles_it() {
    let column =
        |times: &[&str]| times.iter().fold("time;temp\n".to_owned(), |csv, time| format!("{csv}{time};1\n"));
    for (times, expected) in [
        (&["46053.5"][..], "bad time"),
        (&["46053", "46054", "0"], "bad time | bad time | a 1970-01-01T00:00 temp=1"),
        (&["46053,5", "46053,5104166667"], "a 12:00 temp=1 | a 12:15 temp=1"),
        (&["46053.29514", "46053.5"], "a 07:05 temp=1 | a 12:00 temp=1"),
        (&["46053.5", "2026-01-31 13:00"], "a 12:00 temp=1 | a 13:00 temp=1"),
        (&["46053.5", "2019-01-31 13:00"], "bad time | a 2019-01-31T13:00 temp=1"),
        (
            &["60", "120", "46080"],
            "a 1970-01-01T00:01 temp=1 | a 1970-01-01T00:02 temp=1 | a 1970-01-01T12:48 temp=1",
        ),
    ] {
        assert_read(TEMP, &column(times), expected);
    }
    let stated = |format| format!(r#"{TEMP}, "zone": "+01:00", "time_format": "{format}""#);
    assert_read(&stated("spreadsheet"), &column(&["46053.5"]), "a 11:00 temp=1");
    assert_read(&stated("s"), &column(&["46080"]), "a 1970-01-01T12:48 temp=1");
    assert!(Site::logger(TEMP).reason(&column(&["46053.5"])).contains("`time_format`"));
    let json = r#"{"time": 46053.5, "temp": 1} {"time": "2026-01-31T13:00:00Z", "temp": 2}"#;
    assert_eq!(Site::logger(TEMP).file(json), "a 12:00 temp=1 | a 13:00 temp=2");
}

#[test]
fn the_zone_in_a_heading_counts() {
    for (heading, expected) in [
        ("Date Time, GMT-07:00", "a 14:05 temp=1"),
        ("Time (UTC+1)", "a 06:05 temp=1"),
        ("Timestamp [UTC +05:30]", "a 01:35 temp=1"),
        ("Date/Time (Europe/Berlin)", "a 06:05 temp=1"),
        ("timestamp_utc", "a 07:05 temp=1"),
        ("Time (+02:00)", "a 05:05 temp=1"),
    ] {
        let csv = format!("\"{heading}\",temp\n2026-01-31 07:05,1\n");
        assert_read(TEMP, &csv, expected);
        assert_read(
            &format!(r#"{}, "zone": "Asia/Tokyo""#, timed(&format!("\"{heading}\""))),
            &csv,
            expected,
        );
    }
    assert_read(
        &timed("\"Seen\""),
        "Seen, GMT-07:00;temp\n2026-01-31 07:05;1\n2026-01-31 07:05Z;2",
        "a 14:05 temp=1 | a 07:05 temp=2",
    );
    for vague in ["Date-Time (PST)", "Time (UTC+5.5)"] {
        let csv = format!("{vague},temp\n2026-01-31 07:05,1\n");
        assert_read(TEMP, &csv, "bad time");
        assert_read(&format!(r#"{TEMP}, "zone": "America/Vancouver""#), &csv, "a 15:05 temp=1");
    }
    assert_read(
        TEMP,
        "time,tz,temp\n2026-01-31 07:05,+01:00,1\n2026-01-31 07:05,CST,1",
        "a 06:05 temp=1 | bad time",
    );
    assert_read(TEMP, "Date (dd/mm/yyyy),temp\n03/04/2026,1\n", "a 2026-04-03T00:00 temp=1");
}

#[test]
fn a_date_and_a_time_of_day_in_two_columns_are_one_time() {
    let rows = "31.01.2026;07:05;1\n31.01.2026;07:06;2\n";
    let both = "a 07:05 temp=1 | a 07:06 temp=2";
    for time in [r#""Dato""#, r#""Klokken""#, r#"["Dato", "Klokken"]"#, r#""{Dato} {Klokken}""#] {
        assert_read(&timed(time), &format!("Dato;Klokken;temp\n{rows}"), both);
    }
    assert_read(&timed(r#"["D", "K"]"#), &format!("D;K;temp\n{rows}"), both);
    assert_read(
        &timed(r#""Day""#),
        &format!("Day;Time;temp\n{}", rows.replace("2026;", "2026 00:00;")),
        both,
    );
    assert_read(
        &timed(r#""Day""#),
        "Day;Hour;temp\n2026-01-31;705;1\n2026-01-31;;2",
        "a 07:05 temp=1 | bad time",
    );
    assert_read(
        &timed(r#""{Y}-{M}-{D} {H}:00""#),
        "Y,M,D,H,temp\n2026,1,31,7,1\n2026,1,31,,1",
        "a 07:00 temp=1 | no time",
    );
    assert_read(
        &timed(r#""Time (UTC)""#),
        "Date (UTC),Time (UTC),Date (LST),Time (LST),temp\n1/31/2026,2:00,1/30/2026,21:00,1",
        "a 02:00 temp=1",
    );

    assert_read(TEMP, "Date,Time,temp\n46053,07:05,1", "a 07:05 temp=1");
    for (header, row) in [
        ("Date,Time", "46053,0.75"),
        ("Date,Time", "2026-01-31,0.750000001"),
        ("Date,Time", "1/31/2026,12/30/1899 18:00"),
        ("Date,HrMn", "2026-01-31,1800"),
        ("Date,Time,AM/PM", "2026-01-31,06:00:00,PM"),
        ("Date,Time", "1/31/2026,6:00 p"),
        ("Date,Heure", "31/01/2026,18h00"),
        ("ts", "1769882400000"),
    ] {
        assert_read(TEMP, &format!("{header},temp\n{row},1"), "a 18:00 temp=1");
    }
    let spreadsheet = format!(r#"{TEMP}, "time_format": "spreadsheet""#);
    assert_read(&spreadsheet, "Date,Time,temp\n46053,0.5,1\n46053,0.75,2", "a 12:00 temp=1 | a 18:00 temp=2");
    assert_read(TEMP, "Date,Time,temp\n31.01.2026,0.30,1", "a 00:30 temp=1");
    let daily = "Day;Sunrise;temp\n2026-01-31;08:14;1\n";
    assert_read(&timed(r#""Day""#), daily, "bad time");
    assert!(
        Site::logger(&timed(r#""Day""#))
            .reason(daily)
            .contains(r#""{Day} {Sunrise}" if it is, and to "{Day} 00:00""#)
    );
    assert_read(&timed(r#""{Day} 00:00""#), daily, "a 00:00 temp=1");
    assert_read(&timed(r#""Day""#), "Day;temp\n2026-01-31;1\n", "a 00:00 temp=1");
    // A whole time that happens to be midnight takes nothing from a column beside it.
    assert_read(
        &timed(r#""At""#),
        "At;Time;temp\n2026-01-31 00:00;01:00;1\n2026-01-31 00:05;01:05;2",
        "a 00:00 temp=1 | a 00:05 temp=2",
    );

    for time in
        [r#""Dato""#, r#"["Dato", "Klokken"]"#, r#"{"path": "{Klokken} {Dato}", "format": "%H:%M %d.%m.%Y"}"#]
    {
        let site = Site::logger(TEMP).mapped(&format!(r#"{{"service": "a", "time": {time}}}"#));
        assert_eq!(site.file(format!("Dato;Klokken;temp\n{rows}")), both, "{time}");
        assert_eq!(site.post(r#"{"Dato": "31.01.2026", "Klokken": "07:05", "temp": 1}"#), "a 07:05 temp=1");
    }
}

#[test]
fn rows_with_a_time_of_their_own_never_get_that_of_their_arrival() {
    assert_eq!(Site::logger(TEMP).post("Målt,temp\n2026-01-31 07:05,1\n"), "no time");
    assert_eq!(Site::logger(TEMP).post("Serial,temp\n20260131,1\n"), "a 12:00 temp=1");
}

const TOA5: &str = r#""TOA5","Mast","CR1000","1","CR1000.Std","CPU:mast.CR1","2","Table1"
"TIMESTAMP","RECORD","AirT_Avg","WS"
"TS","RN","Deg F","meters/second"
"","","Avg","Smp"
"2026-01-31 07:05:00",0,68,10
"#;

#[test]
fn a_row_of_units_converts_its_columns() {
    let mast = r#""observes": {"temp": {"field": "AirT_Avg", "unit": "Cel"}, "wind": {"field": "WS", "unit": "km/h"}}"#;
    assert_read(mast, TOA5, "a 07:05 AirT_Avg=20 WS=36");
    let later = TOA5.replace("Deg F", "Deg C").replace("07:05", "07:06");
    assert_read(mast, &format!("{TOA5}{later}"), "a 07:05 AirT_Avg=20 WS=36 | a 07:06 AirT_Avg=68 WS=36");
    assert_read(mast, &TOA5.replace("Deg F", "mV"), "wrong unit");
    for header in [
        "time,temp\n,°F",
        "Logger 7\ntime,temp\n[UTC],[Deg F]",
        "time,temp,n\nUTC,°F,1",
        "time,temp（°F）",
        ",°F\ntime,temp",
        ",temp\ntime,°F",
        "time,Temp (°F)",
        "time,Temp (*F) c:1",
        "time,Temp - °F",
        "time,Temp in °F",
        "time,\"Temp, °F (LGR S/N: 1, SEN S/N: 2)\"",
    ] {
        assert_read(TEMP, &format!("{header}\n2026-01-31 07:05,68\n"), "a 07:05 temp=20");
    }
    assert_read(
        TEMP,
        "time,temp,unit\n2026-01-31 07:05,68,FAH\n2026-01-31 07:06,1,kg",
        "a 07:05 temp=20 | wrong unit",
    );
    assert_read(TEMP, "time,temp (ppb)\n2026-01-31 07:05,68", "wrong unit");
    assert_read(TEMP, "time,rh,Unit,temp,Unit\n2026-01-31 07:05,50,%,68,°F", "a 07:05 temp=20");
    assert_eq!(Site::logger(TEMP).post(r#"{"temp": "68", "unit_of_measurement": "°F"}"#), "a 12:00 temp=20");
    assert_eq!(Site::logger(TEMP).file(b"{\"time\": 5, \"temp\": 68, \"unit\": \"\xB0F\"}"), "bad encoding");
    assert_eq!(Site::logger(TEMP).post(r#"{"temp": 68, "tempUnit": "Réaumur"}"#), "wrong unit");
    assert_eq!(Site::logger(TEMP).post(r#"{"temp": 68, "temp_unit": "F", "rh": 5}"#), "a 12:00 temp=20");
}

#[test]
fn what_only_looks_like_a_unit_changes_nothing() {
    let named =
        |field: &str, unit: &str| format!(r#""observes": {{"x": {{"field": "{field}", "unit": "{unit}"}}}}"#);
    for (field, unit) in [
        ("Voltage (A)", "V"),
        ("Speed (FR)", "km/h"),
        ("RH (1)", "%"),
        ("Wait (min)", "s"),
        ("Rain (day)", "mm"),
        ("Gas Meter", "km"),
        ("NO2 (ppb)", "ppbv"),
    ] {
        assert_read(
            &named(field, unit),
            &format!("time,{field}\n2026-01-31 07:05,5"),
            &format!("a 07:05 {field}=5"),
        );
    }
    assert_read(&named("Flow", "L/s"), "time,Flow (IN),Flow (OUT)\n2026-01-31 07:05,5,6", "repeated field");
    assert_read(
        TEMP,
        "time,temp,unit\n2026-01-31 07:05,5,A\n2026-01-31 07:06,6,Boiler",
        "a 07:05 temp=5 | a 07:06 temp=6",
    );
    assert_eq!(Site::logger(TEMP).post(r#"{"temp": 5, "pressure": 1013, "unit": "hPa"}"#), "a 12:00 temp=5");
    assert_read(TEMP, "time,temp\nsoon,n/a\n2026-01-31 07:05,5", "bad time | a 07:05 temp=5");
}

#[test]
fn an_rdb_file_is_read_with_its_zone_codes() {
    let comments = "# a comment, with a comma\n".repeat(80);
    let header = "agency_cd\tsite_no\tdatetime\ttz_cd\t1_00060\t1_00060_cd\n5s\t15s\t20d\t6s\t14n\t10s\n";
    let rows = ["EDT\t100", "EST\t200"]
        .map(|rest| format!("{comments}{header}USGS\t07\t2025-11-02 01:30\t{rest}\tP\n"));
    let expected = "07 2025-11-02T05:30 flow=2.8316846592 | 07 2025-11-02T06:30 flow=5.6633693184";
    let site = Site::new(r#"{"id": "07", "observes": {"flow": {"unit": "m3/s"}}}"#)
        .mapped(r#"{"service": "{site_no}", "time": "datetime", "fields": {"flow": {"path": "1_00060", "unit": "ft3/s"}}}"#);
    assert_eq!(site.file(rows.concat()), expected);
    let plain = "a 2025-11-02T05:30 1_00060=100 | a 2025-11-02T06:30 1_00060=200";
    assert_read(r#""observes": {"flow": "1_00060"}"#, &rows.concat(), plain);
}

#[test]
fn the_tables_of_an_influxdb_export_are_joined() {
    let table = |minute| {
        format!("#datatype,string,dateTime,double\n,result,_time,temp\n,r,2026-01-31T07:0{minute}:00Z,1\n\n")
    };
    assert_read(TEMP, &(table(5) + &table(6)), "a 07:05 temp=1 | a 07:06 temp=1");
}

#[test]
fn columns_can_be_read_by_position() {
    let site =
        Site::logger(TEMP).mapped(r#"{"service": "a", "time": ["[0]", "[1]"], "fields": {"temp": "[3]"}}"#);
    let rows = "31.01.2026;07:05;x;1,5\n31.01.2026;07:06;y;2,5\n";
    let expected = "a 07:05 temp=1.5 | a 07:06 temp=2.5";
    assert_eq!(site.file(rows), expected);
    assert_eq!(site.file(format!("Export\n\nDato;Kl;Note;T\n{rows}")), expected);
    assert_eq!(site.post("2026-01-31,07:05,x,1.5"), "a 07:05 temp=1.5");
    assert_eq!(
        site.post("2026-01-31,07:05,x,1\n2026-01-31,07:06,x,1,5\n2026-01-31,07:07,x,3"),
        "a 07:05 temp=1 | too many fields | a 07:07 temp=3"
    );
}

#[test]
fn two_columns_of_one_name_are_told_apart_by_number() {
    let csv = "time,Temp,Temp,PM2.5\n2026-01-31 07:05,1,2,3\n";
    assert!(Site::logger(TEMP).reason(csv).contains("`temp[1]`"));
    assert_read(r#""observes": {"in": "Temp[0]", "out": "Temp[1]"}"#, csv, "a 07:05 Temp[0]=1 Temp[1]=2");
    let site = Site::logger(r#""observes": ["pm", "temp"]"#)
        .mapped(r#"{"service": "a", "fields": {"temp": "Temp[1]", "pm": "PM2.5"}}"#);
    assert_eq!(site.file(csv), "a 07:05 pm=3 temp=2");
}

#[test]
fn rows_above_the_header_are_accounted_for() {
    assert_read(
        TEMP,
        "2026-01-31 07:04,0\nExported,2026-02-01\ntime,temp\n2026-01-31 07:05,1",
        "no header | a 07:05 temp=1",
    );
}

#[test]
fn a_mapped_file_may_be_large_compressed_or_a_log_of_messages() {
    let site = Site::logger(TEMP).mapped(r#"{"service": "a", "time": "ts", "fields": {"temp": "t"}}"#);
    let csv = format!("ts,t,note\n{}", format!("2026-01-31 07:05,1,{}\n", "x".repeat(1_000)).repeat(5_000));
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(csv.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    assert!(site.file(&packed) == ["a 07:05 temp=1"; 5_000].join(" | "));
    assert!(site.file(&packed[..packed.len() - 9]).contains("cannot read"));
    let log = "{\"ts\": 1769843100, \"t\": 1}\n{\"ts\": 17698\n\n{\"ts\": 1769843160, \"t\": 2}\n";
    assert_eq!(site.file(log), "a 07:05 temp=1 | unreadable message | a 07:06 temp=2");
}
