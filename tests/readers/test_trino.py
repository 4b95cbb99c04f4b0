"""Trino uses tables by their names in a Hive Metastore and in Glue, while lakeshift clones and moves them."""

import pytest
from trino.exceptions import TrinoUserError

from metastores import Hive, by_spark, by_trino, hadoop

NO_WINDOWS = "ALTER METASTORE SET PROPERTIES (rollback_window = '0 days', rolled_back_retention = '0 days', undrop_window = '0 days')"


@pytest.fixture
def theirs(metastore):
    """The schema's name in Trino."""
    return f"{metastore.kind}.{metastore.schema}"


@pytest.fixture
def read(trino, theirs):
    return lambda table: [value for [value] in trino(f"SELECT id FROM {theirs}.{table} ORDER BY id")]


@pytest.mark.everywhere
def test_trino_reads_by_name_through_a_conversion_and_a_rollback(
    lake, store, metastore, prod, read, tmp_path
):
    source = store.append(store.location("orders"), 1, 2)
    metastore.create("orders", by_spark(source, tmp_path))
    before = metastore.whole("orders")
    assert read("orders") == lake.ids(f"{prod}.orders") == [1, 2]

    lake.sql(f"ALTER TABLE {prod}.orders SET MANAGED", f"INSERT INTO {prod}.orders VALUES (3)")
    assert metastore.entry("orders").root.startswith(store.location("prod"))
    assert read("orders") == [1, 2, 3]

    lake.sql(f"ALTER TABLE {prod}.orders UNSET MANAGED")
    store.append(source, 4)
    assert read("orders") == lake.ids(f"{prod}.orders") == [1, 2, 3, 4]
    assert metastore.whole("orders") == before


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_trino_434_writes_by_name_except_with_in_commit_timestamps(
    lake, store, metastore, prod, trino, theirs, read, tmp_path
):
    metastore.create("orders", by_spark(store.append(store.location("orders"), 1), tmp_path))
    trino(f"INSERT INTO {theirs}.orders VALUES 2")
    lake.sql(f"ALTER TABLE {prod}.orders SET MANAGED")
    with pytest.raises(TrinoUserError, match="Unsupported writer features.*inCommitTimestamp"):
        trino(f"INSERT INTO {theirs}.orders VALUES 30")
    lake.sql(f"ALTER TABLE {prod}.orders DROP FEATURE inCommitTimestamp")
    trino(f"INSERT INTO {theirs}.orders VALUES 3")
    lake.sql(f"ALTER TABLE {prod}.orders UNSET MANAGED")
    trino(f"INSERT INTO {theirs}.orders VALUES 4")
    assert read("orders") == lake.ids(f"{prod}.orders") == [1, 2, 3, 4]


@pytest.mark.everywhere
def test_trino_finds_clones_and_new_tables_until_they_are_dropped(lake, store, prod, read):
    source = store.append(store.location("orders"), 1, 2)
    lake.sql(
        f"CREATE TABLE {prod}.managed DEEP CLONE delta.`{source}`",
        f"CREATE TABLE {prod}.External DEEP CLONE {prod}.managed LOCATION '{store.location('copy')}'",
        f"CREATE TABLE {prod}.made AS SELECT 7 AS id",
    )
    assert [read(table) for table in ("managed", "external", "made")] == [[1, 2], [1, 2], [7]]
    lake.sql(f"DROP TABLE {prod}.managed")
    with pytest.raises(TrinoUserError, match="does not exist"):
        read("managed")
    lake.sql(f"UNDROP TABLE {prod}.managed")
    assert read("managed") == [1, 2]


def test_a_copy_leaves_trino_with_the_source(lake, store, metastore, prod, read):
    source = store.append(store.location("orders"), 1, 2)
    metastore.create("orders", by_trino(source))
    before = metastore.whole("orders")
    lake.sql(f"ALTER TABLE {prod}.orders SET MANAGED COPY", f"INSERT INTO {prod}.orders VALUES (10)")
    store.append(source, 3)
    assert (read("orders"), lake.ids(f"{prod}.orders")) == ([1, 2, 3], [1, 2, 10])

    lake.sql(f"DROP TABLE {prod}.orders")
    assert (metastore.whole("orders"), lake.ids(f"{prod}.orders")) == (before, [1, 2, 3])
    lake.sql(f"UNDROP TABLE {prod}.orders")
    assert lake.ids(f"{prod}.orders") == [1, 2, 10]


@pytest.mark.parametrize("is_converted", [False, True])
def test_trinos_drop_deletes_the_files_of_its_own_table_unless_that_was_converted(
    lake, store, metastore, prod, trino, theirs, is_converted
):
    metastore.create("orders", by_trino(store.append(store.location("orders"), 1, 2)))
    if is_converted:
        lake.sql(f"ALTER TABLE {prod}.orders SET MANAGED", NO_WINDOWS)
    files = store.sizes(store.root)
    trino(f"DROP TABLE {theirs}.orders")
    lake.maintain()
    assert "NOT_FOUND" in lake.refusal(f"SELECT * FROM {prod}.orders")
    lake.maintain()
    assert store.sizes(store.root) == (files if is_converted else {})


# Trino cannot read back what it has registered in moto, which fills in no defaults.
@pytest.mark.parametrize("metastore", [Hive], ids=["hive"], indirect=True)
@pytest.mark.parametrize("folder", ["a b", "100%", "a%20b", "é+#1"])
def test_a_path_with_odd_characters_means_the_same_folder_to_both(
    lake, store, metastore, prod, trino, read, folder
):
    source, copy = store.location(f"{folder}/orders"), store.location(f"{folder}/copy")
    lake.sql(f"CREATE TABLE delta.`{source}` AS SELECT 1 AS id")
    url = hadoop(source).replace("file:", "file://")
    trino(f"CALL {metastore.kind}.system.register_table('{metastore.schema}', 'orders', '{url}')")
    lake.sql(
        f"ALTER TABLE {prod}.orders SET MANAGED",
        f"INSERT INTO {prod}.orders VALUES (2)",
        f"ALTER TABLE {prod}.orders UNSET MANAGED",
        f"CREATE TABLE {prod}.copy DEEP CLONE {prod}.orders LOCATION '{copy}'",
    )
    assert (metastore.entry("orders").root, metastore.entry("copy").root) == (source, copy)
    assert read("orders") == read("copy") == lake.ids(f"{prod}.copy") == [1, 2]
