"""Queries and changes of rows, beside DuckDB and delta-rs. Their answers have to agree."""

import math
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench import Bench, Observation, Result, by_path, compare, literal
from measure import Sample, Shell, timed

SCANS = {
    "one row by a scattered key, from 8M rows": "SELECT * FROM t WHERE key = 4217001757",
    "one field of a struct, from 8M rows": "SELECT max(address.zip) AS zip FROM t",
    "a grouped sum, from 8M rows": "SELECT kind, sum(amount) AS total FROM t GROUP BY kind ORDER BY kind",
}


def peer(engine: str, folder: Path) -> Shell:
    return Shell([sys.executable, Path(__file__).with_name("peers.py"), engine, folder])


def check_agree(ours: list[dict[str, Any]], theirs: list[dict[str, Any]], sql: str) -> None:
    """Spark rounds the quotient of two decimals to as few as six places, and DuckDB gives a double."""
    for one, other in zip(ours, theirs, strict=True):
        for a, b in zip(one.values(), other.values(), strict=True):
            assert a == b or math.isclose(float(a), float(b), rel_tol=1e-9, abs_tol=1e-6), (sql, a, b)


def scans(bench: Bench) -> Iterator[Result]:
    bench.reset(bench.table("events", 8))
    with (
        Shell(bench.lakeshift()) as ours,
        peer("DuckDB", bench.scratch) as duck,
        peer("delta-rs", bench.scratch) as delta,
    ):
        for work, sql in SCANS.items():
            assert ours.run(sql)
            for other in [duck, delta]:
                check_agree(ours.run(sql), other.run(sql), sql)
            peers = {"DuckDB": partial(duck.timed, sql), "delta-rs": partial(delta.timed, sql)}
            yield compare(work, 1.2, 3 * bench.runs, partial(ours.timed, sql), {**peers})


def tpch(bench: Bench) -> Iterator[Result]:
    def total(shell: Shell) -> Sample:
        return Sample(sum(shell.timed(sql).seconds for sql in queries))

    source = bench.table("tpch")
    clones = [f"CREATE TABLE {table.name} SHALLOW CLONE {by_path(table)}" for table in source.iterdir()]
    bench.fresh(bench.lakeshift(*clones))
    with Shell(bench.lakeshift()) as ours, peer("DuckDB", source) as duck:
        queries = [" ".join(row["query"].split()).rstrip(";") for row in duck.run("FROM tpch_queries()")]
        for sql in queries:
            check_agree(ours.run(sql), duck.run(sql), sql)
        work = f"TPC-H's {len(queries)} queries at scale 1, on a shallow clone"
        yield compare(
            work, 1.5, bench.runs, partial(total, ours), {"DuckDB on its source": partial(total, duck)}
        )


MERGE = "MERGE INTO t USING {} c ON t.id = c.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"


def merge(bench: Bench) -> Iterator[Result]:
    def merged(engine: str) -> Sample:
        bench.reset(source)
        changes = bench.scratch / "changes"
        timed(
            bench.lakeshift(
                f"CREATE TABLE c LOCATION {literal(changes)} AS SELECT * FROM t WHERE id % 100 = 7"
            )
        )
        os.sync()
        with Shell(bench.lakeshift()) if engine == "lakeshift" else peer(engine, bench.scratch) as shell:
            return shell.timed(MERGE.format("c"))

    source = bench.table("events", 4)
    work, ours = "MERGE of 1% of the rows into every file of 4M rows", partial(merged, "lakeshift")
    yield compare(work, 0.7, bench.runs, ours, {"delta-rs": partial(merged, "delta-rs")})


def memory(bench: Bench) -> Iterator[Result]:
    def within_limit(sql: str) -> str:
        return str(timed([*bench.lakeshift(sql), "--memory-limit", "1GB"]))

    bench.reset(bench.table("events", 10))
    yield Observation(
        "ZORDER of 10M rows under a limit of 1 GB", within_limit("OPTIMIZE t ZORDER BY (key, amount)")
    )
    rows = "SELECT id, repeat(md5(CAST(id + {} AS STRING)), 32) AS text FROM range(10000000)"
    bench.fresh(bench.lakeshift(*(f"CREATE TABLE {name} AS {rows.format(n)}" for n, name in enumerate("ts"))))
    yield Observation("MERGE of 10 GB into 10 GB under that limit", within_limit(MERGE.format("s")))
    yield Observation("a diff of its two versions", within_limit("DIFF TABLE t VERSION AS OF 0 WITH t"))
