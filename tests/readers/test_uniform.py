"""pyiceberg reads the same rows as lakeshift from a table with UniForm."""

import pytest
from pyiceberg.avro.file import AvroFile
from pyiceberg.expressions import EqualTo, IsNull
from pyiceberg.table import StaticTable
from pyiceberg.types import TimestampType, TimestamptzType

from readers import bag, delta_rs, ids

FORMATS = "'delta.universalFormat.enabledFormats'"
UNIFORM = f"TBLPROPERTIES ('delta.enableIcebergCompatV2' = 'true', {FORMATS} = 'iceberg')"

# Each column's type and two values.
PRIMITIVES = {
    "flag": ("BOOLEAN", "true", "false"),
    "tiny": ("TINYINT", "-128", "127"),
    "small": ("SMALLINT", "-32768", "32767"),
    "medium": ("INT", "-2147483647", "2147483647"),
    "big": ("BIGINT", "-9007199254740993", "9223372036854775807"),
    "single": ("FLOAT", "-1.5", "0.25"),
    "wide": ("DOUBLE", "-2.5", "1234.0625"),
    "price": ("DECIMAL(5, 2)", "'-1.28'", "'999.99'"),
    "huge": ("DECIMAL(38, 10)", "'-0.0000000001'", "'1234567890123456789012345678.0123456789'"),
    "word": ("STRING", "'a b/c=d%20e+f:#?'", "'żółć 雪'"),
    "bytes": ("BINARY", "X'0141'", "X'7A'"),
    "day": ("DATE", "'1969-12-31'", "'2024-02-29'"),
    "instant": ("TIMESTAMP", "'1969-12-31 23:59:59.999999'", "'2024-01-31 12:00:00.123456+02:00'"),
    "wall": ("TIMESTAMP_NTZ", "'1969-12-31 23:59:59.999999'", "'2024-01-31 12:00:00.123456'"),
}


def create_primitives(lake, clauses=""):
    """Rows 1 and 2 have the values above, and row 3 has NULLs."""
    columns = ", ".join(f"{name} {sql_type}" for name, (sql_type, _, _) in PRIMITIVES.items())
    rows = [[f"CAST({column[row]} AS {column[0]})" for column in PRIMITIVES.values()] for row in (1, 2)]
    rows.append(["NULL"] * len(PRIMITIVES))
    inserts = (f"INSERT INTO t VALUES ({number}, {', '.join(row)})" for number, row in enumerate(rows, 1))
    lake.sql(f"CREATE TABLE t (id INT, {columns}) {clauses} {UNIFORM}", *inserts)


def iceberg(lake, store, table):
    """Checks on the way that the metadata is that of the newest Delta version."""
    [detail], [newest] = lake.results(f"DESCRIBE DETAIL {table}", f"DESCRIBE HISTORY {table} LIMIT 1")
    folder, version = f"{detail['location']}/metadata", newest["version"]
    assert store.read(f"{folder}/version-hint.text").decode() == str(version)
    return StaticTable.from_metadata(f"{folder}/v{version}.metadata.json", store.iceberg_properties)


def iceberg_rows(lake, store, table="t"):
    return bag(iceberg(lake, store, table).scan().to_arrow())


@pytest.mark.everywhere
def test_the_metadata_follows_each_commit(lake, store):
    lake.sql(f"CREATE TABLE t (id BIGINT) {UNIFORM}")
    assert iceberg_rows(lake, store) == ids()
    lake.sql("INSERT INTO t VALUES (1), (2)", "INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (4), (5)")
    assert iceberg_rows(lake, store) == ids(1, 2, 3, 4, 5)
    lake.sql("DELETE FROM t WHERE id IN (2, 3)")
    assert iceberg_rows(lake, store) == ids(1, 4, 5)
    lake.sql("ALTER TABLE t ADD COLUMNS (note STRING)")
    assert iceberg(lake, store, "t").schema().column_names == ["id", "note"]
    lake.sql("INSERT INTO t VALUES (6, 'new')")
    rows = iceberg_rows(lake, store)
    assert rows.total() == 4
    assert rows == lake.bag("t") == delta_rs(store, lake.location("t"))


@pytest.mark.everywhere
def test_a_table_is_converted_by_switching_uniform_off_and_on(lake, store):
    old = store.location("t")
    lake.sql(f"CREATE TABLE t (id BIGINT) LOCATION '{old}' {UNIFORM}", "INSERT INTO t VALUES (1), (2)")
    assert "TRUNCATE UNIFORM HISTORY" in lake.refusal("ALTER TABLE t SET MANAGED")
    lake.sql(f"ALTER TABLE t UNSET TBLPROPERTIES ({FORMATS})")
    assert store.sizes(f"{old}/metadata") == {}
    lake.sql("ALTER TABLE t SET MANAGED", f"ALTER TABLE t SET {UNIFORM}")
    store.remove_folder(old)
    assert iceberg_rows(lake, store) == ids(1, 2)


@pytest.mark.everywhere
def test_truncate_uniform_history_converts_a_table_in_one_statement(lake, store):
    old = store.location("t")
    lake.sql(
        f"CREATE TABLE t (id BIGINT) LOCATION '{old}' {UNIFORM}",
        "INSERT INTO t VALUES (1), (2)",
        "ALTER TABLE t SET MANAGED TRUNCATE UNIFORM HISTORY",
    )
    assert store.sizes(f"{old}/metadata") == {}
    store.remove_folder(old)
    assert iceberg_rows(lake, store) == ids(1, 2)
    lake.sql("DELETE FROM t WHERE id = 1")
    assert iceberg_rows(lake, store) == ids(2)


@pytest.mark.everywhere
def test_each_kind_of_clone_has_metadata_of_its_own(lake, store):
    source = store.location("s")
    lake.sql(
        f"CREATE TABLE s (id BIGINT) LOCATION '{source}' {UNIFORM}",
        "INSERT INTO s VALUES (1), (2)",
        "CREATE TABLE deep_copy DEEP CLONE s",
        "CREATE TABLE shallow_copy SHALLOW CLONE s",
        "CREATE TABLE replica DEEP CLONE s WITH HISTORY",
        "INSERT INTO s VALUES (3)",
    )
    assert iceberg_rows(lake, store, "shallow_copy") == ids(1, 2)
    assert iceberg_rows(lake, store, "s") == ids(1, 2, 3)
    store.remove_folder(source)
    assert iceberg_rows(lake, store, "deep_copy") == ids(1, 2)
    assert iceberg_rows(lake, store, "replica") == ids(1, 2)


def test_a_clone_can_have_uniform_though_its_source_has_not(lake, store):
    lake.sql("CREATE TABLE s AS SELECT 1 AS id", f"CREATE TABLE t DEEP CLONE s {UNIFORM}")
    assert iceberg_rows(lake, store) == ids(1)
    assert store.sizes(f"{lake.location('s')}/metadata") == {}


def test_every_primitive_type_keeps_its_values(lake, store):
    create_primitives(lake)
    rows = iceberg_rows(lake, store)
    assert rows.total() == 3
    assert rows == lake.bag("t")


def test_arrays_maps_and_structs_keep_their_values_inside_each_other(lake, store):
    lake.sql(
        "CREATE TABLE t (id INT, grid ARRAY<ARRAY<INT>>, lists MAP<STRING, ARRAY<STRING>>, "
        f"points ARRAY<STRUCT<x: INT>>, box STRUCT<sizes: MAP<STRING, INT>, lid: STRUCT<x: INT>>) {UNIFORM}",
        "INSERT INTO t VALUES (1, array(array(1, NULL), array(3)), map('a', array('b', 'c')), "
        "array(named_struct('x', 4)), named_struct('sizes', map('d', 5), 'lid', named_struct('x', 6)))",
        # pyiceberg rebuilds an array of structs from its offsets, which makes a NULL one empty.
        "INSERT INTO t VALUES (2, NULL, NULL, array(named_struct('x', 7)), NULL)",
    )
    rows = iceberg_rows(lake, store)
    assert rows.total() == 2
    assert rows == lake.bag("t")


@pytest.mark.everywhere
def test_a_filter_on_a_partition_column_of_any_type_finds_its_one_file(lake, store):
    create_primitives(lake, f"PARTITIONED BY ({', '.join(PRIMITIVES)})")
    table = iceberg(lake, store, "t")
    rows = table.scan().to_arrow()
    assert len(rows) == 3
    assert bag(rows) == lake.bag("t")
    for row in rows.to_pylist():
        for name in PRIMITIVES:
            condition = IsNull(name) if row[name] is None else EqualTo(name, row[name])
            scan = table.scan(condition, selected_fields=("id",))
            assert len(list(scan.plan_files())) == 1, condition
            assert bag(scan.to_arrow()) == ids(row["id"]), condition


@pytest.mark.everywhere
def test_files_from_before_uniform_was_switched_on_are_read_with_their_partition_values(lake, store):
    lake.sql(
        "CREATE TABLE t (id INT, point STRUCT<x: INT>, tags ARRAY<STRING>, part STRING) PARTITIONED BY (part)",
        "INSERT INTO t VALUES (1, named_struct('x', 1), array('a'), 'a b/c%'), (2, NULL, NULL, NULL)",
        f"ALTER TABLE t SET {UNIFORM}",
        "INSERT INTO t VALUES (3, named_struct('x', 3), array('b'), 'later')",
    )
    rows = iceberg_rows(lake, store)
    assert rows.total() == 3
    assert rows == lake.bag("t")


@pytest.mark.everywhere
def test_a_location_may_hold_a_space(lake, store):
    location = store.location("my tables/t")
    lake.sql(f"CREATE TABLE t (id BIGINT) LOCATION '{location}' {UNIFORM}", "INSERT INTO t VALUES (1)")
    assert iceberg_rows(lake, store) == ids(1)


def test_a_manifest_gives_each_partition_timestamp_its_own_type(lake, store):
    create_primitives(lake, "PARTITIONED BY (instant, wall)")
    table = iceberg(lake, store, "t")
    for manifest in table.current_snapshot().manifests(table.io):
        with AvroFile(table.io.new_input(manifest.manifest_path)) as file:
            partition = file.schema.find_type("data_file.partition")
        assert [field.field_type for field in partition.fields] == [TimestamptzType(), TimestampType()]


def test_a_new_schema_and_a_new_partition_spec_have_new_ids(lake, store):
    lake.sql(f"CREATE TABLE t (id BIGINT) {UNIFORM}", "INSERT INTO t VALUES (1)")
    before = iceberg(lake, store, "t")
    lake.sql(f"REPLACE TABLE t PARTITIONED BY (part) {UNIFORM} AS SELECT 2 AS id, 'a' AS part")
    lake.sql("INSERT INTO t VALUES (3, 'b')")
    after = iceberg(lake, store, "t")
    assert after.schema().schema_id != before.schema().schema_id
    assert after.spec().spec_id != before.spec().spec_id
    assert bag(after.scan(EqualTo("part", "b"), selected_fields=("id",)).to_arrow()) == ids(3)
