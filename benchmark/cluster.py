"""A deep clone on one executor and on four, each behind a network of its own."""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator
from functools import partial

from bench import MB, Bench, Result, compare
from measure import Command, Sample
from object_stores import SOURCE, object_store
from store import capped

# Low enough that two cores can carry four times as much, through MinIO and the proxies.
RATE = 20 * MB


@contextlib.contextmanager
def service(command: Command, **variables: str) -> Iterator[str]:
    """Gives the URL in the line in which it says that it is ready."""
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[2]
        finally:
            process.kill()


def cluster(bench: Bench) -> Iterator[Result]:
    def clone(port: int, executors: int) -> Sample:
        with contextlib.ExitStack() as running:
            scheduler = running.enter_context(service([bench.binary, "scheduler", "--port", "0"]))
            for _ in range(executors):
                endpoint = f"http://127.0.0.1:{running.enter_context(capped(port, RATE))}"
                executor: Command = [bench.binary, "executor", "--scheduler", scheduler, "--slots", "2"]
                running.enter_context(service(executor, AWS_ENDPOINT_URL=endpoint))
            time.sleep(1)
            # To a disk, since within one store the server would copy, and no byte would pass the proxies.
            return bench.fresh([*bench.cloning(SOURCE), "--cluster", scheduler])

    with object_store(bench, bench.table("files", 32, 20 * MB)) as port:
        work, one = "deep clone of 640 MB on 4 executors, each at 20 MB/s", partial(clone, port, 1)
        yield compare(work, 0.294, min(bench.runs, 3), partial(clone, port, 4), {"on one": one})
