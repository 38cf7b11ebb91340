"""Sends road traffic files to a real server, and reports the size of its history and the time of queries."""

import argparse
import csv
import json
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from load import Server, post

FIELDS = ["avgSpeed", "vehicleCount", "avgMeasuredTime"]
REQUEST = b"detect slow for each $road: avgSpeed@$road < 30 as speed"
SEGMENT_BYTES = 4 << 20
QUERIES = 200


def read_batches(folder: Path) -> tuple[list[str], list[bytes]]:
    """The sensors, and for each instant the readings of all, in a random order."""
    sensors, instants = set(), defaultdict(list)
    for path in sorted(folder.glob("*.csv")):
        with path.open() as file:
            for row in csv.DictReader(file):
                sensors.add(row["REPORT_ID"])
                cells = [row["REPORT_ID"], row["TIMESTAMP"] + "Z"]
                instants[cells[1]].append(",".join(cells + [row[f] for f in FIELDS]))
    for rows in instants.values():
        random.Random(rows[0]).shuffle(rows)
    header = ",".join(["service", "time", *FIELDS])
    batches = ("\n".join([header, *instants[at]]) for at in sorted(instants))
    return sorted(sensors), [batch.encode() for batch in batches]


def size(data: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in data.glob(pattern))


def seal_log(server: Server, data: Path) -> None:
    """Fills the log's last segment with text that compresses to nothing, and waits for compaction."""
    last, connection = max(data.glob("log/*")), server.connect()
    row = json.dumps({"service": "filler", "text": "x" * 1_000}) + "\n"
    for _ in range(SEGMENT_BYTES // 100_000 + 2):
        post(connection, "events", "application/x-ndjson", row.encode() * 100)
    while all(
        file.stem.split("-")[1] <= last.stem for file in data.glob("history/*.readings")
    ):
        time.sleep(0.1)
    time.sleep(2)


def fill(server: Server, data: Path, batches: list[bytes]) -> int:
    connection = server.connect()
    replies = [post(connection, "events", "text/csv", batch) for batch in batches]
    seal_log(server, data)
    return sum(json.loads(reply)["accepted"] for reply in replies)


def register(server: Server, sensors: list[str]) -> None:
    services = [{"id": id, "feature": f"r{id}", "observes": FIELDS} for id in sensors]
    services.append({"id": "filler", "observes": ["text"]})
    body = json.dumps(services).encode()
    post(server.connect(), "services", "application/json", body)


def median_ms(server: Server, paths: list[str]) -> float:
    connection, times = server.connect(), []
    for path in paths:
        began = time.perf_counter()
        connection.request("GET", f"/api/v1/{path}")
        response = connection.getresponse()
        response.read()
        times.append(time.perf_counter() - began)
        assert response.status == 200
    return 1_000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("aarhus", type=Path, help="a folder of road traffic files")
    arguments = parser.parse_args()
    sensors, batches = read_batches(arguments.aarhus)
    with tempfile.TemporaryDirectory(dir=arguments.binary.parent) as folder:
        plain, matched = Path(folder, "plain"), Path(folder, "matched")
        with Server(arguments.binary, plain) as server:
            register(server, sensors)
            readings = fill(server, plain, batches)
            each = size(plain, "history/*.readings") / readings
            print(
                f"{readings:,} readings of {len(FIELDS)} values: {each:.2f} bytes each"
            )
            for query in ["limit=10000", "limit=100", "last=100"]:
                paths = [f"services/{id}/readings?{query}" for id in sensors[:QUERIES]]
                print(f"  one sensor, {query}: {median_ms(server, paths):.1f} ms")
        with Server(arguments.binary, matched) as server:
            register(server, sensors)
            post(server.connect(), "requests", "text/plain", REQUEST)
            fill(server, matched, batches)
            matches = server.matches()
            more = size(matched, "history/*") - size(plain, "history/*")
            print(
                f"{matches:,} matches: {more / matches:.1f} bytes each, with their marks"
            )


if __name__ == "__main__":
    main()
