"""Measures corrections and delays on three generated networks, and what late readings cost a long window.

The command fails if a target is missed, or if the matches that stand in the end are not the right ones.
"""

import argparse
import json
import random
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from load import Server, post, post_events

TARGET_CORRECTED = 0.001
TARGET_MEDIAN_MS = 3
TARGET_COST = 2
PERIOD_MS = 10
# By request, how many readings a match rests on.
READINGS = {"threshold": 1, "pair": 2, "window": 20}
SERVICES = b"""{"id": "a", "feature": "a", "observes": "v"}
{"id": "b", "feature": "b", "observes": "v"}"""
REQUESTS = b"""detect threshold: v@a >= 0 as x
detect pair: sum(v@a, v@b over 10ms) as x
detect window: sum(v@a, v@b over 100ms) as x"""
# In seconds. The tail is Pareto's: the median is 32 ms, 1% take over 430 ms, and 0.1% over 2 s.
NETWORKS: dict[str, Callable[[random.Random], float]] = {
    "LAN, 0 to 2 ms": lambda rng: rng.uniform(0, 0.002),
    "200 to 400 ms": lambda rng: rng.uniform(0.2, 0.4),
    "heavy tail": lambda rng: min(0.02 * rng.paretovariate(1.5), 10),
}
# Longer than late readings are gathered.
SETTLE = 7

Entry = tuple[float, dict[str, Any]]


def follow(server: Server, request: str) -> list[Entry]:
    """Gives a list that is filled with the entries of a request's stream, each with when it came."""
    feed = socket.create_connection(("127.0.0.1", server.port))
    head = f"GET /api/v1/requests/{request}/matches HTTP/1.0\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n"
    feed.sendall(head.encode())
    entries: list[Entry] = []

    def listen() -> None:
        for line in feed.makefile("rb"):
            if line.startswith(b"data:"):
                entries.append((time.time(), json.loads(line[5:])))

    threading.Thread(target=listen, daemon=True).start()
    return entries


def end_of(entry: dict[str, Any]) -> int:
    return round(datetime.fromisoformat(entry["end"]).timestamp() * 1_000)


def network(binary: Path, name: str, warm_up: int, seconds: int, seed: int) -> bool:
    with tempfile.TemporaryDirectory() as data, Server(binary, Path(data)) as server:
        connection, rng = server.connect(), random.Random(seed)
        post(connection, "services", "application/json", SERVICES)
        post(connection, "requests", "text/plain", REQUESTS)
        streams = {one: follow(server, one) for one in READINGS}
        began = int(time.time() * 1_000) + 500
        times = range(began, began + (warm_up + seconds) * 1_000, PERIOD_MS // 2)
        sent: dict[int, float] = {}
        for due, number, instant in sorted(
            (instant / 1_000 + NETWORKS[name](rng), number, instant)
            for number, instant in enumerate(times)
        ):
            row = json.dumps({"service": "ab"[number % 2], "time": instant, "v": 1})
            time.sleep(max(0, due - time.time()))
            sent[instant] = time.time()
            post_events(connection, row.encode())
        time.sleep(SETTLE)
        patience = time.time() + 60
        while end_of(streams["window"][-1][1]) < times[-1] and time.time() < patience:
            time.sleep(1)

    is_met, measured = True, times[warm_up * 1_000 // times.step :]
    for request, entries in streams.items():
        by_end: dict[int, list[Entry]] = {}
        for came, entry in entries:
            by_end.setdefault(end_of(entry), []).append((came, entry))
        ends = measured[::2] if request == "threshold" else measured
        wrong = sum(
            end not in by_end
            or by_end[end][-1][1]["values"] != {"x": READINGS[request]}
            for end in ends
        )
        given = [(end, by_end[end]) for end in ends if end in by_end]
        share = sum(len(revisions) > 1 for _, revisions in given) / len(given)
        delays = [(revisions[0][0] - sent[end]) * 1_000 for end, revisions in given]
        median, tail = (
            statistics.median(delays),
            statistics.quantiles(delays, n=100)[-1],
        )
        print(
            f"{name:15} {request:10} {len(given):6} matches, {wrong} wrong in the end, {share:6.2%} corrected; "
            f"to the subscriber: median {median:7.1f} ms, 99% {tail:7.1f} ms"
        )
        is_slow = request == "threshold" and median > TARGET_MEDIAN_MS
        is_met &= wrong == 0 and share < TARGET_CORRECTED and not is_slow
    return is_met


def cost(binary: Path, late: float, seed: int) -> float:
    """The CPU-seconds for ten days of readings, one a second, of which a share come 2 to 30 minutes late."""
    rng, count, batch = random.Random(seed), 864_000, 100
    order = sorted(
        range(count),
        key=lambda n: n + (rng.randint(120, 1_800) if rng.random() < late else 0),
    )
    rows = [f'{{"service":"a","time":{1_700_000_000 + n},"v":{n % 97}}}' for n in order]
    with tempfile.TemporaryDirectory() as data, Server(binary, Path(data)) as server:
        connection = server.connect()
        post(connection, "services", "application/json", SERVICES)
        post(connection, "requests", "text/plain", b"detect r: avg(v@a over 1d) > 90")
        before = server.cpu_seconds()
        for first in range(0, count, batch):
            post_events(connection, "\n".join(rows[first : first + batch]).encode())
        time.sleep(SETTLE)
        return server.cpu_seconds() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--warm-up", type=int, default=25, help="in seconds")
    parser.add_argument("--seconds", type=int, default=35)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    in_order, late = (cost(options.binary, share, options.seed) for share in (0, 0.1))
    print(
        f"avg over 1d: {in_order:.2f} CPU-s in order, {late:.2f} with 10% late: {late / in_order:.2f} times"
    )
    met = [
        network(options.binary, name, options.warm_up, options.seconds, options.seed)
        for name in NETWORKS
    ]
    if not all(met) or late > TARGET_COST * in_order:
        raise SystemExit("a target is missed")


if __name__ == "__main__":
    main()
