"""deltalake and DuckDB read replicas, schema clones, detached clones and tables made from Parquet."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from deltalake import DeltaTable, write_deltalake

from readers import bag, delta_rs, duck, ids

pytestmark = pytest.mark.everywhere


def append(store, location, *values, mode="append"):
    write_deltalake(location, pa.table({"id": list(values)}), mode=mode, storage_options=store.options)


def foreign_table(store, name, *files):
    """deltalake writes one version and one file for each list of ids."""
    location = store.location(name)
    for values in files:
        append(store, location, *values)
    return location


def register(name, location):
    return f"CREATE TABLE {name} USING DELTA LOCATION '{location}'"


def locations(lake, *tables):
    return [row["location"] for [row] in lake.results(*(f"DESCRIBE DETAIL {table}" for table in tables))]


def assert_both_read(store, location, expected, version=None):
    assert delta_rs(store, location, version) == expected
    assert duck(store, location, version) == expected


def test_a_replica_has_every_version_of_its_source_and_replace_ships_only_the_new_ones(lake, store):
    source, replica = foreign_table(store, "s", [1, 2], [3]), store.location("r")
    DeltaTable(source, storage_options=store.options).delete("id = 1")
    versions = [ids(1, 2), ids(1, 2, 3), ids(2, 3)]
    clone = f"TABLE r DEEP CLONE s WITH HISTORY LOCATION '{replica}'"
    lake.sql(register("s", source), f"CREATE {clone}")
    assert [delta_rs(store, replica, version) for version in range(3)] == versions

    append(store, source, 4)
    append(store, source, 5, mode="overwrite")
    versions += [ids(2, 3, 4), ids(5)]
    [result] = lake.sql(f"CREATE OR REPLACE {clone}")
    assert result["num_copied_files"] == 2
    store.remove_folder(source)
    assert DeltaTable(replica, storage_options=store.options).version() == 4
    for version, expected in enumerate(versions):
        assert_both_read(store, replica, expected, version)


def test_a_managed_replica_keeps_the_history_too(lake, store):
    source = foreign_table(store, "s", [1], [2])
    [detail] = lake.sql(
        register("s", source), "CREATE TABLE r DEEP CLONE s WITH HISTORY", "DESCRIBE DETAIL r"
    )
    store.remove_folder(source)
    assert [delta_rs(store, detail["location"], version) for version in (0, 1)] == [ids(1), ids(1, 2)]


@pytest.mark.parametrize("kind", ["DEEP", "SHALLOW"])
def test_a_schema_clone_holds_each_table_as_it_was(lake, store, kind):
    one, two = foreign_table(store, "a/one", [1], [2]), foreign_table(store, "a/two", [3])
    home = store.location("b")
    report = lake.sql(
        "CREATE SCHEMA a",
        register("a.one", one),
        register("a.two", two),
        f"CREATE SCHEMA b {kind} CLONE a MANAGED LOCATION '{home}'",
    )
    assert len(report) == 2
    append(store, one, 9)
    if kind == "DEEP":
        store.remove_folder(store.location("a"))
    else:
        assert store.data_files(home) == []
    for location, expected in zip(locations(lake, "b.one", "b.two"), [ids(1, 2), ids(3)], strict=True):
        assert location.startswith(f"{home}/")
        assert delta_rs(store, location) == expected
        if kind == "DEEP":
            assert duck(store, location) == expected


def test_converting_a_schema_moves_each_of_its_tables_with_its_history(lake, store):
    one, two = foreign_table(store, "old/one", [1], [2]), foreign_table(store, "old/two", [3])
    lake.sql("CREATE SCHEMA s", register("s.one", one), register("s.two", two), "ALTER SCHEMA s SET MANAGED")
    store.remove_folder(store.location("old"))
    one, two = locations(lake, "s.one", "s.two")
    assert_both_read(store, one, ids(1, 2))
    assert_both_read(store, one, ids(1), version=0)
    assert_both_read(store, two, ids(3))


def test_a_detached_clone_keeps_its_own_changes_and_outlives_its_source(lake, store):
    source = foreign_table(store, "s", [1, 2], [3])
    [detail] = lake.sql(
        register("s", source),
        "CREATE TABLE c SHALLOW CLONE s",
        "DELETE FROM c WHERE id = 1",
        "INSERT INTO c VALUES (4)",
        "ALTER TABLE c DETACH",
        "DROP TABLE s",
        "DESCRIBE DETAIL c",
    )
    store.remove_folder(source)
    assert_both_read(store, detail["location"], ids(2, 3, 4))


def faults(report):
    return sorted((row["path"].rpartition("/")[2], row["fault"]) for row in report)


def test_verify_names_each_damaged_file_and_only_full_looks_inside(lake, store):
    table = foreign_table(store, "t", [1], [2], [3], [4])
    assert lake.results(register("t", table), "VERIFY TABLE t", "VERIFY TABLE t FULL")[1:] == [[], []]
    gone, short, blank, _ = files = store.data_files(table)
    store.remove_file(gone)
    store.write(short, store.read(short)[:-1])
    store.write(blank, bytes(len(store.read(blank))))
    names = (file.rpartition("/")[2] for file in files[:3])
    expected = list(zip(names, ["MISSING", "WRONG_SIZE", "UNREADABLE"], strict=True))
    quick, full = lake.faults("VERIFY TABLE t"), lake.faults("VERIFY TABLE t FULL")
    assert faults(quick) == expected[:2]
    assert faults(full) == expected


def test_verify_full_finds_a_readable_copy_that_differs_from_its_source(lake, store):
    source, clone = foreign_table(store, "s", [1]), store.location("c")
    lake.sql(register("s", source), f"CREATE TABLE c DEEP CLONE s LOCATION '{clone}'")
    [file] = store.data_files(clone)
    # The name of the writer, in the footer.
    store.write(file, store.read(file).replace(b"delta-rs", b"DELTA-RS"))
    assert delta_rs(store, clone) == ids(1)
    quick, full = lake.sql("VERIFY TABLE c"), lake.faults("VERIFY TABLE c FULL")
    assert (quick, faults(full)) == ([], [(file.rpartition("/")[2], "DIFFERS")])


def test_show_clones_counts_the_files_that_only_the_clone_still_reads(lake, store):
    source, clone = foreign_table(store, "s", [1], [2]), store.location("c")
    held = sum(len(store.read(file)) for file in store.data_files(source))
    lake.sql(register("s", source), f"CREATE TABLE c SHALLOW CLONE s LOCATION '{clone}'")
    append(store, source, 3, mode="overwrite")
    assert lake.sql("SHOW CLONES OF s") == [
        {
            "clone_name": "main.default.c",
            "kind": "SHALLOW",
            "source_version": 1,
            "versions_behind": 1,
            "num_held_files": 2,
            "held_files_size": held,
            "location": clone,
            "dropped": False,
            "readable": True,
        }
    ]
    lake.sql("SET lakeshift.vacuum.retention_check = false", "VACUUM s RETAIN 0 HOURS")
    assert delta_rs(store, clone) == ids(1, 2)


@pytest.mark.parametrize(
    "statement",
    ["CREATE TABLE c DEEP CLONE s", "CREATE TABLE c DEEP CLONE s WITH HISTORY", "ALTER TABLE s SET MANAGED"],
)
def test_a_dry_run_writes_nothing_and_predicts_what_is_copied(lake, store, statement):
    source = foreign_table(store, "s", [1, 2], [3])
    DeltaTable(source, storage_options=store.options).delete("id = 1")
    before = store.sizes(store.root)
    [plan], tables = lake.results(register("s", source), f"{statement} DRY RUN", "SHOW TABLES")[1:]
    assert (store.sizes(store.root), store.sizes(f"{store.warehouse}/managed")) == (before, {})
    assert (plan["blockers"], [table["tableName"] for table in tables]) == ([], ["s"])
    [result] = lake.sql(statement)
    assert plan["num_files_to_copy"] == result["num_copied_files"] > 0
    assert plan["bytes_to_copy"] == result["copied_files_size"]


def sales(*numbers):
    """Each value rises with its row's number, so that the statistics tell the files apart."""
    cities = ["a b/c=d%20e+f", None, "żółć", "plain"]
    midnight = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    return pa.table(
        {
            "id": pa.array(numbers, pa.int64()),
            "word": [f"word {number}" for number in numbers],
            "day": [dt.date(2024, 1, number) for number in numbers],
            "price": pa.array(
                [Decimal(number) - Decimal("2.25") for number in numbers], pa.decimal128(12, 2)
            ),
            # Statistics hold milliseconds, which must not cost a row with microseconds its match.
            "instant": [midnight + dt.timedelta(hours=number, microseconds=999) for number in numbers],
            "city": pa.array([cities[number % 4] for number in numbers], pa.string()),
            "year": pa.array([2020 + number for number in numbers], pa.int32()),
        }
    )


def write_hive(store, folder, rows, partitions=("city", "year")):
    ds.write_dataset(
        rows,
        store.key(folder),
        filesystem=store.filesystem,
        format="parquet",
        partitioning=list(partitions),
        partitioning_flavor="hive",
        existing_data_behavior="overwrite_or_ignore",
        create_dir=store.has_folders,
    )
    for marker in ("_SUCCESS", ".part-0.parquet.crc", "_temporary/0/part-0.parquet"):
        store.write(f"{folder}/{marker}", b"not Parquet")


@pytest.mark.parametrize("kind", ["DEEP", "SHALLOW"])
def test_a_clone_of_parquet_has_its_rows_and_replace_adds_a_new_file(lake, store, kind):
    folder, table = store.location("hive"), store.location("t")
    write_hive(store, folder, sales(1, 2, 3, 4))
    clone = f"TABLE t {kind} CLONE parquet.`{folder}` LOCATION '{table}'"
    lake.sql(f"CREATE {clone}")
    assert delta_rs(store, table) == bag(sales(1, 2, 3, 4))

    write_hive(store, folder, sales(5))
    [result] = lake.sql(f"REPLACE {clone}")
    assert (result["num_copied_files"], result["num_removed_files"]) == (int(kind == "DEEP"), 0)
    expected = bag(sales(1, 2, 3, 4, 5))
    if kind == "DEEP":
        store.remove_folder(folder)
        assert duck(store, table) == expected
    assert delta_rs(store, table) == lake.bag("t") == expected


def test_convert_keeps_the_files_and_takes_the_declared_partition_types(lake, store):
    folder, rows = store.location("hive"), sales(1, 2, 3, 4)
    write_hive(store, folder, rows)
    before = store.sizes(folder)
    lake.sql(f"CONVERT TO DELTA parquet.`{folder}` PARTITIONED BY (city STRING, year STRING)")
    assert {name: size for name, size in store.sizes(folder).items() if "_delta_log" not in name} == before
    expected = rows.drop_columns("year").append_column("year", rows["year"].cast(pa.string()))
    assert_both_read(store, folder, bag(expected))


def test_undeclared_partition_columns_get_inferred_types_and_come_last(lake, store):
    folder = store.location("hive")
    partitions = {
        "small": [1, None],
        "big": [1, 2**40],
        "day": [dt.date(2024, 2, 29), None],
        "word": ["1", "x"],
    }
    rows = pa.table(partitions | {"id": [1, 2]})
    write_hive(store, folder, rows, partitions)
    lake.sql(f"CONVERT TO DELTA parquet.`{folder}`")
    fields = DeltaTable(folder, storage_options=store.options).schema().fields
    types = [("id", "long"), ("small", "integer"), ("big", "long"), ("day", "date"), ("word", "string")]
    assert [(field.name, field.type.type) for field in fields] == types
    assert_both_read(store, folder, bag(rows))


def test_statistics_from_the_footers_skip_the_other_files_and_never_the_right_one(lake, store):
    folder = store.location("hive")
    write_hive(store, folder, sales(1, 2, 3))
    lake.sql(f"CONVERT TO DELTA parquet.`{folder}`")
    conditions = [
        "id = 2",
        "word = 'word 2'",
        "day = DATE '2024-01-02'",
        "price = CAST('-0.25' AS DECIMAL(12, 2))",
        "instant = TIMESTAMP '2024-01-01T02:00:00.000999Z'",
    ]
    # A reader that opens either of the other files now fails.
    for file in store.data_files(folder):
        if "year=2021" in file or "year=2023" in file:
            store.remove_file(file)
    expected = [bag(sales(2))] * len(conditions)
    assert lake.bags(*(f"delta.`{folder}` WHERE {condition}" for condition in conditions)) == expected
    assert [delta_rs(store, folder, where=condition) for condition in conditions] == expected
