"""Real clients of Unity Catalog find tables through `lakeshift serve`."""

import asyncio
import json
import socket

import duckdb
import polars as pl
import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from unitycatalog import client as unity

from catalog_clients import (
    BASE,
    append,
    by_deltalake,
    by_duckdb,
    by_polars,
    credentials,
    polars_catalog,
    without_keys,
)
from readers import bag, ids

on_s3 = pytest.mark.parametrize("store", ["s3"], indirect=True)

COLUMNS = {
    "flag": ("BOOLEAN", pl.Boolean),
    "tiny": ("TINYINT", pl.Int8),
    "small": ("SMALLINT", pl.Int16),
    "medium": ("INT", pl.Int32),
    "big": ("BIGINT", pl.Int64),
    "single": ("FLOAT", pl.Float32),
    "wide": ("DOUBLE", pl.Float64),
    "price": ("DECIMAL(12, 3)", pl.Decimal(12, 3)),
    "word": ("STRING", pl.String),
    "code": ("VARCHAR(3)", pl.String),
    "bytes": ("BINARY", pl.Binary),
    "day": ("DATE", pl.Date),
    # Polars takes no zone from a catalog.
    "instant": ("TIMESTAMP", pl.Datetime("us")),
    "wall": ("TIMESTAMP_NTZ", pl.Datetime("us")),
    "numbers": ("ARRAY<INT>", pl.List(pl.Int32)),
    "counts": ("MAP<STRING, INT>", pl.List(pl.Struct({"key": pl.String, "value": pl.Int32}))),
    "point": ("STRUCT<x: INT, y: STRING>", pl.Struct({"x": pl.Int32, "y": pl.String})),
}
EVERY_TYPE = ", ".join(f"{name} {sql_type}" for name, (sql_type, _) in COLUMNS.items())


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A client that got no keys would ask the machine's metadata service. This proxy refuses every connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield


@pytest.fixture
def server(lake):
    # `serve` makes no warehouse, and the shell does.
    lake.sql("SHOW TABLES")
    with lake.serve() as endpoint:
        yield endpoint


def principal(lake, server, privileges):
    """The same server, as a principal who has these privileges on t."""
    made = lake.sql(
        "GRANT USE CATALOG, USE SCHEMA ON CATALOG main TO ann",
        f"GRANT {privileges} ON TABLE t TO ann",
        "CREATE TOKEN laptop FOR ann",
    )
    return server._replace(token=made[0]["token"])


@pytest.mark.everywhere
@pytest.mark.parametrize("read", [by_polars, by_deltalake, by_duckdb])
def test_a_client_without_keys_reads_by_name_before_and_after_a_conversion(lake, store, server, read):
    # However the location is spelled, the other two escape a space twice on S3, and DuckDB loses an é.
    hardest = "old" if store.options else "old place"
    old = store.location("old place+é" if read is by_deltalake else hardest)
    lake.sql(f"CREATE TABLE t LOCATION '{old}' AS SELECT 1 AS id", "CREATE VIEW v AS SELECT * FROM t")
    reader = principal(lake, server, "SELECT")
    assert read(reader, store) == ids(1)
    lake.sql("ALTER TABLE t SET MANAGED", "INSERT INTO t VALUES (2)")
    store.remove_folder(old)
    assert read(reader, store) == ids(1, 2)


@pytest.mark.everywhere
def test_deltalake_without_keys_appends_by_name_before_and_after_a_conversion(lake, store, server):
    lake.sql(f"CREATE TABLE t LOCATION '{store.location('old')}' AS SELECT 1 AS id")
    writer = principal(lake, server, "SELECT, MODIFY")
    append(writer, store, 2)
    lake.sql("ALTER TABLE t SET MANAGED")
    append(writer, store, 3)
    assert lake.bag("t") == by_deltalake(writer, store) == ids(1, 2, 3)
    lake.sql("ALTER TABLE t UNSET MANAGED")
    append(writer, store, 4)
    assert lake.bag("t") == ids(1, 2, 3, 4)


@on_s3
def test_deltalake_cannot_append_without_modify(lake, store, server):
    lake.sql("CREATE TABLE t AS SELECT 1 AS id")
    with pytest.raises((DeltaError, OSError), match="403|AccessDenied"):
        append(principal(lake, server, "SELECT"), store, 2)
    assert lake.bag("t") == ids(1)


@on_s3
def test_the_keys_for_one_table_cannot_read_its_neighbour(lake, store, server):
    own, neighbour = store.location("t"), store.location("t2")
    lake.sql(
        f"CREATE TABLE t LOCATION '{own}' AS SELECT 1 AS id",
        f"CREATE TABLE t2 LOCATION '{neighbour}' AS SELECT 2 AS id",
    )
    keys = credentials(principal(lake, server, "SELECT"))["aws_temp_credentials"]
    assert keys["secret_access_key"] != store.options["aws_secret_access_key"]
    options = without_keys(store) | {f"aws_{name}": value for name, value in keys.items()}
    assert bag(DeltaTable(own, storage_options=options).to_pyarrow_table()) == ids(1)
    with pytest.raises((DeltaError, OSError), match="403|AccessDenied"):
        DeltaTable(neighbour, storage_options=options)
    with pytest.raises(OSError, match="403"):
        pl.read_parquet(store.data_files(neighbour), storage_options=options)


@on_s3
def test_polars_still_takes_keys_of_its_own(lake, store, server):
    lake.sql("CREATE TABLE t AS SELECT 1 AS id")
    frame = polars_catalog(server).scan_table("main", "default", "t", storage_options=store.options)
    assert bag(frame.collect().to_arrow()) == ids(1)


def test_polars_lists_catalogs_schemas_tables_and_views(lake, server):
    lake.sql(
        "CREATE CATALOG shop COMMENT 'all of it'",
        "CREATE SCHEMA shop.sales",
        "CREATE TABLE shop.sales.orders (id INT)",
        "CREATE VIEW shop.sales.recent AS SELECT * FROM shop.sales.orders",
    )
    catalog = polars_catalog(server)
    catalogs = [(each.name, each.comment) for each in catalog.list_catalogs()]
    assert catalogs == [("main", None), ("shop", "all of it")]
    assert [each.name for each in catalog.list_namespaces("shop")] == ["default", "sales"]
    tables = [(each.name, each.table_type) for each in catalog.list_tables("shop", "sales")]
    assert tables == [("orders", "MANAGED"), ("recent", "VIEW")]


def test_polars_knows_the_type_of_each_column_even_if_it_is_mapped(lake, server):
    lake.sql(f"CREATE TABLE t ({EVERY_TYPE}) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
    schema = polars_catalog(server).get_table_info("main", "default", "t").get_polars_schema()
    assert list(schema.items()) == [(name, polars_type) for name, (_, polars_type) in COLUMNS.items()]


def test_polars_shows_why_it_was_refused(server):
    with pytest.raises(pl.exceptions.ComputeError, match="The bearer token is wrong"):
        polars_catalog(server._replace(token="wrong")).list_catalogs()


def test_duckdb_reads_no_table_of_a_schema_that_has_a_type_it_does_not_know(lake, store, server):
    """The manual states this limit."""
    lake.sql("CREATE TABLE t AS SELECT 1 AS id", "CREATE TABLE other (wall TIMESTAMP_NTZ)")
    with pytest.raises(duckdb.NotImplementedException, match="timestamp_ntz"):
        by_duckdb(server, store)


def test_the_official_client_parses_every_kind_of_reply(lake, store, server):
    lake.sql(
        f"CREATE CATALOG shop MANAGED LOCATION '{store.location('shop')}'",
        f"CREATE TABLE t ({EVERY_TYPE}, anything VARIANT) PARTITIONED BY (day) COMMENT 'wide'",
        "CREATE VIEW v AS SELECT 1 AS id",
    )

    async def check(client):
        catalogs, schemas = unity.CatalogsApi(client), unity.SchemasApi(client)
        tables = unity.TablesApi(client)
        assert [each.name for each in (await catalogs.list_catalogs()).catalogs] == ["main", "shop"]
        assert (await catalogs.get_catalog("shop")).storage_root == f"file://{store.location('shop')}"
        assert (await schemas.list_schemas("main")).schemas == [await schemas.get_schema("main.default")]

        first = await tables.list_tables("main", "default", max_results=1)
        last = await tables.list_tables("main", "default", max_results=1, page_token=first.next_page_token)
        table, view = await tables.get_table("main.default.t"), await tables.get_table("main.default.v")
        assert (first.tables, last.tables, last.next_page_token) == ([table], [view], None)
        assert [column.name for column in table.columns] == [*COLUMNS, "anything"]
        assert (table.comment, view.table_type) == ("wide", unity.TableType.VIEW)

        request = unity.GenerateTemporaryTableCredential(table_id=table.table_id, operation="READ")
        credentials = await unity.TemporaryCredentialsApi(client).generate_temporary_table_credentials(
            request
        )
        assert (credentials.url, credentials.aws_temp_credentials) == (table.storage_location, None)

        with pytest.raises(unity.ApiException) as refusal:
            await tables.get_table("main.default.nope")
        assert (refusal.value.status, json.loads(refusal.value.body)["error_code"]) == (
            404,
            "TABLE_NOT_FOUND",
        )

    async def connect():
        configuration = unity.Configuration(host=server.url + BASE)
        async with unity.ApiClient(configuration, "Authorization", f"Bearer {server.token}") as client:
            await check(client)

    asyncio.run(connect())
