"""What each of CityBench's twelve queries asks, worked out by plain loops."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from city import Event, Observation, Place

RANGE, STEP = 3_000, 1_000
Cell = str | float
Answer = dict[str, Cell]
ROAD, OTHER_ROAD = "AarhusTrafficData158505", "AarhusTrafficData182955"
GARAGE, OTHER_GARAGE = "AarhusParkingDataKALKVAERKSVEJ", "AarhusParkingDataSKOLEBAKKEN"


@dataclass(frozen=True)
class Facts:
    culture: list[Event]
    library: list[Event]
    road_start: Place
    garage: Place


def windows(all: list[Observation]) -> dict[int, list[Observation]]:
    """By their start. The clock stops at the latest reading."""
    found, latest = defaultdict(list), max(one.time for one in all)
    for one in all:
        last = one.time - one.time % STEP
        for start in range(last - RANGE + STEP, last + 1, STEP):
            if start + RANGE <= latest:
                found[start].append(one)
    return found


def name(one: Observation) -> str:
    return f"{one.service} {one.property} {one.time}"


def number(one: Observation) -> float:
    assert isinstance(one.value, float)
    return one.value


def place(one: Observation) -> Place:
    assert isinstance(one.value, tuple)
    return one.value


def is_near(a: Place, b: Place) -> bool:
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 < 0.1


def numbered(*group: Observation) -> Answer:
    names: Answer = {f"obId{n}": name(one) for n, one in enumerate(group, 1)}
    return names | {f"v{n}": number(one) for n, one in enumerate(group, 1)}


def located(n: int, where: Place) -> Answer:
    return {f"lat{n}": where[0], f"lon{n}": where[1]}


def answers(query: int, window: list[Observation], facts: Facts) -> Iterator[Answer]:
    def of(service: str, property: str = "") -> list[Observation]:
        ours = (one for one in window if one.service == service)
        return [one for one in ours if property in ("", one.property)]

    roads = product(of(OTHER_ROAD, "CongestionLevel"), of(ROAD, "CongestionLevel"))
    garages = product(of(GARAGE), of(OTHER_GARAGE))
    user = of("UserLocationService")
    match query:
        case 1:
            yield from (numbered(*pair) for pair in roads)
        case 2:
            sky = of("AarhusWeatherData0")
            yield from (numbered(*four) for four in product(sky, sky, sky, of(ROAD)))
        case 3:
            for a, b in roads:
                mean = (number(a) + number(b)) / 2
                second: Answer = {"obId3": name(b), "v3": number(b), "avgCongest": mean}
                yield numbered(a) | second
        case 4:
            for event, one in product(facts.culture, user):
                if is_near(event.place, place(one)):
                    what: Answer = {"evtId": event.iri, "title": event.title}
                    what |= {"node": "_:", "obId2": name(one)}
                    yield what | located(1, event.place) | located(2, place(one))
        case 5:
            for event, one in product(facts.culture, of(ROAD, "CongestionLevel")):
                if is_near(event.place, facts.road_start):
                    what = {"evtId": event.iri, "title": event.title}
                    yield what | {"obId2": name(one)} | located(2, facts.road_start)
        case 6:
            for a, b in product(of(GARAGE), user):
                both: Answer = {"obId1": name(a), "obId2": name(b)}
                yield both | located(1, facts.garage) | located(2, place(b))
        case 7:
            for a, b in garages:
                if number(a) < 1 or number(b) < 1:
                    yield numbered(a, b)
        case 8:
            for a, b in garages:
                if number(a) > 0 or number(b) > 0:
                    yield from [numbered(a, b)] * len(facts.library)
        case 9:
            for a, b in garages:
                yield from [numbered(a, b)] * len(facts.culture)
        case 10:
            first, other = (
                of("AarhusPollutionData201399"),
                of("AarhusPollutionData184892"),
            )
            for a, b in product(first, other):
                yield {"obId1": name(a), "obId2": name(b)}
        case 11:
            return
        case 12:
            levels = of("AarhusTrafficData186979", "CongestionLevel")
            count = sum(number(one) >= -1 for one in levels)
            if count > 3:
                yield {"obCnt": float(count)}
