"""A session on a warehouse. Each typed call is one statement, whose names and values are parameters."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from datetime import date
from typing import Any, Protocol, Self

from ._native import Session
from .errors import ReportedFailure
from .progress import Observer, observing
from .reports import CloneReport, DiffReport, MaintenanceAction, MoveReport, PromoteReport
from .result import Result

Place = str | os.PathLike[str]


class Frame(Protocol):
    """Whatever exports an Arrow stream, as the frames of Polars, DuckDB, pyarrow and pandas do."""

    def __arrow_c_stream__(self) -> object: ...


def connect(
    warehouse: Place | None = None,
    *,
    catalog: Place | None = None,
    user: str | None = None,
    cluster: str | None = None,
    memory_limit: str | None = None,
) -> "Lake":
    """Open a warehouse, and make it on first use.

    An argument that is left out comes from the variable that the command reads, such as LAKESHIFT_CATALOG.

    Args:
        warehouse: The folder or URL for managed tables.
        catalog: A postgres:// URL or an SQLite file. The default is catalog.db in the warehouse.
        user: The principal that statements run as. It is believed, not checked.
        cluster: The URL of the scheduler whose executors copy files.
        memory_limit: Such as "4GB". Beyond it, statements use temporary files. The default is half the machine's.
    """
    given = {
        "WAREHOUSE": warehouse,
        "CATALOG": catalog,
        "USER": user,
        "CLUSTER": cluster,
        "MEMORY_LIMIT": memory_limit,
    }
    options = [
        os.environ.get(f"LAKESHIFT_{name}") if value is None else os.fspath(value)
        for name, value in given.items()
    ]
    if options[:2] == [None, None]:
        raise TypeError("Give connect a warehouse or a catalog, or set LAKESHIFT_WAREHOUSE.")
    return Lake(Session(*options))


class Lake:
    """A session, which `connect` makes. Threads can share it, and then share `USE`, `SET` and temporary views.

    A table is a name as SQL spells it, or the path or URL of a Delta table. `progress` takes True for a bar, or
    a function that gets a `Progress`. An exception in that function cancels the work, as Ctrl-C does. That is
    as safe as a crash: run the call again to go on.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    def sql(
        self,
        sql: str,
        parameters: Mapping[str, object] | None = None,
        /,
        *,
        progress: Observer = None,
        **values: Any,  # noqa: ANN401
    ) -> Result:
        """Run one statement. A change has taken effect when this returns, and a query runs when it is read.

        The other arguments are the values of `:name` and `IDENTIFIER(:name)`.
        """
        with observing(progress) as observe:
            rows = self._session.sql(sql, {**(parameters or {}), **values}, observe)
        if rows.failure:
            raise ReportedFailure(rows.failure, Result(rows).rows())
        return Result(rows)

    def register(self, name: str, frame: Frame) -> None:
        """Make or replace a temporary view of a frame. It is read now, and held until the view is dropped."""
        if not hasattr(frame, "__arrow_c_stream__"):
            raise TypeError(f"A {type(frame).__name__} has no __arrow_c_stream__. Give a frame or a table.")
        self._session.register(name, frame)

    def clone(
        self,
        source: Place,
        target: Place,
        *,
        shallow: bool = False,
        replace: bool = False,
        version: int | None = None,
        timestamp: date | str | None = None,
        with_history: bool = False,
        properties: Mapping[str, str] | None = None,
        location: Place | None = None,
        force: bool = False,
        progress: Observer = None,
    ) -> CloneReport:
        """Make `target` equal to `source`, with `CREATE TABLE … CLONE`.

        Args:
            shallow: Read the source's files where they are, and copy none.
            replace: Replace the target if it exists, and copy only what it lacks.
            version: Take this version of the source, and not the newest.
            timestamp: Take the version that was current then.
            with_history: Make a replica, with every version that the source retains.
            properties: Table properties to set over the source's.
            location: Make the target an external table there.
            force: Let `replace` discard commits that only the target has.
        """
        values = {"source": _table(source), "target": _table(target), "location": location}
        pairs = list((properties or {}).items())
        for at, (key, value) in enumerate(pairs):
            values |= {f"key{at}": key, f"value{at}": value}
        clauses = {
            "CREATE": True,
            "OR REPLACE": replace,
            f"TABLE IDENTIFIER(:target) {'SHALLOW' if shallow else 'DEEP'} CLONE IDENTIFIER(:source)": True,
            "VERSION AS OF :version": version is not None,
            "TIMESTAMP AS OF :timestamp": timestamp is not None,
            "WITH HISTORY": with_history,
            f"TBLPROPERTIES ({', '.join(f':key{at} = :value{at}' for at in range(len(pairs)))})": pairs,
            "LOCATION :location": location is not None,
            "FORCE": force,
        }
        return CloneReport(**self._row(clauses, progress, version=version, timestamp=timestamp, **values))

    def convert(
        self, table: str, *, truncate_uniform_history: bool = False, progress: Observer = None
    ) -> MoveReport:
        """Move an external table and its history into managed storage, with `SET MANAGED`."""
        return self._move("SET", table, truncate_uniform_history, progress)

    def roll_back(
        self, table: str, *, truncate_uniform_history: bool = False, progress: Observer = None
    ) -> MoveReport:
        """Move a converted table back to its old location, with `UNSET MANAGED`."""
        return self._move("UNSET", table, truncate_uniform_history, progress)

    def diff(self, first: Place, second: Place) -> DiffReport:
        """Count what turns the first table into the second, with `DIFF TABLE`. `table_diff` has the rows."""
        clauses = {"DIFF TABLE IDENTIFIER(:first) WITH IDENTIFIER(:second)": True}
        return DiffReport(**self._row(clauses, None, first=_table(first), second=_table(second)))

    def promote(self, clone: Place, *, dry_run: bool = False, progress: Observer = None) -> PromoteReport:
        """Give a clone's source what the clone has changed, with `PROMOTE`. A dry run changes nothing."""
        clauses = {"ALTER TABLE IDENTIFIER(:clone) PROMOTE": True, "DRY RUN": dry_run}
        row = self._row(clauses, progress, clone=_table(clone))
        row.pop("blockers", None)
        return PromoteReport(**row)

    def maintain(self, *, dry_run: bool = False) -> list[MaintenanceAction]:
        """Do one round of upkeep, as the administrator. A dry run lists the actions that are due."""
        actions = [MaintenanceAction(*action) for action in self._session.maintain(dry_run)]
        if failed := sum(action.status == "FAILED" for action in actions):
            summary = f"{failed} of {len(actions)} actions failed. The rows say why."
            raise ReportedFailure(summary, [asdict(action) for action in actions])
        return actions

    def close(self) -> None:
        """Let go of the catalog and the temporary views. Results that you hold can still be read."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<lakeshift.Lake {self._session.location!r} as {self._session.user!r}>"

    def _move(self, verb: str, table: str, truncate: bool, progress: Observer) -> MoveReport:
        clauses = {
            f"ALTER TABLE IDENTIFIER(:table) {verb} MANAGED": True,
            "TRUNCATE UNIFORM HISTORY": truncate,
        }
        return MoveReport(**self._row(clauses, progress, table=_table(table)))

    def _row(self, clauses: Mapping[str, object], progress: Observer, **values: object) -> dict[str, Any]:
        sql = " ".join(clause for clause, wanted in clauses.items() if wanted)
        return self.sql(sql, values, progress=progress).rows()[0]


def _table(table: Place) -> str:
    """The name of a table, as `IDENTIFIER` takes it."""
    if not isinstance(table, str):
        table = os.path.abspath(table)
    before_quote = table.partition("`")[0]
    return f"delta.`{table.replace('`', '``')}`" if "/" in before_quote else table
