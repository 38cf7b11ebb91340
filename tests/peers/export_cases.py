"""The requests, services and readings on which exported Flink SQL is tried."""

import csv
import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

Fields = dict[str, Any]

# Generated readings begin here, in Unix milliseconds.
EPOCH = 1_767_225_600_000
SENSORS = [{"id": name, "feature": name, "observes": ["v"]} for name in "abc"]
HOSTILE = "it's \"so\"; -- /* `x` \\u0027 æ🔥\n');"


class Case(NamedTuple):
    name: str
    request: str
    services: list[Fields]
    # In the order of time, with `time` in Unix milliseconds.
    rows: list[Fields]


def trace(dice: random.Random, values: list[Any]) -> list[Fields]:
    """Many readings share an instant or repeat, and the instants span several watermarks."""
    times = sorted(dice.randrange(60) * 250 for _ in range(150))
    return [
        {"service": dice.choice("abc"), "time": EPOCH + time, "v": dice.choice(values)}
        for time in times
    ]


def chosen() -> Iterator[Case]:
    dice = random.Random(0)
    patterns = {
        "sequence": "seq(v@a > 2 as x, no v@c == 0, v@b < 4 as y) within 1s where x > y",
        "conjunction": "all(v@a > 1, v@b > 1, v@c > 1 as z) within 500ms",
        "quorum": "atleast(2, v@a > 2 as x, v@b > 2 as x, v@c > 2 as z) within 750ms",
        "held": "all(v@a > 0 for 500ms as x, v@b > 1 for 250ms) within 1s",
        "silence": "seq(v@a > 2 as x, no v@b > 3 for 750ms)",
        "sliding": "abs(v@a - avg(v@a over 1s)) > 0.5 or count(v@a since start of 2s) > 6 as x",
        "counted": "v@a > prev(v@a, 2) or sum(v@a over 3) < 6 as x",
        "hopping": "seq(max(v@a, v@b over 1s every 500ms) > 3 as x, v@c > 2) within 2s",
        "division": "not (1 / (1 / (v@a - 2)) > 0)",
    }
    for name, pattern in patterns.items():
        yield Case(name, f"detect r: {pattern}", SENSORS, trace(dice, list(range(6))))

    probe = {"unit": "degF", "min": 0, "faults": [85]}
    yield Case(
        "units",
        "detect r: v@a > 20 °C as celsius",
        [{"id": "a", "feature": "a", "observes": {"v": probe}}, *SENSORS[1:]],
        trace(dice, [68, 68.1, 70, 85, -4, 100.4, "broken"]),
    )
    yield Case(
        "words",
        'detect r: seq(v@a != "open" as x, v@b as y) within 1s where x == y or x < y or y == true',
        SENSORS,
        trace(dice, ["open", "Shut", True, "FALSE", 1, 2.5, "NaN"]),
    )
    rows = trace(dice, list(range(6)))
    yield Case(
        "ids",
        "detect r: count(v@a over 2s) as n",
        SENSORS,
        [row | {"id": f"m{at // 4}"} if at % 3 else row for at, row in enumerate(rows)],
    )
    # A service's names cannot hold a line break.
    name = HOSTILE.replace("\n", "")
    word, quoted = (json.dumps(text, ensure_ascii=False) for text in (HOSTILE, name))
    yield Case(
        "hostile",
        f"detect {word}: {quoted}@{quoted} == {word} as select",
        [{"id": name, "feature": name, "observes": [name]}],
        [
            {"service": name, "time": EPOCH + at, name: value}
            for at, value in enumerate([HOSTILE, "it's", HOSTILE[:-1], HOSTILE])
        ],
    )
    theirs = {"id": "m", "pattern": "seq(v@d as p, v@e) within 2s"}
    yield Case(
        "member",
        "detect r: seq(v@d as x, v@e, v@a > 2) within 1500ms",
        [*SENSORS, theirs],
        [
            {"service": "m", "start": row["time"] - dice.randint(1, 8) * 250}
            | {"time": row["time"], "p": row["v"]}
            if row["service"] == "b"
            else row
            for row in trace(dice, list(range(6)))
        ],
    )


def expression(dice: random.Random) -> str:
    signal = f"v@{dice.choice('abc')}"
    function = dice.choice(["avg", "min", "max", "sum", "count"])
    term = dice.choice(
        [signal] * 8
        + [
            f"{function}({signal} over {dice.randint(1, 4) * 250}ms)",
            f"{function}({signal} over {dice.randint(1, 3)})",
            f"{function}(v@a, v@c over 500ms)",
            f"prev({signal})",
        ]
    )
    return f"{term} {dice.choice(['<', '<=', '>', '>=', '!='])} {dice.randint(1, 4)}"


def pattern(dice: random.Random, depth: int) -> str:
    kind = dice.choice(["all", "any", "seq", "seq", "atleast", "repeat"])
    count = 1 if kind == "repeat" else dice.choice([2, 2, 3])
    parts, labels = ["2"] if kind in ("atleast", "repeat") else [], []
    for position in range(count):
        if kind == "seq" and position > 0 and dice.random() < 0.3:
            parts.append(f"no {expression(dice)}")
        if depth > 1 and dice.random() < 0.3:
            parts.append(pattern(dice, depth - 1))
            continue
        parts.append(expression(dice) + (" for 250ms" if dice.random() < 0.15 else ""))
        if dice.random() < 0.5:
            labels.append(dice.choice("wxyz"))
            parts[-1] += f" as {labels[-1]}"
    if kind == "seq" and dice.random() < 0.25:
        parts.append(f"no {expression(dice)} for 250ms")
    text = f"{kind}({', '.join(parts)}) within {dice.randint(2, 8) * 250}ms"
    if labels and dice.random() < 0.4:
        text += f" where {dice.choice(labels)} + {dice.choice(labels)} < 7"
    return text


def generated(seeds: range) -> Iterator[Case]:
    for seed in seeds:
        dice = random.Random(seed)
        request = f"detect r: {pattern(dice, 2)}"
        yield Case(f"random-{seed}", request, SENSORS, trace(dice, list(range(6))))


def aarhus(folder: Path) -> Iterator[Case]:
    """On the first three roads in the folder, with their gaps and repeated rows."""
    rows: list[Fields] = []
    for path in sorted(folder.glob("*.csv"))[:3]:
        with path.open(newline="") as file:
            for row in csv.DictReader(file):
                time = datetime.fromisoformat(row["TIMESTAMP"]).replace(tzinfo=UTC)
                rows.append(
                    {"service": row["REPORT_ID"], "time": int(time.timestamp()) * 1000}
                    | {name: row[name] for name in ("avgSpeed", "vehicleCount")}
                )
    rows.sort(key=lambda row: row["time"])
    roads = sorted({row["service"] for row in rows})
    speed = {"field": "avgSpeed", "unit": "km/h"}
    observes = {"speed": speed, "vehicles": "vehicleCount"}
    services = [{"id": road, "feature": road, "observes": observes} for road in roads]
    a, b, c = roads
    requests = {
        "jam": f": all(speed@{a} < 60, speed@{b} < 35, speed@{c} < 60) within 10m",
        "slowdown": " for each $road: seq(speed@$road > 50 as before, speed@$road < 45 as after)"
        " within 30m where before - after > 20",
        "mean": f": avg(speed@{b} over 30m) < 29.999 as mean",
        "crawl": f": seq(speed@{b} < 20 mph for 10m as mph, no vehicles@{a} > 15 for 15m)",
        "hourly": f": sum(vehicles@{a}, vehicles@{b} per 1h) > 200 as vehicles",
    }
    for name, request in requests.items():
        yield Case(f"aarhus-{name}", f"detect r{request}", services, rows)
