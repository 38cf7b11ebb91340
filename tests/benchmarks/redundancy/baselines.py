"""What can be done without Eventloom. Each method gives hourly means."""

import statistics
from collections import defaultdict

from sites import Series, hour_of

SINGLE, PLAIN_MEDIAN = "Single sensor", "Plain median"
FITTED, FITTED_MEDIAN = "Least squares", "Median of least squares"


def estimates(
    sensors: dict[str, Series], faulty: str, reference: Series
) -> dict[str, Series]:
    fits = {name: fitted(readings, reference) for name, readings in sensors.items()}
    return {
        SINGLE: hourly_means(sensors[faulty]),
        PLAIN_MEDIAN: hourly_means(median(sensors)),
        FITTED: hourly_means(fits[faulty]),
        FITTED_MEDIAN: hourly_means(median(fits)),
    }


def hourly_means(readings: Series) -> Series:
    hours = defaultdict(list)
    for time, value in readings.items():
        hours[hour_of(time)].append(value)
    return {hour: statistics.fmean(values) for hour, values in hours.items()}


def median(sensors: dict[str, Series]) -> Series:
    """At each time, of those sensors that have a reading then."""
    times = defaultdict(list)
    for readings in sensors.values():
        for time, value in readings.items():
            times[time].append(value)
    return {time: statistics.median(times[time]) for time in sorted(times)}


def fitted(readings: Series, reference: Series) -> Series:
    """With the gain and offset that bring its hourly means closest to the reference."""
    means = hourly_means(readings)
    hours = [hour for hour in reference if hour in means]
    gain, offset = statistics.linear_regression(
        [means[hour] for hour in hours], [reference[hour] for hour in hours]
    )
    return {time: gain * value + offset for time, value in readings.items()}
