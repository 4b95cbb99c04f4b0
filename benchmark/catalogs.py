"""How a statement's time grows with the tables of a catalog, and with the columns of a table."""

import contextlib
import http.client
import itertools
import secrets
import time
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import urlsplit

from bench import Bench, Result, compare
from cluster import service
from measure import Command, Sample, Shell, timed
from queries import MERGE

TABLES_PER_SCHEMA = 100


def look_up(server: http.client.HTTPConnection, token: str) -> Sample:
    start, path = time.perf_counter(), "/api/2.1/unity-catalog/tables/main.s0.t7"
    server.request("GET", path, headers={"Authorization": f"Bearer {token}"})
    reply = server.getresponse()
    assert reply.read() and reply.status == 200
    return Sample(time.perf_counter() - start)


@contextlib.contextmanager
def calls_among(bench: Bench, tables: int) -> Iterator[dict[str, Callable[[], Sample]]]:
    command: Command = [bench.binary, "--warehouse", bench.scratch / str(tables)]
    token, numbers = secrets.token_hex(16), itertools.count()
    with Shell(command) as shell:
        for number in range(tables):
            schema, table = divmod(number, TABLES_PER_SCHEMA)
            if table == 0:
                shell.run(f"CREATE SCHEMA s{schema}")
            shell.run(f"CREATE TABLE s{schema}.t{table} (id INT)")
        with service([*command, "serve", "--listen", "127.0.0.1:0"], LAKESHIFT_TOKEN=token) as url:
            yield {
                "CREATE TABLE": lambda: shell.timed(f"CREATE TABLE new{next(numbers)} (id INT)"),
                "SHOW TABLES of one schema": partial(shell.timed, "SHOW TABLES IN s0"),
                "a REST lookup": partial(look_up, http.client.HTTPConnection(urlsplit(url).netloc), token),
            }


def catalog(bench: Bench) -> Iterator[Result]:
    def dropped(tables: int) -> Sample:
        window = "ALTER METASTORE SET PROPERTIES (undrop_window = '0 seconds')"
        made = (f"CREATE TABLE s.t{n} AS SELECT {n} AS id" for n in range(tables))
        bench.fresh(bench.lakeshift(window, "CREATE SCHEMA s", *made))
        sample = timed(bench.lakeshift("DROP SCHEMA s CASCADE"), [*bench.lakeshift(), "maintain"])
        assert not list((bench.scratch / "warehouse" / "managed").glob("*/*"))
        return sample

    bench.reset()
    with calls_among(bench, 300) as few, calls_among(bench, 3000) as many:
        for work, call in many.items():
            yield compare(f"{work}, among 3,000 tables", 1.5, 8 * bench.runs, call, {"among 300": few[work]})
    work = "DROP SCHEMA and purge of 400 tables"
    yield compare(work, 11, min(bench.runs, 3), partial(dropped, 400), {"of 40": partial(dropped, 40)})


def wide(bench: Bench) -> Iterator[Result]:
    def changed(sql: str, columns: int) -> Sample:
        values = ", ".join(f"id + {n} AS c{n}" for n in range(1, columns))
        bench.fresh(
            bench.lakeshift(*(f"CREATE TABLE {name} AS SELECT id, {values} FROM range(100)" for name in "ts"))
        )
        with Shell(bench.lakeshift()) as shell:
            return shell.timed(sql)

    for sql in ["INSERT INTO t SELECT * FROM s", MERGE.format("s")]:
        work, fewer = f"{sql.split()[0]} with 1,000 columns", partial(changed, sql, 100)
        yield compare(work, 11, bench.runs, partial(changed, sql, 1000), {"with 100": fewer})
