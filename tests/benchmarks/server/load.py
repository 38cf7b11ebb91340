"""Puts generated load on a real server, and reports its throughput, latency and memory.

It needs Linux, for /proc. Bodies are prepared beforehand, so that the generator leaves the CPU to the server.
"""

import argparse
import http.client
import json
import os
import random
import selectors
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Self

SERVICES = 1_000
REQUESTS = 500
SENDERS = 4
# In a batch of the throughput run, each of a sender's services has this many readings.
INSTANTS = 4
# So many different bodies are sent in turn.
BODIES = 97
LIVE_RATE = 10_000
LIVE_BATCH = 100
SUBSCRIBERS = 50
PATTERNS = [
    "speed@{a} < 10",
    "seq(speed@{a} > 95, speed@{b} < 2) within 10s",
    "all(speed@{a} < 3, speed@{b} < 3) within 5s",
    "avg(speed@{a} over 30s) < 38",
    "seq(speed@{a} < 1, no speed@{b} > 80 for 5s)",
]


class Server:
    def __init__(self, binary: Path, data: Path) -> None:
        command = [str(binary), "serve", "--listen", "127.0.0.1:0", "--data", str(data)]
        environment = {**os.environ, "EVENTLOOM_LIMITS_CALLS_PER_SECOND": "1000000"}
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=environment
        )
        assert self.process.stderr is not None
        said = []
        for line in self.process.stderr:
            said.append(line)
            if "listening on " in line:
                self.port = int(
                    line.split("listening on ")[1].split()[0].rsplit(":", 1)[1]
                )
                threading.Thread(target=self.process.stderr.read, daemon=True).start()
                return
        raise SystemExit("the server did not start:\n" + "".join(said))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port)

    def cpu_seconds(self) -> float:
        fields = (
            Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        )
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field: str) -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return round(
            next(int(line.split()[1]) for line in lines if line.startswith(field))
            * 1024
            / 1e6
        )

    def set_up(self) -> None:
        services = [
            {"id": f"s{n}", "feature": f"road{n}", "observes": ["speed"]}
            for n in range(SERVICES)
        ]
        post(
            self.connect(),
            "services",
            "application/json",
            json.dumps(services).encode(),
        )
        requests = (
            f"detect r{n}: "
            + PATTERNS[n % len(PATTERNS)].format(a=f"road{2 * n}", b=f"road{2 * n + 1}")
            for n in range(REQUESTS)
        )
        post(self.connect(), "requests", "text/plain", "\n".join(requests).encode())

    def matches(self) -> int:
        connection = self.connect()
        connection.request("GET", "/api/v1/requests")
        return sum(
            request["matches"]
            for request in json.load(connection.getresponse())["requests"]
        )


def post(
    connection: http.client.HTTPConnection, route: str, media_type: str, body: bytes
) -> bytes:
    connection.request("POST", f"/api/v1/{route}", body, {"content-type": media_type})
    response = connection.getresponse()
    reply = response.read()
    if response.status >= 300:
        raise SystemExit(f"POST {route} gave {response.status}: {reply.decode()}")
    return reply


def post_events(connection: http.client.HTTPConnection, body: bytes) -> None:
    counts = json.loads(post(connection, "events", "application/x-ndjson", body))
    if counts["accepted"] != counts["read"]:
        raise SystemExit(f"not every reading was accepted: {counts}")


def instants(services: range) -> list[list[bytes]]:
    """Each is one reading of every service, cut where the time goes."""
    rng = random.Random(services.start)
    row = '{{"service":"s{}","time":@,"speed":{:.1f}}}\n'
    bodies = (
        "".join(row.format(n, rng.uniform(0, 100)) for n in services)
        for _ in range(BODIES)
    )
    return [body.encode().split(b"@") for body in bodies]


def throughput(binary: Path, data: Path, millions: int) -> None:
    share, steps = SERVICES // SENDERS, 1_000_000 // SERVICES
    prepared = [instants(range(n * share, (n + 1) * share)) for n in range(SENDERS)]
    with Server(binary, data) as server, ThreadPoolExecutor(SENDERS) as pool:
        server.set_up()

        def send(sender: int, million: int) -> None:
            connection = server.connect()
            for first in range(million * steps, (million + 1) * steps, INSTANTS):
                seconds = range(first, first + INSTANTS)
                parts = (
                    str(1_700_000_000 + at).encode().join(prepared[sender][at % BODIES])
                    for at in seconds
                )
                post_events(connection, b"".join(parts))

        began, cpu, memory = time.perf_counter(), server.cpu_seconds(), []
        for million in range(millions):
            list(pool.map(send, range(SENDERS), [million] * SENDERS))
            memory.append(server.megabytes("VmRSS"))
        seconds, cpu = time.perf_counter() - began, server.cpu_seconds() - cpu
        print(
            f"{millions} million events in JSON batches of {share * INSTANTS}, from {SENDERS} senders"
        )
        print(
            f"  durable events a second: {millions * 1e6 / seconds:,.0f}, with {server.matches():,} matches"
        )
        print(f"  server CPU for each event: {cpu / millions:.2f} µs")
        print(
            f"  resident MB after each million: {memory}; peak {server.megabytes('VmHWM')}"
        )
    size, began = (
        sum(file.stat().st_size for file in data.rglob("*")),
        time.perf_counter(),
    )
    with Server(binary, data) as server:
        print(
            f"  restart after kill -9, on {size / 1e6:.0f} MB: {time.perf_counter() - began:.1f} s"
        )


def subscribe(server: Server) -> selectors.BaseSelector:
    """To requests that match on one reading, so that a match's `end` names that reading."""
    selector = selectors.DefaultSelector()
    for n in range(0, SUBSCRIBERS * len(PATTERNS), len(PATTERNS)):
        feed = socket.create_connection(("127.0.0.1", server.port))
        call = f"GET /api/v1/requests/r{n}/matches HTTP/1.0\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n"
        feed.sendall(call.encode())
        selector.register(feed, selectors.EVENT_READ, (feed, bytearray()))
    return selector


def latency(binary: Path, data: Path, seconds: int) -> None:
    groups = [
        instants(range(first, first + LIVE_BATCH))
        for first in range(0, SERVICES, LIVE_BATCH)
    ]
    due: dict[int, float] = {}
    delays: list[float] = []
    with Server(binary, data) as server, ThreadPoolExecutor(SENDERS) as pool:
        server.set_up()
        feeds, began, cpu = subscribe(server), time.time() + 0.5, server.cpu_seconds()

        def send(sender: int) -> None:
            # A delay counts from when a batch was due, so a stall is charged to all the batches behind it.
            connection = server.connect()
            for number in range(sender, seconds * LIVE_RATE // LIVE_BATCH, SENDERS):
                moment = began + number * LIVE_BATCH / LIVE_RATE
                due[int(moment * 1_000)] = moment
                pieces = groups[number % len(groups)][number // len(groups) % BODIES]
                time.sleep(max(0, moment - time.time()))
                post_events(connection, str(int(moment * 1_000)).encode().join(pieces))

        senders = [pool.submit(send, sender) for sender in range(SENDERS)]
        while (ready := feeds.select(1)) or not all(
            sender.done() for sender in senders
        ):
            now = time.time()
            for key, _ in ready:
                feed, unread = key.data
                chunk = feed.recv(1 << 16)
                if not chunk:
                    raise SystemExit("the server has closed a feed")
                *lines, unread[:] = (unread + chunk).split(b"\n")
                ends = (
                    json.loads(line[5:])["end"]
                    for line in lines
                    if line.startswith(b"data:")
                )
                delays += (
                    now - due[round(datetime.fromisoformat(end).timestamp() * 1_000)]
                    for end in ends
                )
        for sender in senders:
            sender.result()
        delays.sort()
        median, high = (
            1_000 * delays[int(len(delays) * share)] for share in (0.5, 0.99)
        )
        print(
            f"{LIVE_RATE:,} events a second for {seconds} s in batches of {LIVE_BATCH}, to {SUBSCRIBERS} live feeds"
        )
        print(
            f"  reading to subscriber: median {median:.1f} ms, 99th percentile {high:.1f} ms, of {len(delays):,}"
        )
        print(f"  server CPU: {(server.cpu_seconds() - cpu) / seconds:.0%} of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument(
        "--millions", type=int, default=10, help="of events in the throughput run"
    )
    parser.add_argument("--seconds", type=int, default=30, help="of the latency run")
    arguments = parser.parse_args()
    print(f"Generated data: {SERVICES:,} services and {REQUESTS} requests")
    # Beside the binary, since a temporary folder is often in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=arguments.binary.parent) as folder:
        throughput(arguments.binary, Path(folder, "throughput"), arguments.millions)
        latency(arguments.binary, Path(folder, "latency"), arguments.seconds)


if __name__ == "__main__":
    main()
