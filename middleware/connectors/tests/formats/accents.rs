//! A letter and its accent may be saved as one character or as two.

use eventloom_connectors::{
    Mapping, Message, Reader, Router, Row, import_services, read_services, read_updates,
};
use eventloom_model::{ServiceId, Value};

const SERVICE: &str = r#"{"id": "gård", "feature": "å", "class": "Café", "time": "målt", "constants": {"år": "blå"},
    "observes": {"nivå": "mål"}}"#;

fn decomposed(text: &str) -> String {
    text.replace('å', "a\u{30a}").replace('Å', "A\u{30a}").replace('é', "e\u{301}")
}

fn router() -> Router {
    Router::new([(ServiceId(0), &read_services(SERVICE.as_bytes(), None).unwrap().0.services[0])])
}

#[test]
fn descriptions_are_the_same() {
    let clean = read_services(SERVICE.as_bytes(), None).unwrap();
    let csv = "id,feature,class,time,constants,observes,field\ngård,å,Café,målt,år=blå,nivå,mål";
    for text in [SERVICE, csv] {
        assert_eq!(read_services(decomposed(text).as_bytes(), None).unwrap(), clean, "{text}");
    }
    let imported = import_services(decomposed("På\ngård").as_bytes(), &SERVICE.replace("gård", "{På}"));
    assert_eq!(imported.unwrap(), clean);
}

#[test]
fn readings_are_the_same() {
    let rows = |mapping: &str, body: &str| {
        let mapping = Mapping::from_json(&serde_json::from_str(mapping).unwrap()).unwrap();
        let reader = Reader { router: &router(), mapping: &mapping, observations: |_, _| Ok(Vec::new()) };
        let mut rows = Vec::new();
        reader.read(&Message { body: body.as_bytes(), ..Message::default() }, |row| rows.push(row)).unwrap();
        rows
    };
    for (mapping, body) in [
        ("{}", "MÅLT,service,mål,id\n1,gård,blå,é\nMÅLT,mål,service\n2,blå,gård"),
        ("{}", r#"{"service": "gård", "målt": 1, "mål": "blå", "id": "é"}"#),
        ("{}", r#"<r service="gård"><målt>1</målt><nivå>blå</nivå></r>"#),
        ("{}", r#"[{"bn": "gård:", "bt": 1767225600, "n": "nivå", "vs": "blå"}]"#),
        (
            r#"{"service": "{på}", "time": "då", "fields": {"nivå": "all[n=é].v"}}"#,
            r#"{"på": "gård", "då": 1, "all": [{"n": "e", "v": 1}, {"n": "é", "v": "blå"}]}"#,
        ),
    ] {
        let clean = rows(mapping, body);
        assert!(
            matches!(&clean[0], Row::Routed { item, .. } if item.values[0] == Value::text("blå")),
            "{clean:?}"
        );
        assert_eq!(rows(mapping, &decomposed(body)), clean, "{body}");
        assert_eq!(rows(&decomposed(mapping), body), clean, "{mapping}");
    }
}

#[test]
fn a_quality_update_finds_its_service_and_its_time() {
    let (text, mut rows) = (decomposed("service,målt,status\ngård,1,down"), Vec::new());
    read_updates(text.as_bytes(), None, &router(), None, |row| rows.push(row)).unwrap();
    assert!(matches!(&rows[..], [Row::Routed { item, .. }] if item.time.is_some()), "{rows:?}");
}
