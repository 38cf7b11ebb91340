"""Gives schemathesis names that exist, and points every address that it makes up at the server under test."""

import os
import re
from typing import Any

import schemathesis

KNOWN: dict[str, dict[str, str | int]] = {
    "/api/v1/services/": {"id": "east-radar"},
    "/api/v1/requests/": {"name": "ring-road-jam"},
    "/api/v1/escalations/": {"id": 1},
}


def confined(value: Any) -> Any:
    if isinstance(value, str):
        return re.sub(r"://[^/\s]*", f"://{os.environ['FUZZED_ADDRESS']}", value)
    if isinstance(value, list):
        return [confined(item) for item in value]
    if isinstance(value, dict):
        return {key: confined(item) for key, item in value.items()}
    return value


def before_call(_context: Any, case: Any, _options: Any) -> None:
    case.body = confined(case.body)
    # About half the calls, by a rule that gives the same half again.
    if case.method != "DELETE" and len(str(case.path_parameters)) % 2:
        for route, names in KNOWN.items():
            if case.path.startswith(route):
                case.path_parameters = dict(names)


schemathesis.hook(before_call)
