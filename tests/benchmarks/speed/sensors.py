"""Generated sensors and their readings, in each format."""

import json
import random
from typing import Any

from server import Server
from trial import START

# About one reading in a hundred matches.
REQUEST = "detect high for each $s in Probe: v@$s > 99"
MAPPING = {
    "service": "{device.id}",
    "time": "received_at",
    "fields": {"v": "uplink.decoded.value"},
}

# A sensor's id, a time and a value.
Reading = tuple[str, int, float]


def services(count: int) -> list[dict[str, Any]]:
    return [
        {"id": f"s{n}", "feature": f"f{n}", "class": "Probe", "observes": ["v"]}
        for n in range(count)
    ]


def set_up(server: Server, count: int) -> None:
    server.register(services(count))
    server.detect(REQUEST)


def readings(sensors: int, count: int, start: int = START) -> list[Reading]:
    """Each sensor sends once a second."""
    chance = random.Random(start)
    return [
        (f"s{n % sensors}", start + n // sensors, round(chance.uniform(0, 100), 1))
        for n in range(count)
    ]


def count_matches(sent: list[Reading]) -> int:
    return sum(value > 99 for _, _, value in sent)


def flat(reading: Reading) -> str:
    return '{{"service":"{}","time":{},"v":{}}}'.format(*reading)


def nested(reading: Reading) -> str:
    sensor, time, value = reading
    uplink = {"port": 2, "decoded": {"value": value}}
    message = {"device": {"id": sensor}, "received_at": time, "uplink": uplink}
    return json.dumps(message, separators=(",", ":"))


def senml(reading: Reading) -> str:
    return '{{"bn":"{}:","bt":{},"n":"v","v":{}}}'.format(*reading)
