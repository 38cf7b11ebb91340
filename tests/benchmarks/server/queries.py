"""Runs copies of one continuous query on a real server, and reports their cost, their delay and its memory.

With a folder, the query is CityBench's Q1, on its repository of sensors and on Aarhus's vehicle counts. The folder
holds citybench-queries/, ces/ and aarhus/. Without one, a query of the same form runs on generated data.
"""

import argparse
import csv
import json
import random
import selectors
import socket
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from load import Server, post, post_events

COPIES = 50
ROADS = 449
# Both queries join two windows of three seconds, in steps of one.
RANGE = 3
# Seconds that fill the windows, and let the first checkpoint pass.
WARM_UP = 7
QUERY = """PREFIX : <urn:generated:>
SELECT ?here ?there ?a ?b FROM :roads
FROM STREAM :sensor0 [RANGE 3s STEP 1s] FROM STREAM :sensor1 [RANGE 3s STEP 1s]
WHERE { ?p a :Load . ?q a :Load .
  ?here sosa:madeBySensor :sensor0; sosa:observedProperty ?p; sosa:hasSimpleResult ?a .
  ?there sosa:madeBySensor :sensor1; sosa:observedProperty ?q; sosa:hasSimpleResult ?b }"""


@dataclass
class Workload:
    title: str
    query: str
    graph: str
    turtle: bytes
    # For each of the two streams, the rows that it sends in turn, without their times.
    streams: list[list[dict[str, object]]]

    def readings(self, number: int, millis: int) -> bytes:
        rows = ({**rows[number % len(rows)], "time": millis} for rows in self.streams)
        return "".join(json.dumps(row) + "\n" for row in rows).encode()


def generated() -> Workload:
    rng, kinds = random.Random(1), ["Load", "Speed", "Count", "Delay", "Noise"]
    lines = [
        "@prefix : <urn:generated:> . @prefix sosa: <http://www.w3.org/ns/sosa/> ."
    ]
    lines += (
        f":sensor{n} sosa:observes :{kind}{n} . :{kind}{n} a :{kind}; sosa:hasFeatureOfInterest :road{n} ."
        for n in range(ROADS)
        for kind in kinds
    )

    def row(n: int) -> dict[str, object]:
        return {"service": f"sensor{n}", **{kind: rng.randrange(100) for kind in kinds}}

    streams = [[row(n) for _ in range(2_000)] for n in range(2)]
    turtle = "\n".join(lines).encode()
    return Workload("Generated data", QUERY, "urn:generated:roads", turtle, streams)


def citybench(folder: Path) -> Workload:
    with (folder / "aarhus/trafficMetaData.csv").open(encoding="utf-8") as file:
        metres = {
            row["REPORT_ID"]: int(row["DISTANCE_IN_METERS"])
            for row in csv.DictReader(file)
        }

    def rows(road: str) -> list[dict[str, object]]:
        with (folder / f"aarhus/week/traffic-{road}.csv").open() as file:
            return [
                {
                    "service": f"AarhusTrafficData{road}",
                    "AvgSpeed": int(row["avgSpeed"]),
                    "VehicleCount": int(row["vehicleCount"]),
                    "MeasureTime": int(row["avgMeasuredTime"]),
                    "CongestionLevel": int(row["vehicleCount"]) / metres[road],
                    "EstimatedTime": metres[road] / max(1, int(row["avgSpeed"])),
                }
                for row in csv.DictReader(file)
            ]

    return Workload(
        "CityBench's Q1",
        (folder / "citybench-queries/csparql/Q1.txt").read_text(),
        "http://127.0.0.1:9000/WebGlCity/RDF/SensorRepository.rdf",
        (folder / "ces/SensorRepository.n3").read_bytes(),
        [rows("182955"), rows("158505")],
    )


@contextmanager
def serving(
    binary: Path, work: Workload, copies: int, differ: bool = False
) -> Iterator[Server]:
    # Beside the binary, since a temporary folder is often in memory, where a sync costs nothing.
    with (
        tempfile.TemporaryDirectory(dir=binary.parent) as folder,
        Server(binary, Path(folder, "data")) as server,
    ):
        connection = server.connect()
        connection.request(
            "PUT",
            f"/store?graph={work.graph}",
            work.turtle,
            {"content-type": "text/turtle"},
        )
        if (reply := connection.getresponse()).status != 201:
            raise SystemExit(f"the graph was refused: {reply.read().decode()}")
        for n in range(copies):
            text = f"REGISTER QUERY q{n} AS {work.query}" + (
                f" LIMIT {1_000 + n}" if differ else ""
            )
            # By default a window would also wait for the latency that its sensors declare.
            text += " wait 2ms"
            post(
                server.connect(), "requests", "application/sparql-query", text.encode()
            )
        yield server


def cpu_millis(server: Server) -> float:
    """By the process's CPU clock, which is finer than the ticks of /proc."""
    return time.clock_gettime(~server.process.pid << 3 | 2) * 1_000


def send_live(server: Server, work: Workload, first: int, seconds: int) -> None:
    """One reading a second from each stream, dated as it is sent."""
    connection = server.connect()
    for second in range(first, first + seconds):
        time.sleep(max(0, second + 0.5 - time.time()))
        post_events(connection, work.readings(second, int(time.time() * 1_000)))


def cost(binary: Path, work: Workload, seconds: int) -> None:
    print(f"Server CPU for each second of live input, over {seconds} s")
    spent: dict[str, float] = {}
    for title, copies, differ in [
        ("no query", 0, False),
        ("one", 1, False),
        (f"{COPIES} copies", COPIES, False),
        (f"{COPIES} that differ in their LIMIT", COPIES, True),
    ]:
        with serving(binary, work, copies, differ) as server:
            first = int(time.time()) + 1
            send_live(server, work, first, WARM_UP)
            cpu, matches = cpu_millis(server), server.matches()
            send_live(server, work, first + WARM_UP, seconds)
            spent[title] = (cpu_millis(server) - cpu) / seconds
            rows = (server.matches() - matches) / seconds
        ratio = f", {spent[title] / spent['one']:.1f} times one" if copies > 1 else ""
        print(f"  {title}: {spent[title]:.2f} ms for {rows:.0f} rows{ratio}")


def delay(binary: Path, work: Workload, copies: int, seconds: int) -> None:
    with serving(binary, work, copies) as server, ThreadPoolExecutor(1) as pool:
        feeds = selectors.DefaultSelector()
        for n in range(copies):
            feed = socket.create_connection(("127.0.0.1", server.port))
            call = f"GET /api/v1/requests/q{n}/matches HTTP/1.0\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n"
            feed.sendall(call.encode())
            feeds.register(feed, selectors.EVENT_READ, (feed, []))
        sender = pool.submit(send_live, server, work, int(time.time()) + 1, seconds)
        # Nothing is parsed until the end, so that the reader does not hold up its own clock.
        while not sender.done():
            for key, _ in feeds.select(0.2):
                key.data[1].append((key.data[0].recv(1 << 16), time.time()))
        sender.result()
        delays: list[float] = []
        for key in feeds.get_map().values():
            unread = b""
            for chunk, came in key.data[1]:
                *lines, unread = (unread + chunk).split(b"\n")
                ends = (
                    json.loads(line[5:])["end"]
                    for line in lines
                    if line.startswith(b"data:")
                )
                delays += (
                    came - datetime.fromisoformat(end).timestamp() for end in ends
                )
            key.data[0].close()
    delays.sort()
    median, high = (1_000 * delays[int(len(delays) * share)] for share in (0.5, 0.99))
    print(
        f"  {copies} running: median {median:.1f} ms, 99th percentile {high:.1f} ms, of {len(delays):,} rows"
    )


def memory(binary: Path, work: Workload, hours: int) -> None:
    with serving(binary, work, COPIES) as server:
        connection, sizes = server.connect(), []
        for minute in range(60 * hours):
            seconds = range(60 * minute, 60 * minute + 60, RANGE)
            rows = (
                work.readings(at // RANGE, 1_700_000_000_000 + 1_000 * at)
                for at in seconds
            )
            post_events(connection, b"".join(rows))
            if minute % 60 == 59:
                sizes.append(server.megabytes("VmRSS"))
        print(
            f"{COPIES} copies on {hours} hours of recorded readings, {RANGE} s apart: {server.matches():,} rows"
        )
        print(f"  resident MB after each hour: {sizes}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seconds", type=int, default=30, help="of each live run")
    parser.add_argument(
        "--hours", type=int, default=8, help="of event time in the memory run"
    )
    arguments = parser.parse_args()
    work = citybench(arguments.folder) if arguments.folder else generated()
    print(work.title)
    cost(arguments.binary, work, arguments.seconds)
    print(
        "From a window's end to its rows at their subscribers, the write to disk included"
    )
    for copies in (1, COPIES):
        delay(arguments.binary, work, copies, arguments.seconds)
    memory(arguments.binary, work, arguments.hours)


if __name__ == "__main__":
    main()
