"""What every case stands on: the binary, its tables, and a clean scratch folder."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import Command, Sample, alternate, timed

TABLES = Path(__file__).with_name("tables.py")
KB, MB = 1000, 1_000_000
LARGE, SMALL, FEW = (40, 30 * MB), (20_000, 16 * KB), (2_000, 16 * KB)
SHAPES = {"40 files of 30 MB": LARGE, "20,000 files of 16 KB": SMALL}


@dataclass(frozen=True)
class Comparison:
    work: str
    ours: Sample
    baselines: dict[str, Sample]
    # The most that our time may be, over that of the fastest baseline.
    target: float

    @property
    def ratio(self) -> float:
        return self.ours.seconds / min(sample.seconds for sample in self.baselines.values())


@dataclass(frozen=True)
class Observation:
    subject: str
    value: str


Result = Comparison | Observation


@dataclass(frozen=True)
class Bench:
    binary: Path
    folder: Path
    runs: int

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    def table(self, job: str, *sizes: int) -> Path:
        """Makes a table unless an earlier run has, and reads it into the page cache."""
        root = self.folder / "tables" / "-".join([job, *map(str, sizes)])
        made = root.with_name(f"{root.name}.made")
        if not made.exists():
            shutil.rmtree(root, ignore_errors=True)
            subprocess.run(python(job, root, *map(str, sizes)), check=True)
            made.touch()
        subprocess.run(
            ["find", root, "-type", "f", "-exec", "cat", "{}", "+"], stdout=subprocess.DEVNULL, check=True
        )
        return root

    def lakeshift(self, *statements: str) -> Command:
        commands = [part for statement in statements for part in ["-c", statement]]
        return [self.binary, "--warehouse", self.scratch / "warehouse", *commands]

    def cloning(self, source: Path | str, target: str | None = None) -> Command:
        """A deep clone to the location `target`, or to the managed table `c`."""
        return self.lakeshift(
            f"CREATE TABLE {by_path(target) if target else 'c'} DEEP CLONE {by_path(source)}"
        )

    def reset(self, external: Path | None = None) -> None:
        """Leaves an empty warehouse and no dirty page. With `external`, it has a table `t` with those files."""
        subprocess.run(["rm", "-rf", self.scratch], check=True)
        self.scratch.mkdir(parents=True)
        if external:
            subprocess.run(["cp", "-al", external, self.scratch / "t"], check=True)
        timed(
            self.lakeshift(
                f"CREATE TABLE t LOCATION {literal(self.scratch / 't')}" if external else "SELECT 1"
            )
        )
        os.sync()

    def fresh(self, *commands: Command, external: Path | None = None) -> Sample:
        self.reset(external)
        return timed(*commands)

    def deep_clone(self, source: Path) -> Sample:
        return self.fresh(self.cloning(source))

    def convert(self, source: Path) -> Sample:
        return self.fresh(self.lakeshift("ALTER TABLE t SET MANAGED"), external=source)


def compare(
    work: str,
    target: float,
    runs: int,
    ours: Callable[[], Sample],
    baselines: dict[str, Callable[[], Sample]],
) -> Comparison:
    medians = alternate(runs, {"": ours} | baselines)
    return Comparison(work, medians.pop(""), medians, target)


def python(job: str, *arguments: str | Path) -> Command:
    return [sys.executable, TABLES, job, *arguments]


def by_path(root: Path | str) -> str:
    return "delta.`" + str(root).replace("`", "``") + "`"


def literal(text: Path | str) -> str:
    return "'" + str(text).replace("\\", "\\\\").replace("'", "\\'") + "'"
