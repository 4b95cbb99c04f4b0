"""Real clients of Unity Catalog find tables through `lakeshift serve`."""

import asyncio
import json
import urllib.request

import duckdb
import polars as pl
import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from unitycatalog import client as unity

from readers import bag, connect_duckdb, ids

BASE = "/api/2.1/unity-catalog"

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


@pytest.fixture
def server(lake):
    # `serve` makes no warehouse, and the shell does.
    lake.sql("SHOW TABLES")
    with lake.serve() as endpoint:
        yield endpoint


def polars_catalog(server):
    return pl.Catalog(server.url, bearer_token=server.token, require_https=False)


def by_polars(server, options):
    frame = polars_catalog(server).scan_table("main", "default", "t", storage_options=options or None)
    return bag(frame.collect().to_arrow())


def by_deltalake(server, options):
    catalog = {
        "databricks_workspace_url": server.url,
        "databricks_access_token": server.token,
        "unity_allow_http_url": "true",
    }
    return bag(DeltaTable("uc://main.default.t", storage_options=catalog | options).to_pyarrow_table())


def by_duckdb(server, _options):
    with connect_duckdb("unity_catalog") as connection:
        connection.execute(
            f"CREATE SECRET (TYPE unity_catalog, TOKEN '{server.token}', ENDPOINT '{server.url}')"
        )
        connection.execute("ATTACH 'main' AS lake (TYPE unity_catalog, READ_ONLY, DEFAULT_SCHEMA 'default')")
        return bag(connection.execute("FROM lake.default.t").to_arrow_table())


def fetch(server, route, body=None):
    request = urllib.request.Request(
        f"{server.url}{BASE}/{route}",
        data=body and json.dumps(body).encode(),
        headers={"Authorization": f"Bearer {server.token}"},
    )
    with urllib.request.urlopen(request, timeout=60) as reply:
        return reply.read().decode()


@pytest.mark.parametrize(
    ("store", "read"),
    [
        ("disk", by_polars),
        ("s3", by_polars),
        ("disk", by_deltalake),
        ("disk", by_duckdb),
    ],
    indirect=["store"],
)
def test_a_client_reads_the_current_rows_by_name_before_and_after_a_conversion(lake, store, server, read):
    # On S3, Polars escapes a space twice, however the location spells it.
    old = store.location("old" if read is by_polars and store.options else "old place")
    lake.sql(f"CREATE TABLE t LOCATION '{old}' AS SELECT 1 AS id", "CREATE VIEW v AS SELECT * FROM t")
    assert read(server, store.options) == ids(1)
    lake.sql("ALTER TABLE t SET MANAGED", "INSERT INTO t VALUES (2)")
    store.remove_folder(old)
    assert read(server, store.options) == ids(1, 2)


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_no_reply_holds_the_servers_keys_so_a_client_with_wrong_ones_reads_nothing(lake, store, server):
    lake.sql("CREATE TABLE t AS SELECT 1 AS id")
    table = fetch(server, "tables/main.default.t")
    request = {"table_id": json.loads(table)["table_id"], "operation": "READ"}
    credentials = fetch(server, "temporary-table-credentials", request)
    lists = ["catalogs", "schemas?catalog_name=main", "tables?catalog_name=main&schema_name=default"]
    for reply in [table, credentials, *(fetch(server, route) for route in lists)]:
        assert store.options["aws_secret_access_key"] not in reply
    assert set(json.loads(credentials)) == {"url", "expiration_time"}
    with pytest.raises(OSError, match="403"):
        by_polars(server, store.options | {"aws_secret_access_key": "wrong"})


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
        by_duckdb(server, store.options)


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_deltalake_wants_keys_from_the_server_for_a_table_on_s3(lake, store, server):
    """The manual states this limit."""
    lake.sql("CREATE TABLE t AS SELECT 1 AS id")
    with pytest.raises(DeltaError, match="Failed to get a credential"):
        by_deltalake(server, store.options)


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
