"""Clients that find main.default.t through `lakeshift serve`. None of them is given a storage key."""

import json
import urllib.request

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from readers import bag, connect_duckdb

BASE = "/api/2.1/unity-catalog"


def without_keys(store):
    """Where the store is. A client that falls back on the machine's identity asks that same server, in vain."""
    options = {name: value for name, value in store.options.items() if "key" not in name}
    return options and options | {"aws_metadata_endpoint": options["aws_endpoint_url"]}


def fetch(server, route, body=None):
    request = urllib.request.Request(
        f"{server.url}{BASE}/{route}",
        data=body and json.dumps(body).encode(),
        headers={"Authorization": f"Bearer {server.token}"},
    )
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.load(reply)


def credentials(server):
    table = fetch(server, "tables/main.default.t")
    return fetch(server, "temporary-table-credentials", {"table_id": table["table_id"], "operation": "READ"})


def polars_catalog(server):
    return pl.Catalog(server.url, bearer_token=server.token, require_https=False)


def by_polars(server, store):
    options = without_keys(store) or None
    frame = polars_catalog(server).scan_table("main", "default", "t", storage_options=options)
    return bag(frame.collect().to_arrow())


def deltalake_options(server, store):
    return without_keys(store) | {
        "databricks_workspace_url": server.url,
        "databricks_access_token": server.token,
        "unity_allow_http_url": "true",
    }


def by_deltalake(server, store):
    table = DeltaTable("uc://main.default.t", storage_options=deltalake_options(server, store))
    return bag(table.to_pyarrow_table())


def append(server, store, value):
    rows = pa.table({"id": pa.array([value], pa.int32())})
    write_deltalake(
        "uc://main.default.t", rows, mode="append", storage_options=deltalake_options(server, store)
    )


def by_duckdb(server, store):
    with connect_duckdb("unity_catalog") as connection:
        # DuckDB reads HTTP_PROXY, and not NO_PROXY.
        connection.execute("SET http_proxy = ''")
        connection.execute(
            f"CREATE SECRET (TYPE unity_catalog, TOKEN '{server.token}', ENDPOINT '{server.url}', "
            "AWS_REGION 'us-east-1')"
        )
        connection.execute("ATTACH 'main' AS lake (TYPE unity_catalog, READ_ONLY, DEFAULT_SCHEMA 'default')")
        if store.options:
            point_duckdb_at(connection, store, credentials(server))
        return bag(connection.execute("FROM lake.default.t").to_arrow_table())


def point_duckdb_at(connection, store, reply):
    """The extension's own secret has no endpoint, and so means Amazon. This one wins by its longer scope."""
    keys, host = reply["aws_temp_credentials"], store.options["aws_endpoint_url"].removeprefix("http://")
    connection.execute(
        "CREATE OR REPLACE SECRET t (TYPE s3, KEY_ID ?, SECRET ?, SESSION_TOKEN ?, SCOPE ?, ENDPOINT ?, "
        "REGION 'us-east-1', URL_STYLE 'path', USE_SSL false)",
        [keys["access_key_id"], keys["secret_access_key"], keys["session_token"], reply["url"] + "/", host],
    )
