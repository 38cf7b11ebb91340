"""Readings over HTTP: in batches of each format, and one to a call."""

import io
import selectors
import socket
import time
from collections.abc import Iterator

import polars
import sensors
from server import NDJSON, SECRET, Server
from trial import START, Row, Setting, need, rate

BATCH = 1_000
CALLS = 30_000
FORMATS = {
    "Flat JSON": (sensors.flat, NDJSON, ""),
    "Nested JSON through a mapping": (sensors.nested, NDJSON, "?mapping=vendor"),
    "SenML": (sensors.senml, "application/senml+json", ""),
}


def parsing_cost(bodies: list[bytes]) -> float:
    """Polars's CPU time, with all the bodies as one."""
    text, began = io.BytesIO(b"\n".join(bodies)), time.process_time()
    polars.read_ndjson(text)
    return time.process_time() - began


def batch_cost(
    setting: Setting, name: str, fleet: int, sent: list[sensors.Reading]
) -> tuple[float, list[bytes]]:
    spell, media_type, query = FORMATS[name]
    parts = (map(spell, sent[at : at + BATCH]) for at in range(0, len(sent), BATCH))
    bodies = [
        ("\n".join(part) if media_type == NDJSON else f"[{','.join(part)}]").encode()
        for part in parts
    ]
    with Server(setting, name) as server:
        sensors.set_up(server, fleet)
        server.api("PUT", "mappings/vendor", sensors.MAPPING)
        cost = server.cost(
            lambda: [server.send(one, media_type, query) for one in bodies]
        )
        need(server.matches() == sensors.count_matches(sent), f"{name}: wrong matches")
    return cost, bodies


def batches(setting: Setting) -> Iterator[Row]:
    fleet, count = setting.size(100, 10_000), 2_000_000
    sent = sensors.readings(fleet, count)
    first, *others = FORMATS
    flat, bodies = batch_cost(setting, first, fleet, sent)
    peer = min(parsing_cost(bodies) for _ in range(3))
    yield Row(
        f"{first}, durable, in batches of {BATCH:,} from {fleet:,} sensors",
        f"{rate(count, flat)} a CPU-second: {flat / peer:.1f} times the cost",
        f"Polars parses {rate(count, peer)}",
        "2 times",
        flat <= 2 * peer,
    )
    for name in others:
        cost, _ = batch_cost(setting, name, fleet, sent)
        ours = f"{rate(count, cost)}: {cost / flat:.1f} times the cost"
        yield Row(
            f"{name}, {fleet:,} sensors", ours, first, "2 times", cost <= 2 * flat
        )


def make_calls(port: int, connections: int, texts: list[bytes]) -> None:
    """Each connection makes its next call once its last has been answered."""
    selector, unsent, unanswered = selectors.DefaultSelector(), texts[::-1], len(texts)
    links = [socket.create_connection(("127.0.0.1", port)) for _ in range(connections)]
    for link in links:
        selector.register(link, selectors.EVENT_READ, link)
        link.sendall(unsent.pop())
    while unanswered:
        for key, _ in selector.select():
            # A reply is short, and is written in one piece.
            reply = key.data.recv(65_536)
            need(reply.startswith(b"HTTP/1.1 200"), f"refused: {reply!r}")
            unanswered -= 1
            if unsent:
                key.data.sendall(unsent.pop())
    for link in links:
        link.close()


def http_call(line: str, token: str, body: str = "") -> bytes:
    return (
        f"{line} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {SECRET}{token}\r\n"
        f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}"
    ).encode()


def calls(setting: Setting) -> Iterator[Row]:
    fleet, connections = setting.size(100, 10_000), setting.size(1, 64)
    count = setting.size(CALLS // 4, CALLS * 2)
    settings = {
        "limits_calls_per_second": "1000000",
        "tokens_admin_role": "admin",
        "tokens_admin_secret": f"{SECRET}admin",
        "tokens_limited_role": "ingest",
        "tokens_limited_secret": f"{SECRET}limited",
        "tokens_limited_streams": "services/s*",
    }
    with Server(setting, **settings) as server:
        sensors.set_up(server, fleet)

        def cost_of(texts: list[bytes]) -> float:
            return server.cost(lambda: make_calls(server.port, connections, texts))

        matches = 0
        for number, token in enumerate(["admin", "limited"]):
            sent = sensors.readings(fleet, count, START + number * count)
            bodies = map(sensors.flat, sent)
            health = cost_of([http_call("GET /healthz", token)] * count)
            cost = cost_of(
                [http_call("POST /api/v1/events", token, one) for one in bodies]
            )
            matches += sensors.count_matches(sent)
            need(server.matches() == matches, "wrong matches")
            yield Row(
                f"One reading a call, on {connections} connection(s), with the {token} token",
                f"{rate(count, cost)} a CPU-second: {cost / health:.1f} times the cost",
                f"`/healthz` {rate(count, health)}",
                "2 times",
                cost <= 2 * health,
            )
