//! `services/citybench`, on generated files in the shape of CityBench's and a query of our own in its dialect.

use serde_json::{Value, json};

use crate::program::{Server, folder, json_lines, run};

const PREFIXES: &str = "PREFIX : <http://www.insight-centre.org/dataset/SampleEventService#>
    PREFIX ct: <http://www.insight-centre.org/citytraffic#> PREFIX ssn: <http://purl.oclc.org/NET/ssnx/ssn#>
    PREFIX sao: <http://purl.oclc.org/NET/sao/>\n";
const SENSORS: &str = "
    :AarhusTrafficData1 ssn:observes :p1, :p2, :p3 .
    :AarhusParkingDataBRUUNS ssn:observes :p4 .
    :Air ssn:observes :p5 .
    :Walker ssn:observes :p6 .
    :p1 a ct:AvgSpeed; ssn:isPropertyOf :road . :p2 a ct:CongestionLevel; ssn:isPropertyOf :road .
    :p3 a ct:EstimatedTime; ssn:isPropertyOf :road . :p4 a ct:ParkingVacancy; ssn:isPropertyOf :garage .
    :p5 a ct:API; ssn:isPropertyOf :road . :p6 a ct:Location; ssn:isPropertyOf :walker .";
const QUERY: &str = "
### What is measured while the walker is near a concert
select ?title ?kind ?v #?ob
from <http://graphs.invalid/RDF/Sensors.rdf>
from  stream :AarhusTrafficData1 [range 2000ms step 2s]
FROM stream :AarhusParkingDataBRUUNS [range 2s step 2s]
from stream :Air [range 2s step 2s]
from stream :Walker [range 2s step 2s]
from <http://graphs.invalid/RDF/Concerts.rdf>
where {
  ?event sao:value ?title; ct:hasLatitude ?there.
  {?step a ?class; sao:hasValue ?place. ?place ct:hasLatitude ?here.}
  {?ob a ?class; ssn:observedProperty ?p; sao:hasValue ?v.}
  ?p a ?kind.
  Filter(isNumeric(?v) && (?here - ?there)*(?here - ?there) < 0.1)
}";
const EVENTS: &str = "AarhusTrafficData{REPORT_ID}=road.csv AarhusParkingData{garagecode}=parking.csv Air=air.csv Walker=walk.csv";

fn files() -> tempfile::TempDir {
    let turtle = |text: &str| format!("{PREFIXES}{text}");
    folder(&[
        ("mapping.ttl", include_str!("../../services/citybench/mapping.ttl")),
        ("lengths.json", include_str!("../../services/citybench/lengths.json")),
        ("Sensors.n3", &turtle(SENSORS)),
        (
            "Concerts.n3",
            &turtle(":a sao:value 'near'; ct:hasLatitude 56.1 . :b sao:value 'far'; ct:hasLatitude 50 ."),
        ),
        ("Lectures.n3", &turtle(":c sao:value 'not asked for'; ct:hasLatitude 56.1 .")),
        ("near.txt", &turtle(QUERY)),
        ("roads.csv", "REPORT_ID,DISTANCE_IN_METERS\n1,500\n"),
        (
            "road.csv",
            "avgSpeed,TIMESTAMP,vehicleCount,REPORT_ID\n0,2014-08-18T00:00:00,20,1\n9,2014-08-18T00:05:00,1,1\n",
        ),
        (
            "parking.csv",
            "vehiclecount,updatetime,totalspaces,garagecode\n30,2014-08-18 00:00:01.5,100,BRUUNS\n",
        ),
        (
            "air.csv",
            "ozone,particullate_matter,carbon_monoxide,sulfure_dioxide,nitrogen_dioxide,timestamp\n\
             1,2,90,4,5,2014-08-18 00:00:00\n",
        ),
        ("walk.csv", "time,Location\n1408320001,\"56.2,10.1\"\n"),
    ])
}

/// The road stands still, so it has no estimated time.
fn assert_right(matches: &[Value]) {
    let row = |kind, v: Value| json!({"title": "near", "kind": format!("http://www.insight-centre.org/citytraffic#{kind}"), "v": v});
    let mut rows: Vec<_> = matches.iter().map(|one| one["values"].clone()).collect();
    rows.sort_by_key(|row| row["kind"].to_string());
    let expected = [
        ("API", json!(90)),
        ("AvgSpeed", json!(0)),
        ("CongestionLevel", json!(0.04)),
        ("ParkingVacancy", json!(70)),
    ];
    assert_eq!(rows, expected.map(|(kind, v)| row(kind, v)));
}

#[test]
fn the_mapping_makes_raw_files_answer_a_query() {
    let descriptions = "--services Sensors.n3 mapping.ttl --import lengths.json roads.csv";
    let command =
        format!("run {descriptions} --graph Concerts.n3 Lectures.n3 --request near.txt --events {EVENTS}");
    let output = run(files().path(), &command);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_right(&json_lines(&output.stdout));
}

#[test]
fn a_server_gives_the_same_rows() {
    let server = Server::start_in(files(), &[]);
    let text = |name: &str| std::fs::read_to_string(server.folder.path().join(name)).unwrap();
    for name in ["Sensors", "Concerts", "Lectures"] {
        let path = format!("/store?graph=http://graphs.invalid/RDF/{name}.rdf");
        server.post(&path, "text/turtle", &text(&format!("{name}.n3")));
    }
    let client = |command: &str| {
        let output = run(server.folder.path(), &format!("{command} --server {}", server.url));
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    };
    client("services add mapping.ttl");
    client("services import --template lengths.json roads.csv");
    assert_eq!(
        server.send(reqwest::Method::PUT, "/api/v1/requests/near", "text/plain", &text("near.txt")).0,
        201
    );
    client(&format!("replay --speed max {EVENTS}"));
    assert_right(&server.matches("near", 4));
}
