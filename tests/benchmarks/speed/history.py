"""Stored readings and matches: their size, and the cost of reading them."""

import selectors
import socket
import threading
import time
from collections.abc import Iterator
from functools import partial
from itertools import groupby

import roads
import sensors
from server import Server, lines
from trial import START, Row, Setting, wait_until

SEGMENT_BYTES = 4 << 20
FEEDS = 50


def compacted_size(server: Server, pattern: str) -> int:
    """Fills the log's last segment with text that compresses to nothing, and waits for compaction."""
    last = max(server.data.glob("log/*"))
    for _ in range(SEGMENT_BYTES // 100_000 + 2):
        server.send(lines([{"service": "filler", "text": "x" * 1_000}] * 100))

    def is_compacted() -> bool:
        files = server.data.glob("history/*.readings")
        return any(file.stem.split("-")[1] > last.stem for file in files)

    wait_until(is_compacted, "compaction")
    time.sleep(2)
    return sum(file.stat().st_size for file in server.data.glob(pattern))


def measure(setting: Setting) -> Iterator[Row]:
    rows = sorted(roads.week(setting), key=lambda row: row[roads.TIME])
    instants = [list(one) for _, one in groupby(rows, lambda row: row[roads.TIME])]
    sizes: list[int] = []
    services = roads.services(rows)
    for request in [
        "",
        "detect slow for each $road in RoadSegment: speed@$road < 30 as speed",
    ]:
        with Server(setting, f"data{len(sizes)}") as server:
            server.register([*services, {"id": "filler", "observes": ["text"]}])
            if request:
                server.detect(request)
            bodies = (
                (roads.HEADER + roads.as_csv(instant, week)).encode()
                for week in range(setting.size(1, 4))
                for instant in instants
            )
            query = "?service_id=%7BREPORT_ID%7D"
            readings = sum(server.send(body, "text/csv", query) for body in bodies)
            sizes.append(compacted_size(server, "history/*"))
            matches = server.matches()
            routes = [f"services/{one['id']}/readings?last=100" for one in services]
            before = server.cpu_seconds()
            for route in routes:
                server.api("GET", route)
            cost = server.cpu_seconds() - before
    reading, match = sizes[0] / readings, (sizes[1] - sizes[0]) / matches
    ours = f"{reading:.1f} bytes a reading, {match:.0f} a match"
    yield Row(
        f"Disk, for {readings:,} readings",
        ours,
        "",
        "6 and 100",
        reading <= 6 and match <= 100,
    )
    each = 1_000 * cost / len(routes)
    yield Row(
        f"One sensor's last 100 readings among {readings:,}",
        f"{each:.2f} CPU-ms",
        "",
        "Under 2 at any size",
        each < 2,
    )


def follow(links: list[socket.socket], received: list[bytes]) -> None:
    """Reads the feeds until the server has closed them."""
    selector = selectors.DefaultSelector()
    for link in links:
        selector.register(link, selectors.EVENT_READ, link)
    while selector.get_map():
        for key, _ in selector.select():
            received.append(key.data.recv(1 << 16))
            if not received[-1]:
                selector.unregister(key.data)
                key.data.close()


def has_readings(received: list[bytes], count: int) -> bool:
    return b"".join(received).count(b'"service"') >= count


def feeds(setting: Setting) -> Iterator[Row]:
    fleet, count, costs = setting.size(1_000, 10_000), 1_000_000, []
    sent = list(map(sensors.flat, sensors.readings(fleet, count, START)))
    bodies = [
        "\n".join(sent[at : at + 1_000]).encode() for at in range(0, count, 1_000)
    ]
    for followed in [0, FEEDS]:
        received: list[bytes] = []
        with Server(setting, f"data{followed}") as server:
            sensors.set_up(server, fleet)
            links = [
                socket.create_connection(("127.0.0.1", server.port))
                for _ in range(followed)
            ]
            for number, link in enumerate(links):
                link.sendall(
                    f"GET /api/v1/services/s{number}/readings?after=0 HTTP/1.1\r\n"
                    "host: localhost\r\naccept: text/event-stream\r\n\r\n".encode()
                )
            follower = threading.Thread(target=follow, args=(links, received))
            follower.start()
            before, expected = server.cpu_seconds(), followed * count // fleet
            for body in bodies:
                server.send(body)
            wait_until(partial(has_readings, received, expected), "the feeds")
            costs.append(server.cpu_seconds() - before)
        follower.join()
    ratio = costs[1] / costs[0]
    yield Row(
        f"Ingest beside {FEEDS} live feeds of one sensor each, among {fleet:,}",
        f"{ratio:.2f} times the cost",
        "The same with no feed",
        "2 times",
        ratio <= 2,
    )
