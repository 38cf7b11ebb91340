"""A real server on loopback, and what the kernel counts of a process."""

import http.client
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from trial import Setting, need, wait_until

NDJSON = "application/x-ndjson"
SECRET = "generated-benchmark-secret-of-"
# A body holds so many services.
REGISTERED_AT_ONCE = 50_000


def cpu_seconds(process: int) -> float:
    """Of all its threads, by the process's own CPU clock."""
    return time.clock_gettime(~process << 3 | 2)


def lines(rows: Iterable[object]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


class Server:
    def __init__(self, setting: Setting, name: str = "data", **settings: str) -> None:
        """`settings` are named as their variables are, in lower case and without the prefix."""
        self.program, self.data = setting.program, setting.scratch / name
        own = {f"EVENTLOOM_{key.upper()}": value for key, value in settings.items()}
        self.environment = os.environ | own
        self.start()

    def start(self) -> None:
        log = self.data.with_suffix(".log")
        command = [str(self.program), "serve", "--listen", "127.0.0.1:0"]
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*command, "--data", str(self.data)],
                stderr=output,
                env=self.environment,
            )

        def address() -> re.Match[str] | None:
            need(self.process.poll() is None, f"it stopped: {log.read_text()}")
            return re.search(r"listening on \S+:(\d+)", log.read_text())

        wait_until(address, "the server to listen", 900)
        found = address()
        assert found
        self.port = int(found[1])
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def call(
        self, method: str, path: str, body: bytes = b"", media_type: str = NDJSON
    ) -> bytes:
        headers = {"content-type": media_type, "authorization": f"Bearer {SECRET}admin"}
        self.connection.request(method, path, body, headers)
        response = self.connection.getresponse()
        reply = response.read()
        need(response.status < 300, f"{method} {path}: {reply[:500].decode()}")
        return reply

    def api(self, method: str, route: str, document: object = None) -> Any:
        body = b"" if document is None else json.dumps(document).encode()
        return json.loads(
            self.call(method, f"/api/v1/{route}", body, "application/json")
        )

    def register(self, services: list[dict[str, Any]]) -> None:
        for first in range(0, len(services), REGISTERED_AT_ONCE):
            part = services[first : first + REGISTERED_AT_ONCE]
            self.call("POST", "/api/v1/services", lines(part))

    def detect(self, requests: str) -> None:
        self.call("POST", "/api/v1/requests", requests.encode(), "text/plain")

    def send(self, body: bytes, media_type: str = NDJSON, query: str = "") -> int:
        """Gives the number of readings that were accepted."""
        counts = json.loads(
            self.call("POST", f"/api/v1/events{query}", body, media_type)
        )
        need(not counts["invalid"] + counts["unrouted"], f"set aside: {counts}")
        return int(counts["accepted"])

    def matches(self) -> int:
        requests = self.api("GET", "requests?brief=true")["requests"]
        return sum(request["matches"] for request in requests)

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.process.pid)

    def cost(self, work: Callable[[], object]) -> float:
        """The CPU time that it spends meanwhile."""
        before = self.cpu_seconds()
        work()
        return self.cpu_seconds() - before

    def memory(self, field: str = "VmRSS") -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1_024 * int(status.split(f"{field}:")[1].split()[0])
