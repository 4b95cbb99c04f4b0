"""Fixtures that give a test a throwaway shallow clone of a schema. pytest finds them by itself."""

import re
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from . import Error, Lake, connect

# The last part of a name as SQL spells it.
LAST_PART = re.compile(r"(`(?:[^`]|``)+`|[^.`]+)\s*$")


@pytest.fixture
def lakeshift_options() -> dict[str, Any]:
    """The arguments of `lakeshift.connect`. Override it, or set LAKESHIFT_WAREHOUSE."""
    return {}


@pytest.fixture
def shallow_clone(lakeshift_options: dict[str, Any]) -> Iterator[Callable[[str], Lake]]:
    """A function that clones a schema, and returns a session in which short names mean the clones."""
    with ExitStack() as afterwards:

        def clone(schema: str) -> Lake:
            # The test gets a session of its own, which it may close or point at another schema.
            keeper = afterwards.enter_context(connect(**lakeshift_options))
            name = LAST_PART.sub(f"pytest_{uuid.uuid4().hex}", schema)
            afterwards.callback(_drop, keeper, name, schema)
            create = "CREATE SCHEMA IDENTIFIER(:name) SHALLOW CLONE IDENTIFIER(:schema)"
            keeper.sql(create, name=name, schema=schema)
            lake = afterwards.enter_context(connect(**lakeshift_options))
            lake.sql("USE SCHEMA IDENTIFIER(:name)", name=name)
            return lake

        yield clone


def _drop(lake: Lake, name: str, schema: str) -> None:
    lake.sql("DROP SCHEMA IF EXISTS IDENTIFIER(:name) CASCADE", name=name)
    # A dropped clone would keep its source's old files from VACUUM for as long as it can be undropped.
    listed = """
        SELECT tableName FROM (SHOW TABLES IN IDENTIFIER(:schema))
        EXCEPT SELECT viewName FROM (SHOW VIEWS IN IDENTIFIER(:schema))
    """
    try:
        for table in lake.sql(listed, schema=schema).rows():
            source = f"{schema}.`{table['tableName'].replace('`', '``')}`"
            for clone in lake.sql("SHOW CLONES OF IDENTIFIER(:source)", source=source).rows():
                if clone["dropped"] and f".{name.rpartition('.')[2]}." in clone["clone_name"]:
                    release = "ALTER TABLE IDENTIFIER(:source) RELEASE CLONE :location"
                    lake.sql(release, source=source, location=clone["location"])
    except Error as error:
        warnings.warn(f"{name} may hold files of {schema} until upkeep purges it: {error}", stacklevel=1)
