"""Measures the server's throughput on one core and on two, under generated loads that its engine limits.

The senders have both cores, and their bodies are prepared beforehand. The command fails if the two runs of a load
find different matches, or if two cores give less than the target.
"""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import chain
from pathlib import Path

from load import BODIES, Server, instants, post, post_events

TARGET = 1.6
SENSORS = 200
SENDERS = 2
START = 1_700_000_005
# In a batch, each of a sender's sensors has this many readings.
INSTANTS = 10
EACH = "detect r{n} for each $road in Road: "
QUERY = """REGISTER RSTREAM <r{n}> FOR EACH $road IN Road AS SELECT (AVG(?v) AS ?mean)
FROM NAMED WINDOW <w> ON speed@$road [RANGE PT{length}S STEP PT10S]
WHERE {{ WINDOW <w> {{ ?o sosa:hasSimpleResult ?v }} }} HAVING (AVG(?v) < 40)"""
# Each with the form of its requests, their number, and how many readings each sensor sends.
LOADS = {
    "Moving medians": (EACH + "median(speed@$road over {length}m) < 20", 40, 1_500),
    "Sequences with `where`": (
        EACH
        + "seq(speed@$road as a, speed@$road as b) within {length}s where a - b > 98",
        8,
        1_000,
    ),
    "Continuous SPARQL": (QUERY, 2, 600),
}


def matches(server: Server, request: str, before: int) -> list[str]:
    """The ids of those that end before a time. Later windows close as the clock runs on."""
    connection, after = server.connect(), 0
    found: list[str] = []
    while True:
        path = f"/api/v1/requests/{request}/matches?after={after}&limit=10000"
        connection.request("GET", path)
        page = json.load(connection.getresponse())
        if not page["matches"]:
            return found
        after = page["next"]
        for match in page["matches"]:
            if datetime.fromisoformat(match["end"]).timestamp() < before:
                found.append(match["id"])


def run(
    binary: Path, cores: set[int], load: tuple[str, int, int]
) -> tuple[float, list[str]]:
    """Gives the readings a second, and the matches."""
    form, requests, steps = load
    share, everywhere = SENSORS // SENDERS, os.sched_getaffinity(0)
    prepared = [instants(range(n * share, (n + 1) * share)) for n in range(SENDERS)]
    with tempfile.TemporaryDirectory(dir=binary.parent) as folder:
        os.sched_setaffinity(0, cores)
        server = Server(binary, Path(folder))
        os.sched_setaffinity(0, everywhere)
        with server, ThreadPoolExecutor(SENDERS) as pool:
            sensor = {"class": "Road", "observes": ["speed"]}
            sensors = [sensor | {"id": f"s{n}"} for n in range(SENSORS)]
            body = json.dumps(sensors).encode()
            post(server.connect(), "services", "application/json", body)
            for n in range(requests):
                text = form.format(n=n, length=60 + 5 * n)
                post(server.connect(), "requests", "text/plain", text.encode())

            def send(sender: int) -> None:
                connection = server.connect()
                for first in range(0, steps, INSTANTS):
                    parts = (
                        str(START + at).encode().join(prepared[sender][at % BODIES])
                        for at in range(first, first + INSTANTS)
                    )
                    post_events(connection, b"".join(parts))

            began = time.perf_counter()
            list(pool.map(send, range(SENDERS)))
            # The server answers a call before the queries that it has queued.
            ended, busy = time.perf_counter(), -1.0
            while server.cpu_seconds() - busy > 0.02:
                ended, busy = time.perf_counter(), server.cpu_seconds()
                time.sleep(0.1)
            last = START + steps - 1
            found = [matches(server, f"r{n}", last) for n in range(requests)]
            return SENSORS * steps / (ended - began), sorted(chain(*found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary, cores = parser.parse_args().binary, sorted(os.sched_getaffinity(0))
    print("| Load | Matches | One core | Two cores | Ratio |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for name, load in LOADS.items():
        (one, expected), (two, found) = (
            run(binary, set(cores[:n]), load) for n in (1, 2)
        )
        if found != expected:
            raise SystemExit(f"{name}: the matches on one core and on two differ")
        ratios.append(two / one)
        print(
            f"| {name} | {len(found):,} | {one:,.0f} | {two:,.0f} | {two / one:.2f} |"
        )
    raise SystemExit(min(ratios) < TARGET)


if __name__ == "__main__":
    main()
