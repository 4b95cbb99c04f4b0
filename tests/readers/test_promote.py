"""deltalake and Delta Spark write to a table and to its clone, and read the promoted table and its feed."""

import os

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from readers import bag, delta_rs, duck
from spark_session import JARS

FEED = "delta.enableChangeDataFeed"


def rows(*values, columns=("id", "n", "p")):
    return pa.Table.from_pylist([dict(zip(columns, row, strict=True)) for row in values])


@pytest.mark.everywhere
def test_deltalake_changes_both_sides_and_reads_the_merge_and_its_feed(lake, store):
    source, clone = store.location("t"), store.location("c")
    first = rows((1, 1, "a b"), (2, 2, "a b"), (3, 3, None), (4, 4, None))
    write_deltalake(
        source, first, partition_by="p", configuration={FEED: "true"}, storage_options=store.options
    )
    lake.sql(f"CREATE TABLE t LOCATION '{source}'", f"CREATE TABLE c DEEP CLONE t LOCATION '{clone}'")
    theirs, ours = (DeltaTable(location, storage_options=store.options) for location in (source, clone))
    ours.update(predicate="id IN (1, 3)", updates={"n": "n * 10"})
    theirs.delete("id = 2")

    [result] = lake.sql("ALTER TABLE c PROMOTE")
    assert (result["version"], result["num_copied_files"]) == (2, 1)
    store.remove_folder(clone)
    merged = bag(rows((1, 10, "a b"), (3, 30, None), (4, 4, None)))
    assert delta_rs(store, source) == duck(store, source) == merged
    theirs = DeltaTable(source, storage_options=store.options)
    feed = pa.table(theirs.load_cdf(starting_version=2).read_all()).select(["id", "n", "_change_type"])
    changes = [(1, 1, "delete"), (1, 10, "insert"), (3, 3, "delete"), (3, 30, "insert")]
    assert bag(feed) == bag(rows(*changes, columns=feed.column_names))


@pytest.mark.everywhere
def test_a_promotion_is_remembered_in_a_checkpoint_that_deltalake_writes(lake, store):
    source = store.append(store.location("t"), 1)
    lake.sql(f"CREATE TABLE t LOCATION '{source}'", "CREATE TABLE c CLONE t", "INSERT INTO c VALUES (2)")
    lake.sql("ALTER TABLE c PROMOTE")
    DeltaTable(source, storage_options=store.options).create_checkpoint()
    [again] = lake.sql("ALTER TABLE c PROMOTE")
    assert (again["version"], lake.ids("t")) == (None, [1, 2])


@pytest.mark.skipif(
    not os.environ.get(JARS), reason=f"Delta Spark was not run: {JARS} does not name a folder with its jars."
)
@pytest.mark.parametrize(
    "properties",
    [
        "'team' = 'a'",
        "'delta.enableDeletionVectors' = true, 'delta.columnMapping.mode' = 'name'",
        "'delta.enableRowTracking' = true, 'delta.columnMapping.mode' = 'id'",
    ],
)
def test_spark_changes_both_sides_and_reads_the_merge_and_its_feed(spark, lake, tmp_path, properties):
    source, clone = (f"delta.`{tmp_path / name}`" for name in "tc")

    def run(statement):
        spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
        return sorted(tuple(row) for row in spark.sql(statement).collect())

    run(f"CREATE TABLE {source} (id INT, n INT) USING DELTA TBLPROPERTIES ('{FEED}' = true, {properties})")
    run(f"INSERT INTO {source} SELECT id, 0 FROM range(0, 4, 1, 1)")
    run(f"INSERT INTO {source} SELECT id, 0 FROM range(4, 7, 1, 1)")
    lake.sql(f"CREATE TABLE {clone} SHALLOW CLONE {source}")
    run(f"ALTER TABLE {clone} ADD COLUMN note STRING")
    run(f"UPDATE {clone} SET n = 1, note = 'new' WHERE id IN (1, 5)")
    run(f"DELETE FROM {source} WHERE id = 2")
    kept = f"SELECT id, _metadata.row_id FROM {source} WHERE n = 0 AND id NOT IN (1, 5)"
    row_ids = run(kept) if "RowTracking" in properties else None
    merged = [(0, 0, None), (1, 1, "new"), (3, 0, None), (4, 0, None), (5, 1, "new"), (6, 0, None)]

    for version in (4, 6):
        [result] = lake.sql(f"ALTER TABLE {clone} PROMOTE")
        assert result["version"] == version
        assert run(f"SELECT * FROM {source}") == merged
        assert run(f"SELECT id, n, _change_type FROM table_changes('{source}', {version})") == [
            (key, n, kind) for key in (1, 5) for n, kind in enumerate(["delete", "insert"])
        ]
        assert row_ids is None or run(kept) == row_ids
        if version == 4:
            run(f"RESTORE {source} TO VERSION AS OF 3")
    run(f"VACUUM {source} RETAIN 0 HOURS")
    assert run(f"SELECT * FROM {source}") == merged
