//! The SPARQL 1.1 Graph Store Protocol.

use reqwest::Method;
use serde_json::json;

use crate::program::{Server, eventually};
use crate::sparql::reply;

const TURTLE: &str = "text/turtle";

fn sensor(id: &str, accuracy: f64) -> String {
    format!(
        "@prefix el: <urn:eventloom:> .
         <urn:{id}> el:observes [ el:property 'speed'; el:feature 'ring' ]; el:accuracy {accuracy} ."
    )
}

fn read(server: &Server, path: &str) -> (u16, String) {
    let (status, _, body) = reply(server.call(Method::GET, path));
    (status, body)
}

#[test]
fn a_graph_is_put_read_added_to_and_deleted_however_it_is_named() {
    let server = Server::start(&[]);
    for (path, created, gone) in [
        ("/store?graph=urn%3Anorth", 201, 404),
        ("/store/city/north.ttl", 201, 404),
        ("/store?default", 200, 200),
    ] {
        assert_eq!(read(&server, path).0, gone);
        assert_eq!(server.send(Method::PUT, path, TURTLE, &sensor("a", 0.5)).0, created);
        let (status, changes) =
            server.send(Method::PUT, path, "text/turtle; charset=utf-8", &sensor("b", 0.5));
        assert_eq!(
            (status, changes),
            (200, json!({"services": ["urn:b"], "removed": ["urn:a"], "warnings": []}))
        );
        assert_eq!(
            server.send(Method::POST, path, TURTLE, &sensor("c", 0.5)).1["services"],
            json!(["urn:c"])
        );
        assert_eq!(server.send(Method::POST, path, TURTLE, "").0, 204);

        let ask =
            |method| reply(server.call(method, path).header("accept", "image/png, application/n-triples"));
        let (status, media_type, body) = ask(Method::GET);
        assert_eq!((status, &*media_type, body.lines().count()), (200, "application/n-triples", 8));
        assert_eq!(ask(Method::HEAD), (200, media_type, String::new()));

        assert_eq!(server.send(Method::DELETE, path, "", "").1["removed"], json!(["urn:b", "urn:c"]));
        assert_eq!(server.send(Method::DELETE, path, "", "").0, gone);
    }
}

#[test]
fn a_post_to_the_store_makes_a_graph_or_brings_its_own() {
    let server = Server::start(&[]);
    let form = format!(
        "--x\r\nContent-Disposition: form-data; name=\"a\"\r\nContent-Type: text/turtle\r\n\r\n{}\r\n\
         --x\r\nContent-Disposition: form-data; name=\"b\"; filename=\"b.ttl\"\r\n\r\n{}\r\n--x--\r\n",
        sensor("a", 0.5),
        sensor("b", 0.5)
    );
    let call = server.call(Method::POST, "/store").header("content-type", "multipart/form-data; boundary=x");
    let response = call.body(form).send().unwrap();
    assert_eq!(response.status(), 201);
    let name = response.headers()["location"].to_str().unwrap();
    let (status, graph) = read(&server, name.strip_prefix(&server.url).unwrap());
    assert!(status == 200 && graph.contains("<urn:a>") && graph.contains("<urn:b>"), "{graph}");
    assert_eq!(read(&server, &format!("/store?graph={name}")).1, graph);

    let (copy, all) = (Server::start(&[]), read(&server, "/store").1);
    assert_eq!(copy.post("/store", "application/trig", &all)["services"], json!(["urn:a", "urn:b"]));
    assert!(read(&copy, &format!("/store?graph={name}")).1.contains("<urn:b>"));
}

#[test]
fn a_wrong_call_gets_its_status_and_changes_nothing() {
    let (server, north) = (Server::start(&[]), "/store?graph=urn:north");
    server.post(north, TURTLE, &sensor("a", 0.5));
    let before = read(&server, "/store");
    for (method, path, media_type, body, expected, word) in [
        (Method::PUT, north, TURTLE, &*sensor("a", 7.0), 400, "accuracy"),
        (Method::PUT, "/store/new", TURTLE, &sensor("a", 0.9), 400, "two values"),
        (Method::PUT, north, TURTLE, "<urn:a> <urn:b>", 400, "not valid Turtle"),
        (
            Method::PUT,
            north,
            "application/n-quads",
            "<urn:a> <urn:b> <urn:c> <urn:d> .",
            400,
            "another graph",
        ),
        (Method::PUT, north, "text/csv", "id,observes", 415, "not an RDF syntax"),
        (Method::POST, north, "multipart/form-data; boundary=x", "--x\r\n\r\n<urn:a>", 400, "cut off"),
        (Method::POST, "/store?grahp=urn:north", TURTLE, &sensor("b", 0.5), 400, "one graph"),
        (Method::PUT, "/store?graph=north", TURTLE, "", 400, "absolute IRI"),
        (Method::PUT, "/store", TURTLE, "", 400, "one graph"),
        (Method::DELETE, "/store", "", "", 400, "one graph"),
        (Method::DELETE, "/store?default&graph=urn:north", "", "", 400, "one graph"),
        (Method::PATCH, north, TURTLE, "", 405, "method"),
    ] {
        let (status, problem) = server.send(method, path, media_type, body);
        assert!(status == expected && problem.to_string().contains(word), "{path}: {problem}");
    }
    assert_eq!(reply(server.call(Method::GET, north).header("accept", "text/csv")).0, 406);
    assert_eq!(read(&server, "/store"), before);
}

#[test]
fn a_write_to_a_graph_plans_again() {
    let server = Server::start(&[]);
    server.post("/store/north", TURTLE, &sensor("a", 0.99));
    server.post("/store/south", TURTLE, &sensor("b", 0.95));
    let request = "detect slow: speed@ring < 20\n  require accuracy >= 0.9";
    assert_eq!(server.post("/api/v1/requests", "text/plain", request)["members"], json!(["urn:a"]));
    let uses =
        |id| eventually(id, || (server.get("/api/v1/requests/slow")["members"] == json!([id])).then_some(()));
    server.send(Method::PUT, "/store/north", TURTLE, &sensor("a", 0.5));
    uses("urn:b");
    let swap = "DROP ALL; INSERT DATA { GRAPH <urn:g> { <urn:c> el:observes 'speed'; el:feature 'ring'; el:accuracy 1 } }";
    server.post("/sparql", "application/sparql-update", swap);
    uses("urn:c");
}

#[test]
fn removing_a_service_says_what_depends_on_it() {
    let server = Server::start(&[]);
    let dependents = "INSERT DATA {
        <urn:both> a ces:ComplexEventService; ces:hasPattern [ a ces:And; rdf:_1 <urn:a>; rdf:_2 <urn:b> ] .
        <urn:b> ssn:hasProperty <urn:heat> . <urn:c> a el:Service; sosa:observes <urn:heat> }";
    server.post("/store?default", TURTLE, &(sensor("a", 0.5) + &sensor("b", 0.5)));
    server.post("/sparql", "application/sparql-update", dependents);
    let (status, changes) = server.send(Method::DELETE, "/api/v1/services/urn:a", "", "");
    assert_eq!((status, &changes["removed"]), (200, &json!(["urn:a", "urn:both"])));
    let (status, problem) = server.send(Method::DELETE, "/api/v1/services/urn:b", "", "");
    assert!(status == 409 && problem["detail"].as_str().unwrap().contains("urn:c"), "{problem}");
}

#[test]
fn graphs_and_the_order_of_services_survive_a_kill() {
    let mut server = Server::start(&["--data", "data"]);
    server.post("/store?graph=urn:south", TURTLE, &format!("@prefix city: <urn:> . {}", sensor("z", 0.5)));
    server.post("/store?graph=urn:gone", TURTLE, &sensor("m", 0.5));
    server.post("/store?default", TURTLE, &sensor("a", 0.5));
    let update = "MOVE <urn:south> TO <urn:north>; CREATE GRAPH <urn:empty>";
    server.post("/sparql", "application/sparql-update", update);
    server.send(Method::DELETE, "/store?graph=urn:gone", "", "");
    assert_eq!(server.send(Method::PUT, "/store?graph=urn:north", TURTLE, &sensor("z", 7.0)).0, 400);
    let before = read(&server, "/store");
    server.restart();
    assert_eq!(read(&server, "/store"), before);
    let graphs = ["north", "empty", "south", "gone"];
    assert_eq!(graphs.map(|name| read(&server, &format!("/store?graph=urn:{name}")).0), [200, 200, 404, 404]);
    let services = &server.get("/api/v1/services")["services"];
    assert_eq!([&services[0]["id"], &services[1]["id"]], ["urn:z", "urn:a"]);
    let ask = server.post("/sparql", "application/sparql-query", "ASK { city:z el:accuracy 0.5 }");
    assert_eq!(ask["boolean"], true);
}
