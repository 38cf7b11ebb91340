"""Sending readings and following matches, at little cost to the machine that is measured."""

import http.client
import json
import re
import socket
import threading
import time
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import NamedTuple, Self

from processes import Process, reply_of, wait_for
from workloads import HEADER, REQUEST

MATCHES = f"/api/v1/requests/{REQUEST}/matches"
MATCH = re.compile(rb'"key":"([^"]+)".*?"end":"([^"]+)"')


class Sender:
    """Repeats a batch until it is acknowledged, at the next gateway if this one fails."""

    def __init__(self, gateways: list[Process]) -> None:
        self.connections = [gateway.connect() for gateway in gateways]

    def send(self, rows: bytes) -> None:
        counts = json.loads(
            wait_for("an acknowledgement", lambda: self.attempt(HEADER + rows))
        )
        if counts["accepted"] + counts["duplicate"] != counts["read"]:
            raise SystemExit(f"not every reading was accepted: {counts}")

    def attempt(self, body: bytes) -> bytes | None:
        try:
            self.connections[0].request(
                "POST", "/api/v1/events", body, {"content-type": "text/csv"}
            )
            return reply_of(self.connections[0])
        except (OSError, http.client.HTTPException):
            self.connections[0].close()
            self.connections.append(self.connections.pop(0))
            return None

    def send_at(self, millisecond: int, instant: list[bytes]) -> None:
        """Dated when it is due, so a stall is charged to all the batches behind it."""
        time.sleep(max(0, millisecond / 1_000 - time.time()))
        self.send(str(millisecond).encode().join(instant))


class Arrival(NamedTuple):
    key: bytes
    # In Unix seconds, both.
    end: float
    time: float


def stored_matches(gateway: Process) -> int:
    return int(gateway.get(f"{MATCHES}?after=now")["next"])


@cache
def seconds_of(text: bytes) -> float:
    return datetime.fromisoformat(text.decode()).timestamp()


class Feed:
    """The live feed of matches, from now on."""

    def __init__(self, gateway: Process) -> None:
        self.arrivals: list[Arrival] = []
        self.after = stored_matches(gateway)
        self.socket = socket.create_connection(("127.0.0.1", gateway.port))
        self.socket.sendall(
            f"GET {MATCHES}?after={self.after} HTTP/1.0\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n".encode()
        )
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.reader.join()
        self.socket.close()

    def read(self) -> None:
        unread = b""
        while chunk := self.socket.recv(1 << 18):
            now = time.time()
            lines, _, unread = (unread + chunk).rpartition(b"\n")
            self.arrivals += [
                Arrival(key, seconds_of(end), now) for key, end in MATCH.findall(lines)
            ]
