"""A pytest plugin that has a statement wait for a Trino which has just started.

Trino lists schemas and nodes some seconds before its scheduler knows a node for a catalog, and nothing tells when it
does. Until then a scan or a write fails before it has begun, so it can be sent again.
"""

import time

from trino.dbapi import Cursor
from trino.exceptions import TrinoQueryError

WAIT_SECONDS = 120
send = Cursor.execute


def execute(cursor, *arguments):
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            return send(cursor, *arguments)
        except TrinoQueryError as error:
            # A partitioned write is spread over the nodes, and finds none in another way.
            has_no_node = (
                error.error_name == "NO_NODES_AVAILABLE" or error.message == "Invalid bucketCount: 0"
            )
            if not has_no_node or time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def pytest_configure():
    Cursor.execute = execute
