"""Matches to a webhook that takes 20 ms to answer."""

import asyncio
import json
import time
from collections.abc import Iterator

import sensors
from server import Server
from trial import Row, Setting, need

ROUND_TRIP = 0.02
TARGET = 2_000
# So long at most, and then the rate is that of what has come.
LONGEST = 10


class Receiver:
    def __init__(self) -> None:
        # By key, the ends of its matches as they came.
        self.ends: dict[str, list[str]] = {}
        self.count = 0

    async def serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.split(b"content-length:")[1].split()[0])
                body = json.loads(await reader.readexactly(length))
                for entry in body if isinstance(body, list) else [body]:
                    self.ends.setdefault(entry["key"], []).append(entry["end"])
                    self.count += 1
                await asyncio.sleep(ROUND_TRIP)
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            writer.close()


async def deliver(setting: Setting, keys: int, options: dict[str, int]) -> float:
    """Entries a second."""
    receiver, sent = Receiver(), sensors.readings(keys, 20_000)
    listener = await asyncio.start_server(receiver.serve, "127.0.0.1", 0, backlog=1_024)
    host = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    with Server(setting, f"data{len(options)}", server_allow_hosts=host) as server:
        server.register(sensors.services(keys))
        server.detect("detect all for each $s in Probe: v@$s >= 0")
        server.send("\n".join(map(sensors.flat, sent)).encode())
        hook = {"stream": "requests/all", "url": f"http://{host}/", **options}
        began = time.perf_counter()
        server.api("PUT", "subscriptions/hook?after=0", hook)
        while receiver.count < len(sent) and time.perf_counter() < began + LONGEST:
            await asyncio.sleep(0.01)
        each_second = receiver.count / (time.perf_counter() - began)
    listener.close()
    in_order = all(ends == sorted(set(ends)) for ends in receiver.ends.values())
    need(in_order, "a key's matches came out of order, or twice")
    return each_second


def measure(setting: Setting) -> Iterator[Row]:
    keys, options = (1_000, {}) if setting.is_large else (1, {"batch": 100})
    each_second = asyncio.run(deliver(setting, keys, options))
    yield Row(
        f"A webhook with a 20 ms round trip, {keys:,} key(s), {'in batches of 100' if options else 'one entry a call'}",
        f"{each_second:,.0f} entries a second",
        f"One call at a time: {1 / ROUND_TRIP:.0f}",
        f"{TARGET:,}",
        each_second >= TARGET,
    )
