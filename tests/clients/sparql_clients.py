"""Uses a running, empty server through rdflib and SPARQLWrapper. Takes the server's URL."""

import json
import sys
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from rdflib import RDF, Dataset, Graph, Literal, Namespace, URIRef
from rdflib.compare import isomorphic
from rdflib.plugins.stores.sparqlstore import SPARQLUpdateStore
from SPARQLWrapper import (
    CSV,
    GET,
    JSON,
    JSONLD,
    POST,
    POSTDIRECTLY,
    RDFXML,
    TSV,
    TURTLE,
    URLENCODED,
    XML,
    SPARQLWrapper,
)
from SPARQLWrapper.SPARQLExceptions import QueryBadFormed

EL = Namespace("urn:eventloom:")
CITY = Namespace("urn:city:")
SD = Namespace("http://www.w3.org/ns/sparql-service-description#")
FEATURE = "Søndre Ringgade"


def services(url: str) -> list[str]:
    with urlopen(f"{url}/api/v1/services") as reply:
        return sorted(service["id"] for service in json.load(reply)["services"])


def use_rdflib_store(url: str, method: str, form: str) -> None:
    endpoint = f"{url}/sparql"
    store = SPARQLUpdateStore(
        endpoint, endpoint, autocommit=False, method=method, returnFormat=form
    )
    graph = Graph(store, identifier=CITY.north)
    # Only together are these a sound description, so they go in one commit.
    graph.add((CITY.a, RDF.type, EL.Service))
    graph.add((CITY.a, EL.observes, Literal("speed")))
    graph.add((CITY.a, EL.feature, Literal(FEATURE)))
    graph.add((CITY.a, EL.accuracy, Literal(0.5)))
    graph.commit()
    assert services(url) == ["urn:city:a"]
    assert len(graph) == 4
    assert graph.value(CITY.a, EL.feature) == Literal(FEATURE)
    assert CITY.north in [context.identifier for context in Dataset(store).graphs()]
    assert len(Graph(store, identifier=CITY.south)) == 0

    graph.set((CITY.a, EL.accuracy, Literal(0.75)))
    graph.commit()
    assert list(graph.objects(CITY.a, EL.accuracy)) == [Literal(0.75)]
    graph.update(
        "INSERT { ?s el:price 3 } WHERE { ?s a el:Service }", initNs={"el": EL}
    )
    graph.commit()
    assert graph.query("ASK { ?s el:price 3 }", initNs={"el": EL}).askAnswer

    store.remove_graph(graph)
    store.commit()
    assert services(url) == []


def use_sparql_wrapper(url: str, encoding: str) -> None:
    def run(text: str, method: str = POST, form: str = JSON) -> Any:
        client = SPARQLWrapper(f"{url}/sparql", returnFormat=form)
        client.setMethod(method)
        client.setRequestMethod(encoding)
        client.setQuery(f"PREFIX el: <{EL}> {text}")
        return client.queryAndConvert()

    run(f"INSERT DATA {{ <{CITY.b}> el:observes 'speed'; el:feature '{FEATURE}' }}")
    assert services(url) == ["urn:city:b"]
    select = "SELECT ?f { ?s el:feature ?f }"
    construct = "CONSTRUCT WHERE { ?s el:feature ?f }"
    expected = (CITY.b, EL.feature, Literal(FEATURE))
    for method in (GET, POST):
        assert run(select, method)["results"]["bindings"] == [
            {"f": {"type": "literal", "value": FEATURE}}
        ]
        assert (
            run(select, method, XML).getElementsByTagName("literal")[0].firstChild.data
            == FEATURE
        )
        assert run(select, method, CSV).decode().splitlines() == ["f", FEATURE]
        assert run(select, method, TSV).decode().splitlines() == ["?f", f'"{FEATURE}"']
        assert run("ASK { ?s el:status ?any }", method)["boolean"]
        assert expected in Graph().parse(
            data=run(construct, method, TURTLE), format="turtle"
        )
        assert expected in run(construct, method, RDFXML)
        assert expected in run(construct, method, JSONLD)
    try:
        run(f"INSERT DATA {{ <{CITY.b}> el:accuracy 7 }}")
    except QueryBadFormed as error:
        assert "accuracy" in str(error)
    else:
        raise AssertionError("an accuracy of 7 was accepted")
    run("CLEAR ALL")


def use_graph_store(url: str) -> None:
    turtle = f"<{CITY.c}> <{EL.observes}> [ <{EL.property}> 'speed'; <{EL.feature}> '{FEATURE}' ] ."
    graph = Graph().parse(data=turtle, format="turtle")
    address = f"{url}/store?{urlencode({'graph': str(CITY.east)})}"
    for syntax, media_type in (
        ("turtle", "text/turtle"),
        ("nt", "application/n-triples"),
        ("xml", "application/rdf+xml"),
        ("json-ld", "application/ld+json"),
    ):
        body = graph.serialize(format=syntax, encoding="utf-8")
        urlopen(
            Request(address, body, {"Content-Type": media_type}, method="PUT")
        ).close()
        assert services(url) == ["urn:city:c"]
        assert isomorphic(Graph().parse(address, format=syntax), graph), media_type
    description = Graph().parse(f"{url}/sparql")
    assert (None, SD.endpoint, URIRef(f"{url}/sparql")) in description
    assert (None, SD.name, CITY.east) in description


def main(url: str) -> None:
    for method in ("GET", "POST", "POST_FORM"):
        for form in ("xml", "json"):
            use_rdflib_store(url, method, form)
    for encoding in (URLENCODED, POSTDIRECTLY):
        use_sparql_wrapper(url, encoding)
    use_graph_store(url)


if __name__ == "__main__":
    main(sys.argv[1])
