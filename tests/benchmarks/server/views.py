"""Times the dashboard's routes on a large generated server, while matches flow."""

import argparse
import json
import statistics
import tempfile
import threading
import time
from pathlib import Path

from load import Server, post, post_events

FEATURES = 4_500
COMPLEX = 1_000
MATCH_RATE = 1_000
BATCH = 50
ROUNDS = 21
SLOW = "detect slow for each $road in Road: speed@$road < 20 require accuracy >= 90% clear after 1m"
TRIED = b"detect x for each $road in Road: avg(speed@$road over 1m) < 9"
CALLS = [
    ("overview", None),
    ("directory?q=road12&sort=status", None),
    ("directory?limit=20000", None),
    ("services/s7-0", None),
    ("services/s7-0/readings?last=300", None),
    ("requests?brief=true", None),
    ("requests/slow?limit=25", None),
    ("requests/slow/history?key=road7", None),
    ("requests/slow/matches?last=50", None),
    ("requests/slow/matches?last=50&key=road7", None),
    ("alarms?state=active&limit=50", None),
    ("vocabulary?kind=feature&property=speed&q=12", None),
    ("hierarchy", None),
    ("hierarchy?focus=s7-0", None),
    ("hierarchy?q=road12", None),
    ("trials", TRIED),
    ("trials?replay=1h", TRIED),
]


def set_up(server: Server) -> None:
    sensors = [
        {
            "id": f"s{n}-{twin}",
            "feature": f"road{n}",
            "class": "Road",
            "location": [56 + n // 70 / 1e3, 10 + n % 70 / 1e3],
            "observes": ["speed"],
            "qos": {"accuracy": 0.99 - twin / 20},
        }
        for n in range(FEATURES)
        for twin in range(2)
    ]
    jam = "all(speed@road{} < 20, speed@road{} < 20) within 1m"
    vendors = [{"id": f"c{n}", "pattern": jam.format(n, n + 1)} for n in range(COMPLEX)]
    body = json.dumps([*sensors, *vendors]).encode()
    post(server.connect(), "services", "application/json", body)
    post(server.connect(), "requests", "text/plain", SLOW.encode())


def send(server: Server, stop: threading.Event) -> None:
    """Every reading is a match."""
    connection, began, sent = server.connect(), time.time(), 0
    while not stop.wait(max(0, began + sent / MATCH_RATE - time.time())):
        row = '{{"service":"s{}-0","time":{},"speed":5}}\n'
        now = int(time.time() * 1_000)
        rows = (row.format(n % FEATURES, now) for n in range(sent, sent + BATCH))
        post_events(connection, "".join(rows).encode())
        sent += BATCH


def measure(server: Server, route: str, body: bytes | None) -> None:
    connection, times = server.connect(), []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        connection.request("POST" if body else "GET", f"/api/v1/{route}", body)
        response = connection.getresponse()
        reply = response.read()
        times.append(1_000 * (time.perf_counter() - began))
        if response.status != 200:
            raise SystemExit(f"{route} gave {response.status}: {reply.decode()}")
    print(f"{statistics.median(times):8.1f} ms {len(reply) / 1e3:8.1f} kB  {route}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seconds", type=int, default=60, help="of matches beforehand")
    arguments = parser.parse_args()
    print(
        f"Generated data: {2 * FEATURES + COMPLEX:,} services, {FEATURES:,} instances"
    )
    stop = threading.Event()
    with (
        tempfile.TemporaryDirectory(dir=arguments.binary.parent) as folder,
        Server(arguments.binary, Path(folder, "data")) as server,
    ):
        set_up(server)
        sender = threading.Thread(target=send, args=(server, stop), daemon=True)
        sender.start()
        time.sleep(arguments.seconds)
        began, before = time.perf_counter(), server.matches()
        for route, body in CALLS:
            measure(server, route, body)
        rate = (server.matches() - before) / (time.perf_counter() - began)
        print(f"Medians of {ROUNDS} calls, during {rate:,.0f} matches a second")
        stop.set()
        sender.join()


if __name__ == "__main__":
    main()
