"""Gives schemathesis names that exist and SPARQL that parses, and points every address that it makes up at the server under test."""

import json
import os
import random
import re
from typing import Any
from urllib.parse import urlencode

import schemathesis

KNOWN: dict[str, dict[str, str | int]] = {
    "/api/v1/services/": {"id": "east-radar"},
    "/api/v1/requests/": {"name": "ring-road-jam"},
    "/api/v1/escalations/": {"id": 1},
}
FORM = "application/x-www-form-urlencoded"
# The document says only that these are strings, and a random one never parses. A random one goes in for TEXT.
QUERIES = [
    "SELECT * { ?s el:id ?id FILTER(REGEX(?id, TEXT) || ?id < TEXT) } ORDER BY ?id",
    "ASK { GRAPH ?g { ?s ?p TEXT } }",
    "CONSTRUCT { ?s rdfs:label TEXT } { ?s el:status ?status }",
    "DESCRIBE ?s { ?s el:feature ?f FILTER(?f != TEXT) }",
]
UPDATES = [
    "INSERT DATA { <urn:a> el:observes TEXT; el:feature TEXT }",
    "INSERT DATA { GRAPH <urn:g> { <urn:b> el:pattern TEXT } }",
    "DELETE { ?s el:accuracy ?a } INSERT { ?s el:accuracy TEXT } WHERE { ?s el:accuracy ?a }",
]


def confined(value: Any) -> Any:
    if isinstance(value, str):
        return re.sub(r"://[^/\s]*", f"://{os.environ['FUZZED_ADDRESS']}", value)
    if isinstance(value, list):
        return [confined(item) for item in value]
    if isinstance(value, dict):
        return {key: confined(item) for key, item in value.items()}
    return value


def give_sparql(case: Any) -> None:
    """To about half the calls."""
    text = str((case.query or {}).get("query") if case.method == "GET" else case.body)
    dice = random.Random(f"{text} {case.query}")
    if dice.random() < 0.5:
        return
    is_update = case.media_type == "application/sparql-update" or (
        case.media_type == FORM and dice.random() < 0.5
    )
    sparql = dice.choice(UPDATES if is_update else QUERIES)
    sparql = sparql.replace("TEXT", json.dumps(text, ensure_ascii=False))
    # Made-up graphs are seldom IRIs, and would have the call refused.
    case.query = {"query": sparql} if case.method == "GET" else {}
    if case.media_type == FORM:
        case.body = urlencode({"update" if is_update else "query": sparql})
    elif case.method == "POST":
        case.body = sparql


def before_call(_context: Any, case: Any, _options: Any) -> None:
    case.body, case.query = confined(case.body), confined(case.query)
    if case.path == "/sparql":
        give_sparql(case)
    # About half the calls, by a rule that gives the same half again.
    if case.method != "DELETE" and len(str(case.path_parameters)) % 2:
        for route, names in KNOWN.items():
            if case.path.startswith(route):
                case.path_parameters = dict(names)


schemathesis.hook(before_call)
schemathesis.serializer.alias(
    ["application/sparql-query", "application/sparql-update"], "text/plain"
)
