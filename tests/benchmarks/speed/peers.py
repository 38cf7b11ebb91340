"""The search for slowdowns, written by hand. Each prints a line for each match, and runs as a process of its own.

Of several rows for one road and instant, any may match, and they give one match together.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path


def with_polars(file: str) -> None:
    import polars as pl

    speed, at = pl.col("avgSpeed"), pl.col("TIMESTAMP")
    # Parsing the times after the filter, by a stated format, is ten times as fast as in the reader.
    times = at.str.to_datetime("%Y-%m-%dT%H:%M:%S", time_unit="ms")
    rows = pl.scan_csv(file).filter((speed > 50) | (speed < 20))
    rows = rows.select("REPORT_ID", speed, times).collect().lazy()
    fast, slow = (
        rows.filter(test).select("REPORT_ID", at).sort(at)
        for test in [speed > 50, speed < 20]
    )
    pairs = slow.unique(maintain_order=True).join_asof(
        fast.with_columns(start=at),
        on="TIMESTAMP",
        by="REPORT_ID",
        tolerance="30m",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    pairs.drop_nulls("start").collect().write_ndjson(sys.stdout)


def with_duckdb(file: str) -> None:
    import duckdb

    query = """
        WITH rows AS (SELECT REPORT_ID road, "TIMESTAMP" t, avgSpeed speed FROM read_csv(?))
        SELECT slow.road, fast.t, slow.t
        FROM (SELECT DISTINCT road, t FROM rows WHERE speed < 20) slow
        ASOF JOIN (SELECT road, t FROM rows WHERE speed > 50) fast ON slow.road = fast.road AND slow.t > fast.t
        WHERE slow.t - fast.t <= INTERVAL 30 MINUTES"""
    duckdb.execute("SET enable_progress_bar = false")
    for match in duckdb.execute(query, [file]).fetchall():
        print(*match)


def peak(report: str, *command: str) -> None:
    """Runs a command, and writes down its seconds and its most kilobytes."""
    began = time.perf_counter()
    subprocess.run(command, check=True)
    seconds = time.perf_counter() - began
    kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    Path(report).write_text(f"{seconds} {kilobytes}")


if __name__ == "__main__":
    if sys.argv[1] == "peak":
        peak(*sys.argv[2:])
    else:
        {"polars": with_polars, "duckdb": with_duckdb}[sys.argv[1]](sys.argv[2])
