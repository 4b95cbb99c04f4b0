"""Iceberg tables that pyiceberg and Trino wrote, cloned and converted, and read back by other engines."""

import datetime as dt
import gzip
import json
import os
import shutil
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType

from metastores import Glue
from readers import bag, delta_rs, duck
from spark_session import JARS

NOON = dt.datetime(2025, 1, 2, 12, 0, 0, 123456)


@pytest.fixture
def create(tmp_path):
    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/iceberg.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("n")
    names = (f"n.t{number}" for number in range(9))
    return lambda schema, **properties: catalog.create_table(
        next(names), schema, f"file://{tmp_path}/ice berg", properties=properties
    )


def folder(table):
    return Path(table.location().removeprefix("file://"))


def source(table):
    return f"iceberg.`{folder(table)}`"


def detail(lake, table):
    return lake.sql(f"DESCRIBE DETAIL {table}")[0]


def assert_each_way_gives_its_rows(lake, store, table, rewritten=0, expected=None):
    expected = expected or bag(table.scan().to_arrow())
    results = lake.results(
        f"CREATE OR REPLACE TABLE deep CLONE {source(table)}",
        f"CREATE OR REPLACE TABLE shallow SHALLOW CLONE iceberg.`{table.metadata_location.removeprefix('file://')}`",
        f"CONVERT TO DELTA {source(table)}",
    )
    assert [row["num_rewritten_files"] for [row] in results] == [rewritten] * 3
    roots = [lake.location("deep"), lake.location("shallow"), str(folder(table))]
    for root in roots:
        assert lake.bag(f"delta.`{root}`") == delta_rs(store, root) == expected
    described = detail(lake, "deep")
    # DuckDB reads nulls in the partition columns of any table with column mapping.
    if not (described["partitionColumns"] and "columnMapping" in described["tableFeatures"]):
        assert duck(store, roots[0]) == expected


def evolve(create, **properties):
    """Its columns have been renamed, swapped, widened, dropped and added again."""
    rows = pa.table(
        {
            "id": pa.array([1, 2], pa.int32()),
            "a": ["a", "b"],
            "b": ["y", "z"],
            "gone": [5, 6],
            "s": [{"x": 1}, None],
            "p": ["one", "two"],
        }
    )
    table = create(rows.schema, **properties)
    table.update_spec().add_identity("p").commit()
    table.append(rows)
    table.update_schema().rename_column("a", "c").delete_column("gone").update_column(
        "id", LongType()
    ).commit()
    table.update_schema().rename_column("b", "a").rename_column("s.x", "y").add_column(
        "gone", StringType()
    ).commit()
    table.append(
        pa.table({"id": [2**40], "c": ["c"], "a": ["x"], "s": [{"y": 3}], "p": ["one"], "gone": ["back"]})
    )
    return table


@pytest.mark.parametrize("version", ["1", "2"])
def test_each_type_and_each_identity_partition_carries_over(lake, store, create, version):
    values = {
        "flag": [True, None],
        "n": pa.array([-1, None], pa.int32()),
        "day": [NOON.date(), None],
        "at": [NOON.replace(tzinfo=dt.UTC), None],
        "local": [NOON, None],
        "price": pa.array([Decimal("-1.25"), None], pa.decimal128(9, 2)),
        "shop": ["a b/é%", None],
    }
    others = {
        "x": [0.5, None],
        "raw": [b"\xff", None],
        "tags": [["a"], None],
        "m": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())),
    }
    rows = pa.table(values | others)
    table = create(rows.schema, **{"format-version": version})
    with table.update_spec() as spec:
        for name in values:
            spec.add_identity(name)
    table.append(rows)
    assert_each_way_gives_its_rows(lake, store, table, expected=bag(rows))
    described = detail(lake, "deep")
    assert (described["partitionColumns"], "columnMapping" in described["tableFeatures"]) == (
        list(values),
        False,
    )


@pytest.mark.parametrize("version", ["1", "2"])
def test_columns_go_by_their_ids(lake, store, create, version):
    assert_each_way_gives_its_rows(lake, store, evolve(create, **{"format-version": version}), rewritten=3)
    for condition, expected in [
        ("a = 'y'", [1]),
        ("c = 'b'", [2]),
        ("gone IS NULL", [1, 2]),
        ("s.y = 1", [1]),
    ]:
        assert lake.ids(f"shallow WHERE {condition}") == expected


def test_a_refresh_follows_renames_and_takes_only_new_files(lake, store, create):
    rows = pa.table({"id": [1], "a": ["a"], "b": ["z"]})
    table, counts = create(rows.schema), []
    refresh = f"CREATE OR REPLACE TABLE c CLONE {source(table)}"
    for change in [
        lambda: None,
        lambda: table.append(rows),
        lambda: table.update_schema().rename_column("a", "c").commit(),
        lambda: table.update_schema().rename_column("b", "a").commit(),
        # It is the larger file, so its names become the physical ones.
        lambda: table.append(pa.table({"id": range(2, 202), "c": ["c"] * 200, "a": ["y"] * 200})),
        lambda: table.delete("id = 1"),
    ]:
        change()
        [result] = lake.sql(refresh)
        counts.append([result[f"num_{kind}_files"] for kind in ("copied", "rewritten", "removed")])
        assert lake.bag("c") == delta_rs(store, lake.location("c")) == bag(table.scan().to_arrow())
    assert counts == [[0, 0, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0], [1, 1, 1], [0, 0, 1]]
    assert lake.ids("c VERSION AS OF 4 WHERE a = 'z'") == [1]


def test_hidden_and_evolved_partitions_give_the_right_rows_and_manifests_give_bounds(lake, store, create):
    rows = pa.table({"id": [1, 2], "at": [NOON, NOON.replace(day=9)], "shop": ["a", ""]})
    table = create(rows.schema)
    table.append(rows)
    table.update_spec().add_field("at", DayTransform()).add_field("id", BucketTransform(4)).add_identity(
        "shop"
    ).commit()
    table.append(rows.set_column(0, "id", [[3, 4]]))
    assert_each_way_gives_its_rows(lake, store, table)
    assert detail(lake, "deep")["partitionColumns"] == []
    assert "files=1, skipped=2" in lake.sql("EXPLAIN SELECT * FROM shallow WHERE id = 4")[1]["plan"]


def test_files_without_field_ids_go_by_the_name_mapping(lake, store, create):
    rows = pa.table({"id": [1], "s": [[{"x": 1}]]})
    table = create(rows.schema)
    pq.write_table(rows, folder(table) / "added.parquet")
    table.add_files([f"{table.location()}/added.parquet"])
    assert lake.sql(f"CREATE TABLE first CLONE {source(table)}")[0]["num_rewritten_files"] == 0
    table.update_schema().rename_column("id", "key").commit()
    assert_each_way_gives_its_rows(lake, store, table)


def test_a_uuid_becomes_text(lake, create):
    rows = pa.table({"key": pa.array([uuid.UUID(int=7).bytes], pa.uuid())})
    table = create(rows.schema)
    table.append(rows)
    assert lake.sql(f"CREATE TABLE c CLONE {source(table)}", "SELECT * FROM c") == [
        {"key": str(uuid.UUID(int=7))}
    ]


def test_a_folder_that_leaves_doubt_is_refused_and_a_file_settles_it(lake, create):
    rows = pa.table({"id": [1]})
    table = create(rows.schema)
    table.append(rows)
    current, clone = Path(table.metadata_location.removeprefix("file://")), "CREATE OR REPLACE TABLE c CLONE "
    rival = shutil.copy(current, current.with_name("00001-rival.metadata.json"))
    assert "may be the current metadata" in lake.refusal(clone + source(table))
    os.remove(rival)
    create(rows.schema)
    assert "may be the current metadata" in lake.refusal(clone + source(table))
    packed = current.with_name("v9.gz.metadata.json")
    packed.write_bytes(gzip.compress(current.read_bytes()))
    lake.sql(f"{clone} iceberg.`{packed}`")
    assert lake.ids("c") == [1]


def test_what_delta_cannot_have_is_refused_by_name(lake, create):
    table = create(pa.schema({"opens": pa.time64("us")}))
    assert "column opens, which is Iceberg's time" in lake.refusal(f"CREATE TABLE c CLONE {source(table)}")
    file = Path(table.metadata_location.removeprefix("file://"))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format-version": 3}))
    assert "format version 3" in lake.refusal(f"CONVERT TO DELTA {source(table)}")


def test_equality_deletes_are_refused(lake, create):
    """pyiceberg writes none, so the entry is made by hand."""
    rows = pa.table({"id": [1]})
    table = create(rows.schema)
    table.append(rows)
    deletes = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=f"{table.location()}/deletes.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=1,
        equality_ids=[1],
    )
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(deletes)
    assert "equality deletes" in lake.refusal(f"CONVERT TO DELTA {source(table)}")
    assert not (folder(table) / "_delta_log").exists()


def test_metadata_cannot_name_the_files_of_another_users_table(lake, create, tmp_path):
    lake.sql(
        f"CREATE TABLE secret LOCATION '{tmp_path}/secret' AS SELECT 1L AS id",
        "GRANT ALL PRIVILEGES ON CATALOG main TO ann",
    )
    table = create(pa.schema({"id": pa.int64()}))
    table.add_files([str(file) for file in (tmp_path / "secret").glob("*.parquet")])
    assert "owner of TABLE main.default.secret" in lake.as_user("ann").refusal(
        f"CREATE TABLE c CLONE {source(table)}"
    )
    assert "outside its folder" in lake.refusal(f"CONVERT TO DELTA {source(table)}")


@pytest.mark.skipif(
    not os.environ.get(JARS), reason=f"Delta Spark was not run: {JARS} does not name a folder with its jars."
)
def test_spark_reads_and_writes_a_converted_table(spark, lake, create):
    table = evolve(create)
    expected, name = bag(table.scan().to_arrow()), f"delta.`{folder(table)}`"
    lake.sql(f"CONVERT TO DELTA {source(table)}")
    assert bag(spark.sql(f"SELECT * FROM {name}").toArrow()) == expected
    spark.sql(f"DELETE FROM {name} WHERE a = 'y'")
    assert lake.ids(name) == [2, 2**40]


@pytest.mark.parametrize("store", ["s3"], indirect=True)
@pytest.mark.parametrize("metastore", [Glue], ids=["glue"], indirect=True)
class TestTrino:
    @pytest.fixture
    def orders(self, store, metastore, trino):
        """Trino's name for a partitioned table."""
        name = f"iceberg.{metastore.schema}.orders"
        options = f"location = '{store.location('orders')}', partitioning = ARRAY['shop', 'bucket(id, 2)']"
        trino(f"CREATE TABLE {name} (id BIGINT, n INT, shop VARCHAR) WITH ({options})")
        trino(f"INSERT INTO {name} SELECT id, 0, IF(id < 6, 'a b', 'c') FROM UNNEST(sequence(1, 9)) AS t(id)")
        return name

    def test_position_deletes_become_deletion_vectors_by_name_and_by_path(
        self, lake, store, prod, trino, orders
    ):
        rewritten = []
        for change in [
            "DELETE FROM {} WHERE id IN (2, 7)",
            "UPDATE {} SET n = 1 WHERE id = 3",
            "ALTER TABLE {} ALTER COLUMN n SET DATA TYPE BIGINT",
            "DELETE FROM {} WHERE id = 4",
            "ALTER TABLE {} RENAME COLUMN n TO m",
        ]:
            trino(change.format(orders))
            expected = bag(
                pa.Table.from_pylist(
                    [
                        dict(zip(["id", "m" if "RENAME" in change else "n", "shop"], row, strict=True))
                        for row in trino(f"SELECT * FROM {orders}")
                    ]
                )
            )
            for depth in ("deep", "shallow"):
                [result] = lake.sql(f"CREATE OR REPLACE TABLE {depth} {depth} CLONE {prod}.orders")
                assert lake.bag(depth) == expected
            assert delta_rs(store, lake.location("deep")) == expected
            rewritten.append(result["num_rewritten_files"] > 0)
        assert rewritten[:4] == [False, False, True, False]
        assert "deletionVectors" in detail(lake, "deep")["tableFeatures"]
        assert lake.sql(f"REPLACE TABLE deep CLONE {prod}.orders")[0]["num_removed_files"] == 0
        assert lake.sql("VERIFY TABLE deep FULL") == lake.sql("VERIFY TABLE shallow FULL") == []
        lake.sql(f"CONVERT TO DELTA iceberg.`{store.location('orders')}`")
        assert delta_rs(store, store.location("orders")) == expected

    def test_orc_files_are_refused(self, lake, prod, trino, orders):
        trino(f"ALTER TABLE {orders} SET PROPERTIES format = 'ORC'")
        trino(f"INSERT INTO {orders} VALUES (10, 0, 'c')")
        assert "has ORC files" in lake.refusal(f"CREATE TABLE c CLONE {prod}.orders")
