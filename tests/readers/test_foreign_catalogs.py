"""The names of a foreign catalog mean what its metastore says now, and no change there costs a file."""

import itertools
import os
import subprocess
from urllib.error import HTTPError

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from binary import Lakeshift
from catalog_clients import fetch
from metastores import DELTA, PARQUET, by_hive, by_spark, by_trino
from readers import delta_rs, ids
from relay import HANG_UP

NO_WINDOWS = "ALTER METASTORE SET PROPERTIES (rollback_window = '0 days', undrop_window = '0 days')"


@pytest.fixture
def orders(store, metastore, prod):
    metastore.create("orders", by_trino(store.append(store.location("orders"), 1, 2)))
    return f"{prod}.orders"


def listed(lake, schema):
    return [row["tableName"] for row in lake.sql(f"SHOW TABLES IN {schema}")]


def write_parquet(folder, *values):
    os.makedirs(folder, exist_ok=True)
    pq.write_table(pa.table({"id": values}), f"{folder}/000000_0")
    return folder


def test_lists_follow_the_metastore(lake, store, metastore, prod, orders, tmp_path):
    metastore.create("returns", by_spark(store.append(store.location("returns"), 3), tmp_path))
    metastore.create("export", by_hive(write_parquet(store.location("export"), 4)))
    assert listed(lake, prod) == ["orders", "returns"]
    metastore.drop("returns")
    columns = f"prod.information_schema.columns WHERE table_schema = '{metastore.schema}'"
    assert lake.sql(f"SELECT table_name, column_name FROM {columns}") == [
        {"table_name": "orders", "column_name": "id"}
    ]
    assert {"databaseName": metastore.schema} in lake.sql("SHOW SCHEMAS IN prod")
    assert lake.sql(f"USE {prod}", "SELECT count(*) AS n FROM ORDERS") == [{"n": 2}]
    metastore.drop_schema()
    assert {"databaseName": metastore.schema} not in lake.sql("SHOW SCHEMAS IN prod")
    assert "NOT_FOUND" in lake.refusal(f"SELECT * FROM {orders}")


def test_an_entry_that_cannot_be_used_says_why_and_hides_no_other(
    lake, store, metastore, prod, orders, tmp_path
):
    causes = {
        "twin": (store.location("orders"), "LOCATION_OVERLAP"),
        "on_hdfs": ("hdfs://127.0.0.1:8020/t", "cannot reach hdfs:"),
        "on_dbfs": ("dbfs:/mnt/t", "cannot reach dbfs:"),
        "relative": ("t", "no absolute location"),
    }
    assert lake.ids(orders) == [1, 2]
    for name, (location, cause) in causes.items():
        metastore.create(name, by_spark(location, tmp_path))
        assert cause in lake.refusal(f"SELECT * FROM {prod}.{name}")
    assert listed(lake, prod) == ["on_dbfs", "orders"]


def test_a_converted_table_that_is_renamed_there_can_still_be_rolled_back(
    lake, store, metastore, prod, orders
):
    lake.sql(f"ALTER TABLE {orders} SET MANAGED", f"INSERT INTO {orders} VALUES (3)")
    metastore.rename("orders", "sales")
    lake.sql(f"ALTER TABLE {prod}.sales UNSET MANAGED")
    assert listed(lake, prod) == ["sales"]
    assert metastore.entry("sales") == by_trino(store.location("orders"))
    assert delta_rs(store, store.location("orders")) == ids(1, 2, 3)


def test_tables_that_swap_their_names_there_swap_them_here(lake, store, metastore, prod, orders, tmp_path):
    metastore.create("staged", by_spark(store.append(store.location("staged"), 9), tmp_path))
    lake.sql(f"ALTER SCHEMA {prod} SET MANAGED")
    for name, to in [("orders", "old"), ("staged", "orders"), ("old", "staged")]:
        metastore.rename(name, to)
    assert (lake.ids(orders), lake.ids(f"{prod}.staged")) == ([9], [1, 2])


def test_a_name_that_is_dropped_and_made_anew_there_is_another_table(lake, store, metastore, prod, orders):
    lake.sql(f"ALTER TABLE {orders} SET MANAGED", NO_WINDOWS, f"GRANT SELECT ON {orders} TO ann")
    files = store.sizes(store.root)
    metastore.drop("orders")
    metastore.create("orders", by_trino(store.append(store.location("anew"), 9)))
    lake.maintain()
    assert (lake.ids(orders), lake.sql(f"SHOW GRANTS ON {orders}")) == ([9], [])
    lake.maintain()
    assert files.items() <= store.sizes(store.root).items()


def test_our_drop_takes_the_entry_and_no_file(lake, store, metastore, orders):
    files = store.sizes(store.root)
    lake.sql(f"DROP TABLE {orders}", NO_WINDOWS)
    lake.maintain()
    assert (metastore.names(), store.sizes(store.root)) == ([], files)


@pytest.mark.parametrize("name", ["made", "rescued", None])
def test_upkeep_purges_a_dropped_table_unless_an_engine_has_registered_it_again(
    lake, store, metastore, prod, tmp_path, name
):
    lake.sql(f"CREATE TABLE {prod}.made AS SELECT 1 AS id")
    folder = metastore.entry("made").root
    lake.sql(f"DROP TABLE {prod}.made", NO_WINDOWS)
    if name:
        metastore.create(name, by_spark(folder, tmp_path))
    lake.maintain()
    if name:
        assert lake.ids(f"{prod}.{name}") == [1]
    else:
        assert store.sizes(folder) == {}


def test_a_clone_that_loses_the_metastore_at_any_request_is_finished_by_a_rerun(
    lake, store, metastore, relay, prod, orders
):
    for step in itertools.count(1):
        clone = f"CREATE OR REPLACE TABLE {prod}.t{step} DEEP CLONE {orders}"
        relay.reset()
        relay.after = lambda _, step=step: HANG_UP if len(relay.requests) >= step else None
        if lake.start(clone).wait() == 0:
            break
        relay.reset()
        lake.sql(clone)
    relay.reset()
    lake.sql(NO_WINDOWS)
    lake.maintain()
    clones = [name for name in metastore.names() if name != "orders"]
    assert len(clones) == len(store.data_files(store.location("prod"))) == step > 3
    assert [delta_rs(store, metastore.entry(name).root) for name in clones] == [ids(1, 2)] * step


def test_dropping_the_catalog_changes_nothing_there(lake, store, metastore, relay, prod, orders):
    lake.sql(f"ALTER TABLE {orders} SET MANAGED", f"CREATE TABLE {prod}.copy CLONE {orders}", NO_WINDOWS)
    files = store.sizes(store.root)
    relay.reset()
    lake.sql("DROP CATALOG prod CASCADE")
    lake.maintain()
    assert (relay.requests, store.sizes(store.root)) == ([], files)
    lake.sql(
        "ALTER METASTORE SET PROPERTIES (rollback_window = '1 day')",
        f"CREATE FOREIGN CATALOG prod USING CONNECTION c MANAGED LOCATION '{store.location('prod')}'",
        f"ALTER TABLE {orders} UNSET MANAGED",
    )
    assert metastore.entry("orders") == by_trino(store.location("orders"))
    assert lake.ids(orders) == lake.ids(f"{prod}.copy") == [1, 2]


def test_a_shallow_clone_keeps_its_files_when_its_name_is_forgotten(lake, store, metastore, prod):
    lake.sql("CREATE TABLE own AS SELECT 1 AS id", f"CREATE TABLE {prod}.dev SHALLOW CLONE own")
    lake.sql("DROP CATALOG prod", "INSERT OVERWRITE own VALUES (2)", NO_WINDOWS)
    lake.maintain()
    lake.sql("SET lakeshift.vacuum.retention_check = false", "VACUUM own RETAIN 0 HOURS")
    assert delta_rs(store, metastore.entry("dev").root) == ids(1)


def test_a_metastore_that_is_down_fails_its_own_names_and_loses_nothing(lake, store, relay, prod, orders):
    lake.sql(f"ALTER TABLE {orders} SET MANAGED", f"GRANT SELECT ON {orders} TO ann")
    relay.before = lambda _: HANG_UP
    for statement in (
        f"SELECT * FROM {orders}",
        f"SHOW TABLES IN {prod}",
        f"DROP TABLE {orders}",
        "CREATE FOREIGN CATALOG other USING CONNECTION c",
    ):
        assert "FOREIGN_CATALOG_ERROR" in lake.refusal(statement)
    assert lake.sql("CREATE TABLE own AS SELECT 1 AS id", "SELECT * FROM own") == [{"id": 1}]
    assert "other" not in [row["catalog"] for row in lake.sql("SHOW CATALOGS")]
    relay.reset()
    assert (lake.ids(orders), len(lake.sql(f"SHOW GRANTS ON {orders}"))) == ([1, 2], 1)


def test_what_only_its_own_engines_do_is_refused(lake, metastore, prod, orders):
    lake.sql("CREATE TABLE own AS SELECT 1 AS id")
    for statement in (
        f"ALTER TABLE {orders} RENAME TO {prod}.sales",
        f"ALTER TABLE {orders} RENAME TO main.default.sales",
        f"ALTER TABLE own RENAME TO {prod}.own",
        f"CREATE VIEW {prod}.recent AS SELECT 1",
        "CREATE SCHEMA prod.fresh",
        "CREATE SCHEMA prod.fresh CLONE main.default",
        f"DROP SCHEMA {prod} CASCADE",
        f"CREATE TABLE {prod}.`a b` CLONE own",
    ):
        assert "foreign catalog" in lake.refusal(statement)
    assert (metastore.names(), lake.ids(orders)) == (["orders"], [1, 2])


def test_grants_bind_a_user_in_a_foreign_catalog(lake, store, metastore, relay, prod, orders):
    ann = lake.as_user("ann")
    metastore.create("export", by_hive(write_parquet(store.location("export"), 4)))
    relay.reset()
    assert "PERMISSION" in ann.refusal(f"SELECT * FROM {orders}")
    assert relay.requests == []
    lake.sql(
        "GRANT USE CATALOG ON CATALOG prod TO ann",
        f"GRANT USE SCHEMA, CREATE TABLE ON SCHEMA {prod} TO ann",
        f"GRANT SELECT ON {orders} TO ann",
        f"ALTER TABLE {orders} SET MANAGED",
    )
    ann.sql(f"CREATE TABLE {prod}.mine CLONE {orders}", f"INSERT INTO {prod}.mine VALUES (3)")
    assert (ann.ids(orders), ann.ids(f"{prod}.mine")) == ([1, 2], [1, 2, 3])
    for statement in (
        f"INSERT INTO {orders} VALUES (3)",
        f"ALTER TABLE {orders} UNSET MANAGED",
        f"DROP TABLE {orders}",
        f"CREATE TABLE {prod}.imported CLONE {prod}.export",
        "DROP CATALOG prod",
    ):
        assert "PERMISSION" in ann.refusal(statement)
    assert metastore.names() == ["export", "mine", "orders"]


def test_a_rehearsal_reads_a_metastore_and_cannot_change_it(lake, metastore, relay, prod, orders, tmp_path):
    allowed = [
        *metastore.connect(lake, relay.port).split(";"),
        "CREATE FOREIGN CATALOG prod USING CONNECTION c",
        f"CREATE TABLE copy CLONE {orders}",
    ]
    refused = [
        f"DROP TABLE {orders}",
        f"CREATE TABLE {prod}.copy CLONE copy",
        f"ALTER TABLE {orders} SET MANAGED",
    ]
    records = [f"statement ok\n{sql}\n" for sql in allowed] + [f"statement error\n{sql}\n" for sql in refused]
    (tmp_path / "rehearsal.slt").write_text("\n".join(records))
    command = [os.environ["LAKESHIFT"], "test", tmp_path / "rehearsal.slt"]
    subprocess.run(command, env=lake.environment, check=True)
    assert [name for name in relay.requests if not name.lower().startswith("get")] == []


def test_a_parquet_table_is_cloned_with_the_partitions_and_types_of_its_entry(lake, store, metastore, prod):
    root = store.location("events")
    metastore.create("events", by_hive(root, partition_columns=[("zip", "string"), ("day", "date")]))
    partitions = {
        "zip=007/day=2024-01-02": ["007", "2024-01-02"],
        "zip=a%3Ab c/day=__HIVE_DEFAULT_PARTITION__": ["a:b c", "__HIVE_DEFAULT_PARTITION__"],
    }
    for number, (folder, values) in enumerate(partitions.items()):
        metastore.add_partition("events", values, write_parquet(f"{root}/{folder}", number))
    lake.sql(f"CREATE TABLE {prod}.imported CLONE {prod}.events")
    assert lake.sql(f"SELECT * FROM {prod}.imported ORDER BY id") == [
        {"id": 0, "zip": "007", "day": "2024-01-02"},
        {"id": 1, "zip": "a:b c", "day": None},
    ]
    for statement in (f"SELECT * FROM {prod}.events", f"DROP TABLE {prod}.events"):
        assert "can only CLONE it" in lake.refusal(statement)


@pytest.mark.parametrize("fault", ["elsewhere", "unregistered"])
def test_a_parquet_table_whose_folder_has_other_rows_than_its_partitions_is_refused(
    lake, store, metastore, prod, fault
):
    root = store.location("events")
    metastore.create("events", by_hive(root, partition_columns=[("day", "int")]))
    metastore.add_partition("events", ["1"], write_parquet(f"{root}/day=1", 1))
    odd = write_parquet(store.location("archive/day=2") if fault == "elsewhere" else f"{root}/day=2", 2)
    if fault == "elsewhere":
        metastore.add_partition("events", ["2"], odd)
    refusal = lake.refusal(f"CREATE TABLE imported CLONE {prod}.events")
    assert "INVALID_PARQUET_SOURCE" in refusal and odd in refusal


@pytest.mark.parametrize(
    ("columns", "cause"), [(["ID", "dropped"], "a column dropped that"), (["day"], "has its column id")]
)
def test_a_parquet_table_whose_files_have_other_columns_than_its_entry_is_refused(
    lake, store, metastore, prod, columns, cause
):
    root = store.location("events")
    os.makedirs(f"{root}/day=1")
    pq.write_table(pa.table({column: [1] for column in columns}), f"{root}/day=1/000000_0")
    metastore.create("events", by_hive(root, partition_columns=[("day", "bigint")]))
    metastore.add_partition("events", ["1"], f"{root}/day=1")
    assert cause in lake.refusal(f"CREATE TABLE imported CLONE {prod}.events")


def test_a_parquet_table_with_a_default_that_spark_fills_in_is_refused(lake, store, metastore, prod):
    schema = '{"type":"struct","fields":[{"name":"id","type":"long","metadata":{"EXISTS_DEFAULT":"42"}}]}'
    parts = {"spark.sql.sources.schema.part.0": schema[:72], "spark.sql.sources.schema.part.1": schema[72:]}
    metastore.create("events", by_hive(write_parquet(store.location("events"), 1), **parts))
    assert "DEFAULT" in lake.refusal(f"CREATE TABLE imported CLONE {prod}.events")


def test_other_formats_are_refused_by_name_and_keep_their_entries(lake, store, metastore, prod, orders):
    folder = write_parquet(store.location("files"), 1)
    entries = {
        "Hudi": by_hive(folder, "org.apache.hudi.hadoop.HoodieParquetInputFormat"),
        "Orc": by_hive(folder, "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat"),
        "csv": by_hive(folder, PARQUET, **dict.fromkeys(DELTA, "csv")),
    }
    for kind, entry in entries.items():
        metastore.create(kind.lower(), entry)
        assert f"the format {kind}" in lake.refusal(f"CREATE TABLE copy CLONE {prod}.{kind}")
    metastore.create("iceberg", by_hive(folder, table_type="ICEBERG"))
    before = metastore.whole("iceberg")
    for statement in ("SELECT * FROM {}", "DROP TABLE IF EXISTS {}", "CREATE OR REPLACE TABLE {} (id INT)"):
        assert "is an Iceberg table" in lake.refusal(statement.format(f"{prod}.iceberg"))
    assert (listed(lake, prod), metastore.whole("iceberg")) == (["orders"], before)


def test_an_entry_of_a_folder_that_has_moved_under_another_name_leads_nowhere(lake, store, prod, orders):
    lake.sql(f"CREATE TABLE own LOCATION '{store.location('orders')}'", "ALTER TABLE own SET MANAGED")
    for statement in (f"INSERT INTO {orders} VALUES (3)", f"ALTER TABLE {orders} SET MANAGED"):
        assert "the old location of main.default.own" in lake.refusal(statement)
    lake.sql("ALTER TABLE own UNSET MANAGED", "DROP TABLE own", f"ALTER TABLE {orders} SET MANAGED")
    assert (listed(lake, prod), lake.ids(orders)) == (["orders"], [1, 2])


def test_a_sync_gives_entries_to_the_tables_that_its_dry_run_named(lake, store, metastore, prod):
    for folder in ("Price-List", "export", "größe"):
        store.append(store.location(f"lake/{folder}"), 1)
    metastore.create("export", by_hive(write_parquet(store.location("files"), 4)))
    sync = f"SYNC SCHEMA {prod} FROM '{store.location('lake')}'"
    for statement, status in [(f"{sync} DRY RUN", "WOULD REGISTER"), (sync, "REGISTERED")]:
        assert [row["status"] for row in lake.faults(statement)] == [status, "NAME CLASH", "FAILED"]
    assert delta_rs(store, metastore.entry("price_list").root) == ids(1)


def test_upkeep_keeps_the_old_files_that_another_engines_shallow_clone_reads(
    lake, store, metastore, prod, orders, tmp_path
):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    dev = store.location("dev")
    Lakeshift(store, elsewhere).sql(
        f"CREATE TABLE dev SHALLOW CLONE delta.`{store.location('orders')}` LOCATION '{dev}'"
    )
    # Spark leaves no record at the source.
    store.remove_folder(store.location("orders/_lakeshift"))
    metastore.create("dev", by_spark(dev, tmp_path))
    held = store.data_files(store.location("orders"))
    store.append(store.location("orders"), 3)
    lake.sql(f"ALTER TABLE {orders} SET MANAGED", NO_WINDOWS)
    lake.maintain()
    assert store.data_files(store.location("orders")) == held
    assert delta_rs(store, dev) == ids(1, 2)


def test_the_server_asks_the_metastore_for_a_name_and_for_an_id(
    lake, store, metastore, prod, orders, tmp_path
):
    made = lake.sql(
        "GRANT USE CATALOG, USE SCHEMA ON CATALOG prod TO ann",
        f"GRANT SELECT ON {orders} TO ann",
        "CREATE TOKEN laptop FOR ann",
    )
    metastore.create("twin", by_spark(store.location("orders"), tmp_path))

    def refusal(*request):
        with pytest.raises(HTTPError) as refused:
            fetch(*request)
        return refused.value.code

    with lake.serve() as administrator:
        ann = administrator._replace(token=made[0]["token"])
        keys = {"table_id": fetch(ann, f"tables/{orders}")["table_id"], "operation": "READ"}
        assert fetch(ann, "temporary-table-credentials", keys)["url"].endswith("/orders")
        assert [refusal(who, f"tables/{prod}.twin") for who in (ann, administrator)] == [404, 400]
        metastore.rename("orders", "salaries")
        assert refusal(ann, "temporary-table-credentials", keys) == 404
