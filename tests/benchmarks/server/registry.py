"""Measures a critical request's delay while many sensors are registered, listed, edited and given a `for each`.

The critical sensor and its subscriber are a process of their own, so that large bodies here do not delay them.
The command fails if a match is missing, or a delay is over the target.
"""

import argparse
import json
import multiprocessing
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from pathlib import Path

from load import Server, post, post_events

TARGET_MS = 100
PERIOD = 0.01
# Long enough for a checkpoint to begin and end.
REST = 8
CRITICAL = b"detect fire: smoke@hall >= 0 as number priority critical"
EACH = b"detect slow for each $road in Road: speed@$road < 20"
SERVICE_LISTS = ["services", "directory?limit=20000", "streams"]
SUMMARIES = ["overview", "load", "requests", "/metrics"]


def probe(port: int, pipe: Connection) -> None:
    """Sends numbered readings until it is told to stop, and answers with when each was due and its match came."""
    feed = socket.create_connection(("127.0.0.1", port))
    feed.sendall(
        b"GET /api/v1/requests/fire/matches HTTP/1.0\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n"
    )
    due: list[float] = []
    seen: dict[int, float] = {}

    def listen() -> None:
        for line in feed.makefile("rb"):
            if line.startswith(b"data:"):
                seen[int(json.loads(line[5:])["values"]["number"])] = time.time()

    threading.Thread(target=listen, daemon=True).start()
    connection, began = HTTPConnection("127.0.0.1", port), time.time() + 0.2
    while not pipe.poll():
        # A delay counts from when a reading was due, so a stall is charged to all the readings behind it.
        moment = began + len(due) * PERIOD
        time.sleep(max(0, moment - time.time()))
        row = {"service": "detector", "time": int(moment * 1_000), "smoke": len(due)}
        due.append(moment)
        post_events(connection, json.dumps(row).encode())
    time.sleep(1)
    pipe.send([(moment, seen.get(number)) for number, moment in enumerate(due)])


def sensors(numbers: range, **changed: object) -> bytes:
    described = (
        {"id": f"s{n}", "feature": f"road{n}", "class": "Road", "observes": ["speed"]}
        for n in numbers
    )
    return json.dumps([one | changed for one in described]).encode()


def phases(server: Server, count: int) -> dict[str, Callable[[], object]]:
    def register(*bodies: bytes) -> Callable[[], object]:
        return lambda: [
            post(server.connect(), "services", "application/json", body)
            for body in bodies
        ]

    def read(routes: list[str]) -> None:
        for route in routes:
            connection = server.connect()
            connection.request("GET", route if route[0] == "/" else f"/api/v1/{route}")
            response = connection.getresponse()
            while response.read(1 << 16):
                pass
            if response.status != 200:
                raise SystemExit(f"GET {route} gave {response.status}")

    def one_by_one(**changed: object) -> Callable[[], object]:
        numbers = range(0, count, count // 100)
        return register(*(sensors(range(n, n + 1), **changed) for n in numbers))

    everyone = range(count)
    return {
        "Before": lambda: time.sleep(2),
        "Registering them in one call": register(sensors(everyone)),
        "Listing them": lambda: read(SERVICE_LISTS + SUMMARIES),
        "Editing 100, one by one": one_by_one(accuracy="90%"),
        "Editing all in one call": register(sensors(everyone, accuracy="95%")),
        "Starting a `for each`": lambda: post(
            server.connect(), "requests", "text/plain", EACH
        ),
        "Listing its instances": lambda: read(["requests/slow", *SUMMARIES]),
        "Editing 100 under it": one_by_one(accuracy="85%"),
        "At rest, with checkpoints": lambda: time.sleep(REST),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--sensors", type=int, default=100_000)
    arguments = parser.parse_args()
    print(f"{arguments.sensors:,} generated sensors")
    spans = {}
    # Beside the binary, since a temporary folder is often in memory, where a sync costs nothing.
    with (
        tempfile.TemporaryDirectory(dir=arguments.binary.parent) as folder,
        Server(arguments.binary, Path(folder)) as server,
    ):
        detector = {"id": "detector", "feature": "hall", "observes": ["smoke"]}
        body = json.dumps(detector).encode()
        post(server.connect(), "services", "application/json", body)
        post(server.connect(), "requests", "text/plain", CRITICAL)
        pipe, theirs = multiprocessing.Pipe()
        prober = multiprocessing.Process(
            target=probe, args=(server.port, theirs), daemon=True
        )
        prober.start()
        theirs.close()
        for name, act in phases(server, arguments.sensors).items():
            began = time.time()
            act()
            took = time.time() - began
            # What a call leaves to be done belongs to its phase.
            time.sleep(0.5)
            spans[name] = (began, time.time(), took)
        pipe.send(None)
        samples, memory = pipe.recv(), server.megabytes("VmHWM")

    if missing := sum(seen is None for _, seen in samples):
        raise SystemExit(f"{missing} of {len(samples)} matches have not come")
    print("| Phase | Takes | Matches | Median delay | Worst delay |")
    print("|---|--:|--:|--:|--:|")
    for name, (began, ended, took) in spans.items():
        delays = [1_000 * (seen - due) for due, seen in samples if began <= due < ended]
        print(
            f"| {name} | {took:.1f} s | {len(delays):,} | {statistics.median(delays):.1f} ms | {max(delays):.0f} ms |"
        )
    worst = max(1_000 * (seen - due) for due, seen in samples)
    print(
        f"Worst delay: {worst:.0f} ms (target: {TARGET_MS}). Peak memory: {memory} MB"
    )
    raise SystemExit(worst >= TARGET_MS)


if __name__ == "__main__":
    main()
