//! Routes select the roads that run their way.

use serde_json::json;

use crate::program::Server;
use crate::town::{JSON, TEXT, each};

#[test]
fn a_route_keeps_its_direction_through_rdf_and_a_restart() {
    let (mut server, ends) = (Server::start(&[]), [[56.1, 10.2], [56.11, 10.2]]);
    let roads = [("north", ends), ("south", [ends[1], ends[0]])]
        .map(|(id, location)| json!({"id": id, "location": location, "observes": "speed"}));
    server.post("/api/v1/services", JSON, &json!(roads).to_string());
    let route = "within 50 m of (56.1, 10.2), (56.11, 10.2)";
    let requests = format!(
        "detect one: avg(speed@[each {route}] over 10m) as v
         detect both: avg(speed@[each {route} either way] over 10m) as v
         detect sides for each $side {route} either way: speed@$side > 0"
    );
    server.post("/api/v1/requests", TEXT, &requests);
    for name in ["one", "both", "sides"] {
        let path = format!("/api/v1/requests/{name}");
        let export = server.call(reqwest::Method::GET, &path).header("accept", "text/turtle");
        let turtle = export.send().unwrap().text().unwrap();
        // A request that differs from the running one would get 409.
        assert_eq!(server.post("/api/v1/requests", "text/turtle", &turtle)["name"], name);
    }
    server.restart();
    let rows = [("north", 10), ("south", 70)]
        .map(|(service, speed)| json!({"service": service, "time": 1_767_225_600, "speed": speed}));
    server.post("/api/v1/events", JSON, &json!(rows).to_string());
    assert_eq!(["one", "both"].map(|name| server.matches(name, 1)[0]["values"]["v"].clone()), [10, 40]);
    assert_eq!(each(&server.get("/api/v1/requests/sides")["instances"], "key"), ["north", "south"]);
    assert_eq!(server.notices("no_instance").len(), 0);
}
