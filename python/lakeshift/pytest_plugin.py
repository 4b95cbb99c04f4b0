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
            cloned: list[dict[str, Any]] = []
            afterwards.callback(_drop, keeper, name, schema, cloned)
            create = "CREATE SCHEMA IDENTIFIER(:name) SHALLOW CLONE IDENTIFIER(:schema)"
            cloned += keeper.sql(create, name=name, schema=schema).rows()
            lake = afterwards.enter_context(connect(**lakeshift_options))
            lake.sql("USE SCHEMA IDENTIFIER(:name)", name=name)
            return lake

        yield clone


def _drop(lake: Lake, name: str, schema: str, cloned: list[dict[str, Any]]) -> None:
    lake.sql("DROP SCHEMA IF EXISTS IDENTIFIER(:name) CASCADE", name=name)
    # A dropped clone would keep its source's old files from VACUUM for as long as it can be undropped.
    for clone in (row["table_name"] for row in cloned if row["status"] == "CLONED"):
        source = f"{schema}.{LAST_PART.findall(clone)[0]}"
        try:
            release = "ALTER TABLE IDENTIFIER(:source) RELEASE CLONE IDENTIFIER(:clone)"
            lake.sql(release, source=source, clone=clone)
        except Error as error:
            warnings.warn(f"{clone} may hold files of {source} until upkeep purges it: {error}", stacklevel=1)
