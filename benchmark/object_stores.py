"""The cases on MinIO."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import FEW, SHAPES, Bench, Comparison, Observation, Result, compare, literal
from measure import Command, Sample, Shell, summary, timed
from store import minio, other_minio, proxy

SOURCE, TARGETS = "s3://source/t", (f"s3://target/{number}" for number in itertools.count())


@contextlib.contextmanager
def object_store(bench: Bench, table: Path) -> Iterator[int]:
    """A new MinIO that has `table` at `SOURCE`."""
    with minio(bench.folder / "minio") as port:
        timed(s5cmd(f"{table}/", SOURCE))
        yield port


def s5cmd(source: str, target: str) -> Command:
    return ["s5cmd", "--log", "error", "cp", source, f"{target}/"]


def rclone(bench: Bench, remote: str = "s3") -> Sample:
    # Its default of four transfers would be an easy baseline.
    options = [
        "--transfers",
        "64",
        "--no-check-dest",
        "--s3-no-check-bucket",
        "--s3-no-head",
        "--use-server-modtime",
    ]
    ends = [SOURCE.replace("//", ""), next(TARGETS).replace("s3://", f"{remote}:")]
    return bench.fresh(["rclone", "copy", *options, *ends])


def buckets(bench: Bench) -> Iterator[Result]:
    def ours() -> Sample:
        return bench.fresh(bench.cloning(SOURCE, next(TARGETS)))

    baselines = {
        "s5cmd": lambda: bench.fresh(s5cmd(f"{SOURCE}/*", next(TARGETS))),
        "rclone": lambda: rclone(bench),
    }
    for shape, sizes in SHAPES.items():
        with object_store(bench, bench.table("files", *sizes)):
            yield compare(f"deep clone on MinIO, {shape}", 1.0, min(bench.runs, 3), ours, baselines)


def servers(bench: Bench) -> Iterator[Result]:
    def ours() -> Sample:
        bench.reset()
        location = "CREATE EXTERNAL LOCATION other URL 's3://target' WITH (STORAGE CREDENTIAL other)"
        timed(bench.lakeshift("CREATE STORAGE CREDENTIAL other OPTIONS (env_prefix 'OTHER_')", location))
        return timed(bench.cloning(SOURCE, next(TARGETS)))

    for shape, sizes in SHAPES.items():
        with other_minio(bench.folder / "other"), object_store(bench, bench.table("files", *sizes)):
            baseline = {"rclone": lambda: rclone(bench, "other")}
            work = f"deep clone between two MinIO servers, {shape}"
            yield compare(work, 0.8, min(bench.runs, 3), ours, baseline)


def longest_stall(bench: Bench, table: str, where: str, target: float | None) -> Result:
    """One process inserts row after row by name, while another converts the table and rolls it back."""
    insert, longest = f"INSERT INTO {table} VALUES (1)", []
    history = f"SELECT count(*) AS n FROM (DESCRIBE HISTORY {table})"
    with Shell(bench.lakeshift()) as writer, Shell(bench.lakeshift()) as mover, ThreadPoolExecutor() as pool:
        quiet = [writer.timed(insert) for _ in range(20)]
        for _ in range(bench.runs):
            [before] = writer.run(history)
            move, busy = pool.submit(mover.timed, f"ALTER TABLE {table} SET MANAGED"), []
            while not move.done():
                busy.append(writer.timed(insert))
            move.result()
            assert writer.run(history) == [{"n": before["n"] + len(busy) + 2}], "a commit was lost"
            longest.append(max(busy, key=lambda sample: sample.seconds))
            mover.run(f"ALTER TABLE {table} UNSET MANAGED")
    work = f"longest INSERT during a move of 2,000 files, {where}"
    if target is None:
        return Observation(work, f"{summary(longest)}. With no move: {summary(quiet)}")
    return Comparison(work, summary(longest), {"an INSERT with no move": summary(quiet)}, target)


def stall(bench: Bench) -> Iterator[Result]:
    source = bench.table("files", *FEW)
    bench.reset(source)
    yield longest_stall(bench, "t", "local", None)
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
            yield longest_stall(bench, "s3.t", "MinIO with 20 ms on each request", 3.0)
