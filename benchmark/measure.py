"""Timing of whole commands, and of single statements in a running shell."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

Command = Sequence[str | Path]
T = TypeVar("T")


@dataclass(frozen=True)
class Sample:
    seconds: float
    megabytes: float | None = None
    # The shortest and the longest time, if `seconds` is a median.
    spread: tuple[float, float] | None = None

    def __str__(self) -> str:
        unit, scale = ("s", 1) if self.seconds >= 1 else ("ms", 1000)
        median, *ends = (f"{float(f'{n * scale:.3g}'):g}" for n in [self.seconds, *(self.spread or [])])
        time = f"{median} {unit} ({' to '.join(ends)})" if ends else f"{median} {unit}"
        return time if self.megabytes is None else f"{time}, {self.megabytes:.0f} MB"


def timed(*commands: Command) -> Sample:
    """Runs commands one after another. Linux counts this process's memory as a floor of each one's peak."""
    start, peak = time.perf_counter(), 0
    for command in commands:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        peak = max(peak, usage.ru_maxrss)
    return Sample(time.perf_counter() - start, peak * 1024 / 1e6)


def take_turns(runs: int, contenders: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
    """Each contender's results. Who goes first rotates, so that drift favours nobody."""
    names = list(contenders)
    results: dict[str, list[T]] = {name: [] for name in names}
    for run in range(runs):
        first = run % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(contenders[name]())
    return results


def alternate(runs: int, contenders: Mapping[str, Callable[[], Sample]]) -> dict[str, Sample]:
    """Each contender's median time and highest peak."""
    return {name: summary(taken) for name, taken in take_turns(runs, contenders).items()}


def summary(samples: Sequence[Sample]) -> Sample:
    peaks = [sample.megabytes for sample in samples if sample.megabytes is not None]
    times = [sample.seconds for sample in samples]
    spread = (min(times), max(times)) if len(times) > 1 else None
    return Sample(statistics.median(times), max(peaks, default=None), spread)


class Shell:
    """A running lakeshift or peer, so that a statement's time holds no start-up."""

    def __init__(self, command: Command) -> None:
        self.process = subprocess.Popen(
            [*command, "--format", "json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __enter__(self) -> Self:
        self.run("SELECT 1")
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def run(self, sql: str) -> list[dict[str, Any]]:
        assert self.process.stdin and self.process.stdout
        print(f"{sql};", file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.process.args!r} failed at: {sql}")
        rows: list[dict[str, Any]] = json.loads(line)
        return rows

    def timed(self, sql: str) -> Sample:
        start = time.perf_counter()
        self.run(sql)
        return Sample(time.perf_counter() - start)
