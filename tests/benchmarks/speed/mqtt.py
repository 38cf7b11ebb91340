"""One reading to an MQTT message at QoS 1, beside the CPU time of the broker that carries them."""

import socket
import subprocess
from collections.abc import Iterator

import sensors
from server import Server, cpu_seconds
from trial import Row, Setting, need, rate, wait_until


def measure(setting: Setting) -> Iterator[Row]:
    fleet, count = setting.size(100, 10_000), setting.size(60_000, 300_000)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = setting.scratch / "mosquitto.conf"
    config.write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages {count}\n"
    )
    sent = sensors.readings(fleet, count)
    broker = subprocess.Popen(["mosquitto", "-c", config], stderr=subprocess.DEVNULL)
    try:
        with Server(setting, brokers_b_url=f"mqtt://127.0.0.1:{port}") as server:
            sensors.set_up(server, fleet)
            server.api("PUT", "sources/in", {"broker": "b", "topic": "in"})

            def live(field: str) -> object:
                return server.api("GET", "sources/in")["live"][field]

            wait_until(lambda: live("status") == "up", "the source")
            before = server.cpu_seconds(), cpu_seconds(broker.pid)
            # The client numbers its messages with 16 bits.
            for first in range(0, count, 30_000):
                text = "\n".join(map(sensors.flat, sent[first : first + 30_000]))
                publish = [
                    "mosquitto_pub",
                    "-p",
                    str(port),
                    "-t",
                    "in",
                    "-q",
                    "1",
                    "-l",
                ]
                subprocess.run(publish, input=text, text=True, check=True)
            wait_until(lambda: live("accepted") == count, "all messages")
            ours = server.cpu_seconds() - before[0]
            theirs = cpu_seconds(broker.pid) - before[1]
            need(server.matches() == sensors.count_matches(sent), "wrong matches")
    finally:
        broker.kill()
        broker.wait()
    yield Row(
        f"MQTT at QoS 1, one reading a message, {fleet:,} sensors",
        f"{rate(count, ours)} a CPU-second: {ours / theirs:.2f} times the cost",
        f"Mosquitto {rate(count, theirs)}",
        "0.5 times",
        2 * ours <= theirs,
    )
