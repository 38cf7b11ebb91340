"""Real brokers and servers on loopback. It needs Linux, for /proc."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self, TypeVar

Found = TypeVar("Found")
PATIENCE = 120


def wait_for(
    what: str, attempt: Callable[[], Found | None], pause: float = 0.05
) -> Found:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            if found := attempt():
                return found
        except ConnectionError:
            pass
        time.sleep(pause)
    raise SystemExit(f"still waiting for {what} after {PATIENCE} s")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in held]


class Process:
    """One that answers HTTP on `port`."""

    def __init__(
        self, name: str, command: list[str], folder: Path, port: int = 0
    ) -> None:
        self.name, self.port, self.log = name, port, folder / f"{name}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def lives(self) -> bool:
        return self.process.poll() is None

    def announced_port(self) -> int | None:
        said = self.log.read_text()
        if not self.lives():
            raise SystemExit(f"{self.name} did not start:\n{said}")
        line, whole, _ = said.partition("listening on ")[2].partition("\n")
        return int(line.split()[0].rsplit(":", 1)[1]) if whole else None

    def cpu_seconds(self) -> float:
        fields = (
            Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        )
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def call(
        self, path: str, body: str | None = None, media_type: str = "text/plain"
    ) -> bytes | None:
        """Gives None if the call should be repeated."""
        with closing(self.connect()) as connection:
            connection.request(
                "GET" if body is None else "POST",
                path,
                body,
                {"content-type": media_type},
            )
            return reply_of(connection)

    def get(self, path: str) -> Any:
        return json.loads(wait_for(path, lambda: self.call(path)))


def reply_of(connection: http.client.HTTPConnection) -> bytes | None:
    response = connection.getresponse()
    reply = response.read()
    if response.status in (429, 503):
        return None
    if response.status >= 300:
        raise SystemExit(f"a call gave {response.status}: {reply.decode()}")
    return reply


class Deployment:
    """Its processes end with it."""

    def __init__(self, binary: Path) -> None:
        self.binary = binary
        # Beside the binary, since a temporary folder is often in memory, where a sync costs nothing.
        self.folder = Path(tempfile.mkdtemp(dir=binary.parent))
        self.brokers: list[Process] = []
        self.broker_ports: list[int] = []
        self.gateways: list[Process] = []
        self.workers: list[Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for process in self.processes():
            process.kill()
            if failure:
                print(
                    f"The end of {process.name}'s log:",
                    *process.log.read_text().splitlines()[-5:],
                    sep="\n  ",
                )
        shutil.rmtree(self.folder)

    def processes(self) -> list[Process]:
        return self.gateways + self.workers + self.brokers

    def start_brokers(self) -> None:
        ports = free_ports(9)
        self.broker_ports, monitors, routes = ports[:3], ports[3:6], ports[6:]
        peers = json.dumps([f"nats://127.0.0.1:{port}" for port in routes])
        for number in range(3):
            name = f"n{number}"
            (self.folder / f"{name}.conf").write_text(
                f"server_name: {name}\nlisten: 127.0.0.1:{self.broker_ports[number]}\n"
                f"http: 127.0.0.1:{monitors[number]}\njetstream {{ store_dir: {name} }}\n"
                f"cluster {{ name: bench, listen: 127.0.0.1:{routes[number]}, no_advertise: true, routes: {peers} }}\n"
            )
            self.brokers.append(
                Process(
                    name,
                    [nats_server(), "-c", f"{name}.conf"],
                    self.folder,
                    monitors[number],
                )
            )
        wait_for(
            "a meta leader",
            lambda: all(
                broker.get("/jsz").get("meta_cluster", {}).get("leader")
                for broker in self.brokers
            ),
        )

    def journal_leader(self) -> Process | None:
        for broker in filter(Process.lives, self.brokers):
            for account in broker.get("/jsz?accounts=true&streams=true").get(
                "account_details", []
            ):
                for stream in account.get("stream_detail", []):
                    if (
                        "journal" in stream["name"].lower()
                        and stream["cluster"].get("leader") == broker.name
                    ):
                        return broker
        return None

    def start_single_server(self) -> None:
        self.serve("server", self.gateways, [])

    def start_gateway(self) -> None:
        self.join("gateway", self.gateways, self.broker_ports)

    def start_worker(self, ports: list[int] | None = None) -> None:
        self.join("worker", self.workers, ports or self.broker_ports)

    def join(self, role: str, group: list[Process], ports: list[int]) -> None:
        name, urls = (
            f"{role}{len(group)}",
            ",".join(f"nats://127.0.0.1:{port}" for port in ports),
        )
        self.serve(name, group, ["--cluster", urls, "--role", role, "--node", name])

    def serve(self, name: str, group: list[Process], options: list[str]) -> None:
        server = Process(
            name,
            [str(self.binary), "serve", "--listen", "127.0.0.1:0", *options],
            self.folder,
        )
        group.append(server)
        server.port = wait_for(f"{name} to listen", server.announced_port)
        wait_for(f"{name} to be ready", lambda: server.call("/healthz") is not None)

    def nodes(self) -> dict[str, Any]:
        """The rows of /api/v1/cluster, by name."""
        gateway = next(filter(Process.lives, self.gateways))
        return {node["name"]: node for node in gateway.get("/api/v1/cluster")["nodes"]}

    def register(self, services: str, request: str, instances: int) -> None:
        gateway = self.gateways[0]
        wait_for(
            "the services",
            lambda: gateway.call("/api/v1/services", services, "application/json"),
        )
        wait_for("the request", lambda: gateway.call("/api/v1/requests", request))
        if self.workers:
            self.settle(instances)

    def settle(self, instances: int) -> None:
        """Waits until the living workers run all instances, and each has at least half its share."""

        def settled() -> bool:
            nodes = self.nodes()
            held = [
                nodes.get(worker.name, {}).get("instances", 0)
                for worker in self.workers
                if worker.lives()
            ]
            return sum(held) == instances and min(held) * len(held) * 2 >= instances

        wait_for("the workers to share the instances", settled)


def nats_server() -> str:
    path = os.environ.get("PATH", "") + os.pathsep + "/usr/sbin"
    found = os.environ.get("NATS_SERVER") or shutil.which("nats-server", path=path)
    if not found:
        raise SystemExit(
            "nats-server is not installed; tests/run installs it, or NATS_SERVER may name it"
        )
    return found
