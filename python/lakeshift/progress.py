"""The progress of a copy, for a callback or as a bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

WIDTH = 25


@dataclass(frozen=True)
class Progress:
    """How far a copy is. The totals grow when a move finds new commits."""

    files_done: int
    files_total: int
    bytes_done: int
    bytes_total: int


Observer = bool | Callable[[Progress], object] | None


class Bar:
    """One line on standard error. It is drawn once for each percent, so that a log stays short."""

    def __init__(self) -> None:
        self.percent: int | None = None

    def __call__(self, now: Progress) -> None:
        percent = min(100, 100 * now.bytes_done // max(now.bytes_total, 1))
        if now.files_total and (percent != self.percent or now.files_done == now.files_total):
            self.percent = percent
            bar = "#" * (percent * WIDTH // 100)
            files = f"{now.files_done:,}/{now.files_total:,} files"
            size = f"{now.bytes_done / 1e6:,.1f}/{now.bytes_total / 1e6:,.1f} MB"
            print(f"\r[{bar:{WIDTH}}] {percent:3}%  {files}  {size}", end="", file=sys.stderr, flush=True)


@contextmanager
def observing(progress: Observer) -> Iterator[Callable[[int, int, int, int], None] | None]:
    """The callback that the native module takes."""
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise TypeError('progress takes True or a function. For :progress, pass {"progress": value}.')
    bar = Bar()
    show = progress if callable(progress) else bar

    def observe(*figures: int) -> None:
        show(Progress(*figures))

    try:
        yield None if progress in (None, False) else observe
    finally:
        if bar.percent is not None:
            print(file=sys.stderr)
