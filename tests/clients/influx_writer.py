"""Writes readings through InfluxDB's own client, and prints the statuses of its refusals. Takes a URL and a token."""

import json
import sys
from datetime import UTC, datetime
from typing import Any

from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.client.write.point import Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

URL, TOKEN = sys.argv[1:]


def point(device: str, second: int, precision: Any = "ns") -> Any:
    time = datetime(2026, 1, 1, 8, 0, second, tzinfo=UTC)
    fields = {
        "heat": 30.5 + second,
        "starts": second,
        "running": True,
        "note": 'a "b", c=d\\',
    }
    return Point.from_dict(
        {
            "measurement": "mod bus",
            "tags": {"device": device},
            "fields": fields,
            "time": time,
        },
        precision,
    )


def write(
    record: Point | list[Point] | str,
    bucket: str = "plc",
    token: str = TOKEN,
    gzip: bool = False,
) -> int | None:
    with InfluxDBClient(url=URL, token=token, org="plant", enable_gzip=gzip) as client:
        try:
            client.write_api(write_options=SYNCHRONOUS).write(
                bucket=bucket, record=record
            )
        except ApiException as refusal:
            assert refusal.message, refusal
            return int(refusal.status)
    return None


outcomes = [
    write([point("pump 1", 0), point("pump 1", 1)]),
    write(point("pump 1", 2, "s"), gzip=True),
    write([point("pump 1", 3), point("pump 9", 3)]),
    write("no fields here"),
    write(point("pump 1", 4), bucket="other"),
    write(point("pump 1", 5), token="wrong"),
]
print(json.dumps(outcomes))
