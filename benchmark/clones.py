"""The cases of clones and moves. Each yields its results as it gets them."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import (
    FEW,
    KB,
    LARGE,
    MB,
    SHAPES,
    SMALL,
    Bench,
    Comparison,
    Observation,
    Result,
    by_path,
    compare,
    literal,
    python,
)
from load import Load, load, profile
from measure import Command, Sample, Shell, alternate, summary, timed
from object_stores import SOURCE, TARGETS, object_store, s5cmd


def cp_and_sync(bench: Bench, source: Path) -> list[Command]:
    copy = bench.scratch / "copy"
    return [["cp", "-r", source, copy], ["sync", "-f", copy]]


def local(bench: Bench) -> Iterator[Result]:
    for shape, sizes in SHAPES.items():
        source = bench.table("files", *sizes)
        cp = partial(bench.fresh, *cp_and_sync(bench, source))
        # An even number of runs, so that each goes first as often as the other.
        target, ours = 0.8 if sizes == SMALL else 1.0, partial(bench.deep_clone, source)
        yield compare(f"deep clone, {shape}", target, 2 * bench.runs, ours, {"cp and sync": cp})


def rewrite(bench: Bench) -> Iterator[Result]:
    source = bench.table("lineitem")
    baseline = partial(bench.fresh, python("rewrite", source, bench.scratch / "copy"))
    yield compare(
        "deep clone, TPC-H lineitem, 1 GB",
        0.1,
        bench.runs,
        partial(bench.deep_clone, source),
        {"deltalake rewrite": baseline},
    )


def replace(bench: Bench) -> Iterator[Result]:
    source = by_path(bench.table("changed", 100, 20 * MB))
    full, incremental = [], []
    for _ in range(bench.runs):
        full.append(bench.fresh(bench.lakeshift(f"CREATE TABLE c CLONE {source} VERSION AS OF 1")))
        incremental.append(timed(bench.lakeshift(f"REPLACE TABLE c CLONE {source}")))
    yield Comparison(
        "REPLACE after 1% of 2 GB changed", summary(incremental), {"full clone": summary(full)}, 0.1
    )


def branch(bench: Bench) -> Iterator[Result]:
    source = bench.table("lineitem", 2, 100)

    def changed(command: Command, depth: str = "SHALLOW") -> Sample:
        """A clone has rewritten one file, for one in a hundred of its rows."""
        bench.reset(source)
        update = "UPDATE c SET l_comment = 'late' WHERE l_orderkey < 500000 AND l_partkey % 100 = 0"
        timed(
            bench.lakeshift(f"CREATE TABLE c {depth} CLONE t LOCATION {literal(bench.scratch / 'c')}", update)
        )
        os.sync()
        return timed(command)

    # DuckDB cannot read a shallow clone.
    baseline = changed(python("except_all", bench.scratch / "t", bench.scratch / "c"), "DEEP")
    diffs = [changed(bench.lakeshift("SELECT count(*) FROM table_diff('t', 'c')")) for _ in range(bench.runs)]
    yield Comparison("diff after 1% of 2 GB changed", summary(diffs), {"DuckDB's EXCEPT ALL": baseline}, 0.05)
    yield compare(
        "PROMOTE after 1% of 2 GB changed",
        0.1,
        bench.runs,
        partial(changed, bench.lakeshift("ALTER TABLE c PROMOTE")),
        {"deep clone": partial(bench.deep_clone, source)},
    )


def shallow_clone(bench: Bench, source: Path) -> Sample:
    return bench.fresh(bench.lakeshift(f"CREATE TABLE c SHALLOW CLONE {by_path(source)}"))


def shallow(bench: Bench) -> Iterator[Result]:
    source = bench.table("log_only", 1_000_000)
    baseline = partial(bench.fresh, python("load", source, "1000000"))
    yield compare(
        "shallow clone, 1,000,000 files",
        2.0,
        bench.runs,
        partial(shallow_clone, bench, source),
        {"deltalake file list": baseline},
    )


def refresh(bench: Bench) -> Iterator[Result]:
    source, first, again = bench.table("log_only", 1_000_000, 10), [], []
    commit, aside = bench.scratch / "t" / "_delta_log" / f"{2:020}.json", bench.scratch / "aside"
    for _ in range(bench.runs):
        bench.reset(source)
        commit.rename(aside)
        first.append(timed(bench.lakeshift("CREATE TABLE c SHALLOW CLONE t")))
        aside.rename(commit)
        os.sync()
        again.append(timed(bench.lakeshift("REPLACE TABLE c SHALLOW CLONE t")))
    work = "refresh a shallow clone of 1,000,000 files after one commit"
    yield Comparison(work, summary(again), {"its first clone": summary(first)}, 0.1)


def schema(bench: Bench) -> Iterator[Result]:
    bench.reset()
    timed(
        bench.lakeshift("CREATE SCHEMA a", *(f"CREATE TABLE a.t{n} AS SELECT {n} AS id" for n in range(200)))
    )
    clones = [timed(bench.lakeshift(f"CREATE SCHEMA b{run} SHALLOW CLONE a")) for run in range(bench.runs)]
    yield Observation("shallow clone of a schema of 200 small tables", str(summary(clones)))


def parquet(bench: Bench) -> Iterator[Result]:
    source, folder = bench.table("files", *SMALL), bench.scratch / "t"

    def converted(command: Command) -> Sample:
        bench.reset()
        subprocess.run(["cp", "-al", source, folder], check=True)
        subprocess.run(["rm", "-r", folder / "_delta_log"], check=True)
        os.sync()
        return timed(command)

    ours = bench.lakeshift(f"CONVERT TO DELTA parquet.{by_path(folder).removeprefix('delta.')}")
    yield compare(
        "CONVERT TO DELTA, 20,000 files of 16 KB",
        0.5,
        bench.runs,
        partial(converted, ours),
        {"deltalake": partial(converted, python("convert", folder))},
    )


def convert(bench: Bench) -> Iterator[Result]:
    for shape, sizes in SHAPES.items():
        source = bench.table("files", *sizes)
        yield compare(
            f"SET MANAGED, {shape}",
            1.2,
            bench.runs,
            partial(bench.convert, source),
            {"deep clone": partial(bench.deep_clone, source)},
        )


def fence(bench: Bench) -> Iterator[Result]:
    for sizes in [FEW, SMALL]:
        source, inserts, pauses = bench.table("files", *sizes), [], []
        for _ in range(bench.runs):
            bench.reset(source)
            with Shell(bench.lakeshift()) as shell:
                # The first INSERT of a process is slower, which would flatter the move.
                shell.run("INSERT INTO t VALUES (1)")
                inserts.append(shell.timed("INSERT INTO t VALUES (2)"))
                [moved] = shell.run("ALTER TABLE t SET MANAGED")
                returned = time.time()
            # The fence holds the time at which it was built, before it was written.
            with open(bench.scratch / "t" / "_delta_log" / f"{moved['version'] - 1:020}.json") as commit:
                pauses.append(
                    Sample(returned - json.loads(commit.readline())["commitInfo"]["timestamp"] / 1000)
                )
        yield Comparison(
            f"fence to return, {sizes[0]:,} files", summary(pauses), {"one INSERT": summary(inserts)}, 2.0
        )


def scan(bench: Bench) -> Iterator[Result]:
    bench.reset(bench.table("lineitem"))
    timed(bench.lakeshift("CREATE TABLE c SHALLOW CLONE t"))
    query = "SELECT l_returnflag, sum(l_quantity), avg(l_extendedprice), count(*) FROM {} GROUP BY 1"
    clone, source = (partial(timed, bench.lakeshift(query.format(table))) for table in "ct")
    yield compare("scan of a shallow clone", 1.05, 3 * bench.runs, clone, {"scan of its source": source})


def start(bench: Bench) -> Iterator[Result]:
    bench.reset()
    yield Observation(
        "start-up and `SELECT 1`", str(summary([timed(bench.lakeshift("SELECT 1")) for _ in range(21)]))
    )


def growth(bench: Bench) -> Iterator[Result]:
    steps: list[tuple[str, Callable[[Path], Sample], str, tuple[int, ...], tuple[int, ...]]] = [
        ("files: deep clone, 2,000 to 20,000", bench.deep_clone, "files", FEW, SMALL),
        (
            "files: shallow clone, 100,000 to 1,000,000",
            partial(shallow_clone, bench),
            "log_only",
            (100_000,),
            (1_000_000,),
        ),
        (
            "commits: SET MANAGED, 200 to 2,000",
            bench.convert,
            "files",
            (200, 16 * KB, 200),
            (2000, 16 * KB, 2000),
        ),
        ("bytes: deep clone, 4 to 40 files of 30 MB", bench.deep_clone, "files", (4, 30 * MB), LARGE),
        (
            "file size: deep clone, 4 files of 30 MB to 300 MB",
            bench.deep_clone,
            "files",
            (4, 30 * MB),
            (4, 300 * MB),
        ),
    ]
    for subject, work, job, *sizes in steps:
        one, ten = alternate(
            bench.runs, {str(size): partial(work, bench.table(job, *size)) for size in sizes}
        ).values()
        yield Observation(
            f"ten times the {subject}", f"{ten.seconds / one.seconds:.1f} x the time: {one} to {ten}"
        )


def limits(bench: Bench) -> Iterator[Result]:
    """Profiles the copies that run level with their baselines."""
    large = bench.table("files", *LARGE)
    on_disk = {
        "lakeshift": partial(load, bench, bench.cloning(large)),
        "cp and sync": partial(load, bench, *cp_and_sync(bench, large)),
    }
    yield Observation("local, 40 files of 30 MB", profile(3 * bench.runs, on_disk))
    on_minio: dict[str, Callable[[], Load]] = {
        "lakeshift": lambda: load(bench, bench.cloning(SOURCE, next(TARGETS))),
        "s5cmd": lambda: load(bench, s5cmd(f"{SOURCE}/*", next(TARGETS))),
    }
    for shape, sizes in SHAPES.items():
        with object_store(bench, bench.table("files", *sizes)):
            yield Observation(f"MinIO, {shape}", profile(bench.runs, on_minio))
