"""The cases. Each yields its results as it gets them."""

import contextlib
import itertools
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench import KB, MB, Bench, Comparison, Observation, Result, by_path, literal, python
from load import Load, load, profile
from measure import Command, Sample, Shell, alternate, summary, timed
from store import minio, proxy

LARGE, SMALL, FEW = (40, 30 * MB), (20_000, 16 * KB), (2_000, 16 * KB)
SHAPES = {"40 files of 30 MB": LARGE, "20,000 files of 16 KB": SMALL}
SOURCE, TARGETS = "s3://source/t", (f"s3://target/{number}" for number in itertools.count())


def compare(
    work: str,
    target: float,
    runs: int,
    ours: Callable[[], Sample],
    baselines: dict[str, Callable[[], Sample]],
) -> Comparison:
    medians = alternate(runs, {"": ours} | baselines)
    return Comparison(work, medians.pop(""), medians, target)


def cp_and_sync(bench: Bench, source: Path) -> list[Command]:
    copy = bench.scratch / "copy"
    return [["cp", "-r", source, copy], ["sync", "-f", copy]]


def local(bench: Bench) -> Iterator[Result]:
    for shape, sizes in SHAPES.items():
        source = bench.table("files", *sizes)
        cp = partial(bench.fresh, *cp_and_sync(bench, source))
        yield compare(
            f"deep clone, {shape}", 1.0, bench.runs, partial(bench.deep_clone, source), {"cp and sync": cp}
        )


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

    # lakeshift's own EXCEPT ALL runs out of memory, and DuckDB cannot read a shallow clone.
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


@contextlib.contextmanager
def object_store(bench: Bench, table: Path) -> Iterator[int]:
    """A new MinIO that has `table` at `SOURCE`."""
    folder = bench.folder / "minio"
    subprocess.run(["rm", "-rf", folder], check=True)
    try:
        with minio(folder) as port:
            timed(s5cmd(f"{table}/", SOURCE))
            yield port
    finally:
        subprocess.run(["rm", "-rf", folder], check=True)


def s5cmd(source: str, target: str) -> Command:
    return ["s5cmd", "--log", "error", "cp", source, f"{target}/"]


def buckets(bench: Bench) -> Iterator[Result]:
    def ours() -> Sample:
        return bench.fresh(bench.cloning(SOURCE, next(TARGETS)))

    def rclone() -> Sample:
        # Its default of four transfers would be an easy baseline.
        options = [
            "--transfers",
            "64",
            "--no-check-dest",
            "--s3-no-check-bucket",
            "--s3-no-head",
            "--use-server-modtime",
        ]
        return bench.fresh(
            ["rclone", "copy", *options, SOURCE.replace("//", ""), next(TARGETS).replace("//", "")]
        )

    baselines = {"s5cmd": lambda: bench.fresh(s5cmd(f"{SOURCE}/*", next(TARGETS))), "rclone": rclone}
    for shape, sizes in SHAPES.items():
        with object_store(bench, bench.table("files", *sizes)):
            yield compare(f"deep clone on MinIO, {shape}", 1.0, min(bench.runs, 3), ours, baselines)


def longest_stall(bench: Bench, table: str, where: str) -> Observation:
    """One process inserts row after row by name, while another converts the table."""
    insert = f"INSERT INTO {table} VALUES (1)"
    with Shell(bench.lakeshift()) as writer, Shell(bench.lakeshift()) as mover, ThreadPoolExecutor() as pool:
        [before] = writer.run(f"SELECT count(*) AS n FROM (DESCRIBE HISTORY {table})")
        quiet = [writer.timed(insert) for _ in range(20)]
        move, busy = pool.submit(mover.timed, f"ALTER TABLE {table} SET MANAGED"), []
        while not move.done():
            busy.append(writer.timed(insert))
        [after] = writer.run(f"SELECT count(*) AS n FROM (DESCRIBE HISTORY {table})")
        assert after["n"] == before["n"] + len(quiet) + len(busy) + 2, "a commit was lost"
    longest, longest_quiet = (Sample(max(sample.seconds for sample in samples)) for samples in [busy, quiet])
    return Observation(
        f"longest INSERT during a move of 2,000 files, {where}",
        f"{longest} among {len(busy)}, in a move of {move.result()}. With no move: median {summary(quiet)}, longest {longest_quiet}",
    )


def stall(bench: Bench) -> Iterator[Result]:
    source = bench.table("files", *FEW)
    bench.reset(source)
    yield longest_stall(bench, "t", "local")
    with object_store(bench, source) as port:
        with proxy(port, delay=0) as requests:
            timed(bench.cloning(SOURCE, "s3://target/c"))
        counts = ", ".join(f"{count:,} {method}" for method, count in requests.most_common())
        yield Observation(
            "requests per file, deep clone of 2,000 files on MinIO",
            f"{requests.total() / FEW[0]:.3f}: {counts}",
        )
        schema = f"CREATE SCHEMA s3 MANAGED LOCATION {literal('s3://target/managed')}"
        timed(bench.lakeshift(schema, f"CREATE TABLE s3.t LOCATION {literal(SOURCE)}"))
        os.sync()
        with proxy(port, delay=0.02):
            yield longest_stall(bench, "s3.t", "MinIO with 20 ms on each request")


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


CASES = [
    local,
    rewrite,
    buckets,
    replace,
    branch,
    shallow,
    schema,
    parquet,
    convert,
    fence,
    scan,
    stall,
    start,
    growth,
    limits,
]
