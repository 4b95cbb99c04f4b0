"""Parquet files as pandas, DuckDB, Hive and Spark write them, cloned and converted, and read back by other engines."""

import datetime as dt
import json
import os
import uuid
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from readers import bag, delta_rs, duck
from spark_session import JARS

NOON, UTC = dt.datetime(2025, 1, 2, 12, 0, 0, 123456), dt.UTC
NS, US = pa.timestamp("ns"), pa.timestamp("us")


def struct(**fields):
    return pa.struct(list(fields.items()))


# Each file's value and its type, the table's type, and how many of the files are rewritten.
TYPES = {
    "nanoseconds": ([(NOON, NS), (NOON, US)], US, 1),
    "zoned nanoseconds": (
        [(NOON.replace(tzinfo=UTC), pa.timestamp("ns", "UTC"))],
        pa.timestamp("us", "UTC"),
        1,
    ),
    "milliseconds": ([(NOON.replace(microsecond=0), pa.timestamp("ms"))], US, 0),
    "small unsigned": ([(255, pa.uint8()), (-1, pa.int16())], pa.int16(), 0),
    "unsigned 32": ([(2**32 - 1, pa.uint32())], pa.int64(), 0),
    "unsigned 64": ([(2**63 - 1, pa.uint64())], pa.int64(), 1),
    "large unsigned 64": ([(1, pa.uint64()), (2**64 - 1, pa.uint64())], pa.decimal128(20, 0), 2),
    "half floats": ([(1.5, pa.float16())], pa.float32(), 1),
    "fixed bytes": ([(b"ab", pa.binary(2))], pa.binary(), 0),
    "only nulls": ([(None, pa.null()), (7, pa.int32())], pa.int32(), 1),
    "never a value": ([(None, pa.null())], pa.string(), 1),
    "empty lists": ([([], pa.list_(pa.null())), (["a"], pa.list_(pa.string()))], pa.list_(pa.string()), 1),
    "grown integer": ([(1, pa.int32()), (2**40, pa.int64())], pa.int64(), 1),
    "integer with a gap": ([(3, pa.int64()), (0.5, pa.float64())], pa.float64(), 1),
    "grown decimal": ([(Decimal("1.25"), pa.decimal128(5, 2)), (70000, pa.int32())], pa.decimal128(12, 2), 2),
    "new field": (
        [
            ([{"a": 1}], pa.list_(struct(a=pa.int32()))),
            ([{"b": "x", "a": 2}], pa.list_(struct(b=pa.string(), a=pa.int32()))),
        ],
        pa.list_(struct(a=pa.int32(), b=pa.string())),
        0,
    ),
    "nested": (
        [
            ([("k", {"at": NOON, "n": 1})], pa.map_(pa.string(), struct(at=NS, n=pa.int8()))),
            ([("k", {"at": None, "n": 300})], pa.map_(pa.string(), struct(at=US, n=pa.int32()))),
        ],
        pa.map_(pa.string(), struct(at=US, n=pa.int32())),
        1,
    ),
}


def put(file, columns, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), file, **options)
    return file


def write_types(folder, case):
    files, table_type, _ = TYPES[case]
    for number, (value, kind) in enumerate(files):
        put(folder / f"{number}.parquet", {"id": [number], "v": pa.array([value], kind)})
    return pa.table({"id": range(len(files)), "v": pa.array([value for value, _ in files], table_type)})


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def each_way(lake, folder, clause=""):
    """The results of a deep clone, a shallow clone and a conversion, and the three tables' folders."""
    before, source = contents(folder), f"parquet.`{folder}` {clause}"
    roots = [str(folder.with_name(f"{folder.name}-{depth}")) for depth in ("deep", "shallow")]
    clones = [
        f"CREATE OR REPLACE TABLE delta.`{root}` {depth} CLONE {source}"
        for root, depth in zip(roots, ("DEEP", "SHALLOW"), strict=True)
    ]
    results = [row for [row] in lake.results(*clones, *clones, f"CONVERT TO DELTA {source}")]
    for refresh in results[2:4]:
        assert [refresh[f"num_{kind}_files"] for kind in ("rewritten", "copied", "removed")] == [0, 0, 0]
    assert before.items() <= contents(folder).items()
    return [results[0], results[1], results[4]], [*roots, str(folder)]


def assert_each_way_gives(lake, store, folder, expected, rewritten=0, clause=""):
    results, roots = each_way(lake, folder, clause)
    assert [result["num_rewritten_files"] for result in results] == [rewritten] * 3
    for root in roots:
        assert lake.bag(f"delta.`{root}`") == delta_rs(store, root) == bag(expected)
    assert duck(store, roots[0]) == duck(store, roots[2]) == bag(expected)


@pytest.mark.parametrize("case", TYPES)
def test_a_file_is_rewritten_only_if_other_engines_need_that(lake, store, tmp_path, case):
    expected = write_types(tmp_path / "p", case)
    assert lake.bag(f"parquet.`{tmp_path}/p`") == bag(expected)
    assert_each_way_gives(lake, store, tmp_path / "p", expected, TYPES[case][2])


@pytest.mark.skipif(
    not os.environ.get(JARS), reason=f"Delta Spark was not run: {JARS} does not name a folder with its jars."
)
def test_spark_reads_each_converted_type_and_its_vacuum_keeps_the_rewritten_files(spark, lake, tmp_path):
    for case in TYPES:
        folder = tmp_path / case.replace(" ", "_")
        expected = write_types(folder, case)
        lake.sql(f"CONVERT TO DELTA parquet.`{folder}`")
        if case == "nanoseconds":
            spark.sql(f"VACUUM delta.`{folder}` RETAIN 0 HOURS")
        assert bag(spark.sql(f"SELECT * FROM delta.`{folder}`").toArrow()) == bag(expected), case


def test_names_that_differ_in_case_are_one_at_any_depth(lake, store, tmp_path):
    put(tmp_path / "p" / "a.parquet", {"Id": [1], "s": [{"Shop": "north"}]})
    put(tmp_path / "p" / "b.parquet", {"id": [2], "s": [{"Shop": "east"}]})
    put(tmp_path / "p" / "c.parquet", {"Id": [3], "s": [{"shop": "south"}]})
    expected = pa.table({"Id": [1, 2, 3], "s": [{"Shop": shop} for shop in ("north", "east", "south")]})
    assert_each_way_gives(lake, store, tmp_path / "p", expected, 2)


def test_an_enum_a_uuid_and_brotli_are_rewritten(lake, store, tmp_path):
    file = put(tmp_path / "p" / "a.parquet", {"state": ["OPEN"]}, store_schema=False)
    # pyarrow writes no ENUM, so the footer's two marks of a string are changed.
    file.write_bytes(file.read_bytes().replace(b"state\x25\x00\x4c\x1c", b"state\x25\x08\x4c\x4c"))
    key = uuid.UUID(int=7).bytes
    put(tmp_path / "p" / "b.parquet", {"key": pa.array([key], pa.uuid())})
    put(tmp_path / "p" / "c.parquet", {"state": ["SHUT"]}, compression="brotli")
    expected = pa.table({"state": ["OPEN", None, "SHUT"], "key": [None, key, None]})
    assert_each_way_gives(lake, store, tmp_path / "p", expected, 3)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (
            pa.array([1_000_000_001], NS),
            pa.array([0], US),
            "only the microseconds of 1970-01-01T00:00:01.000000001",
        ),
        (pa.array([[2**53 + 1]]), pa.array([[0.5]]), "cannot hold 9007199254740993"),
    ],
)
def test_a_value_that_would_change_is_refused_and_nothing_is_written(lake, tmp_path, first, second, cause):
    put(tmp_path / "p" / "a.parquet", {"v": second, "fine": pa.array([0], NS)})
    put(tmp_path / "p" / "b.parquet", {"v": first})
    source, before = f"parquet.`{tmp_path}/p`", contents(tmp_path / "p")
    clone = f"CREATE TABLE c CLONE {source} LOCATION '{tmp_path}/c'"
    for statement in (clone, f"CONVERT TO DELTA {source}", f"SELECT * FROM {source}"):
        refusal = lake.refusal(statement)
        assert all(
            part in refusal for part in ("column v of", "b.parquet", cause, "CREATE EXTERNAL TABLE")
        ), refusal
    assert cause in lake.faults(f"{clone} DRY RUN")[0]["blockers"][0]
    assert (contents(tmp_path / "p"), contents(tmp_path / "c")) == (before, {})


@pytest.mark.everywhere
def test_a_refresh_rewrites_only_what_is_new_or_needs_another_type(lake, store, tmp_path):
    folder, clone = tmp_path / "p", f"CREATE OR REPLACE TABLE c CLONE parquet.`{tmp_path}/p`"
    counts = []
    for name, columns in [
        ("a", {"id": pa.array([1], pa.int32()), "s": pa.array([{"at": NOON}], struct(at=NS))}),
        (
            "b",
            {
                "id": pa.array([2], pa.int32()),
                "s": pa.array([{"at": NOON, "n": 1}], struct(at=NS, n=pa.int8())),
                "more": [1],
            },
        ),
        ("c", {"id": [2**40]}),
    ]:
        put(folder / f"{name}.parquet", columns)
        counts.append(lake.sql(clone)[0]["num_rewritten_files"])
    assert (counts, lake.ids("c"), lake.ids("c VERSION AS OF 1")) == ([1, 1, 2], [1, 2, 2**40], [1, 2])
    assert lake.sql("VERIFY TABLE c FULL") == []


def test_a_conversion_that_was_cut_off_leaves_no_rows_twice_and_vacuum_spares_the_original_at_first(
    lake, tmp_path
):
    original = put(tmp_path / "p" / "a.parquet", {"id": [1], "at": pa.array([NOON], NS)})
    os.utime(original, (0, 0))
    convert, table = f"CONVERT TO DELTA parquet.`{tmp_path}/p`", f"delta.`{tmp_path}/p`"
    lake.sql(convert)
    (tmp_path / "p" / "_delta_log").rename(tmp_path / "lost")
    assert pq.read_table(tmp_path / "p").num_rows == 1
    lake.sql(convert, f"VACUUM {table}")
    assert (lake.ids(table), original.exists()) == ([1], True)
    lake.sql(
        f"TRUNCATE TABLE {table}",
        "SET lakeshift.vacuum.retention_check = false",
        f"VACUUM {table} RETAIN 0 HOURS",
    )
    assert [
        file
        for file in contents(tmp_path / "p")
        if "_delta_log" not in str(file) and file.suffix == ".parquet"
    ] == []


@pytest.mark.parametrize("stores_them", [False, True])
def test_duckdbs_partitions_keep_their_nulls_and_times(lake, store, tmp_path, stores_them):
    rows = pa.table(
        {
            "id": [1, 2],
            "day": [NOON.date(), None],
            "n": pa.array([None, 5], pa.int32()),
            "at": [NOON.replace(tzinfo=UTC), None],
        }
    )
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.register("given", rows).execute("SET TimeZone = 'UTC'")
        connection.execute(
            f"COPY given TO '{tmp_path}/p' (FORMAT parquet, PARTITION_BY (day, n, \"at\"), WRITE_PARTITION_COLUMNS {stores_them})"
        )
    # Older versions spell it so.
    for folder in sorted((tmp_path / "p").rglob("*=__HIVE_DEFAULT_PARTITION__"), reverse=True):
        folder.rename(folder.with_name(folder.name.replace("__HIVE_DEFAULT_PARTITION__", "NULL")))
    assert_each_way_gives(lake, store, tmp_path / "p", rows)
    assert lake.sql(f"DESCRIBE DETAIL '{tmp_path}/p'")[0]["partitionColumns"] == ["day", "n", "at"]


def test_bare_folders_take_the_declared_columns_and_null_stays_a_word_in_text(lake, store, tmp_path):
    put(tmp_path / "p" / "2024" / "NULL" / "2025-01-02" / "a.parquet", {"id": [1]})
    put(tmp_path / "p" / "NULL" / "a%20b" / "2025-01-02T12:00:00.123456" / "a.parquet", {"id": [2]})
    times = [time.replace(tzinfo=UTC) for time in (dt.datetime(2025, 1, 2), NOON)]
    expected = pa.table({"id": [1, 2], "year": [2024, None], "shop": ["NULL", "a b"], "at": times})
    assert "one for each level" in lake.refusal(
        f"CONVERT TO DELTA parquet.`{tmp_path}/p` PARTITIONED BY (year INT)"
    )
    assert_each_way_gives(
        lake, store, tmp_path / "p", expected, clause="PARTITIONED BY (year INT, shop STRING, at TIMESTAMP)"
    )


def test_a_column_that_is_finer_than_its_folder_keeps_its_values(lake, store, tmp_path):
    put(tmp_path / "p" / "seen=2025-01-02" / "shop=a" / "a.parquet", {"id": [1], "seen": [NOON]})
    declared = f"CONVERT TO DELTA parquet.`{tmp_path}/p` PARTITIONED BY (seen DATE, shop STRING)"
    assert "stores other values of seen" in lake.refusal(declared)
    assert_each_way_gives(lake, store, tmp_path / "p", pa.table({"id": [1], "seen": [NOON], "shop": ["a"]}))


def test_a_streams_log_says_which_files_count_even_in_a_copy(spark, lake, store, tmp_path):
    spark.conf.set("spark.sql.streaming.fileSink.log.compactInterval", 2)
    for number in range(3):
        put(tmp_path / "in" / f"{number}.parquet", {"id": [number], "shop": ["a b"]})
    rows = (
        spark.readStream.schema("id LONG, shop STRING")
        .option("maxFilesPerTrigger", 1)
        .parquet(f"{tmp_path}/in")
    )
    stream = rows.writeStream.partitionBy("shop").option("checkpointLocation", f"{tmp_path}/state")
    stream.trigger(availableNow=True).start(f"{tmp_path}/out").awaitTermination()
    folder = (tmp_path / "out").rename(tmp_path / "p")
    (folder / "_spark_metadata" / "0").unlink()
    put(folder / "shop=a b" / "uncommitted.parquet", {"id": [9]})
    assert "output of a stream" in lake.refusal(f"SELECT * FROM parquet.`{folder}/shop=a b`")
    (folder / "_spark_metadata" / "1.compact").rename(tmp_path / "away")
    assert "_spark_metadata/0 says which files count" in lake.refusal(f"SELECT * FROM parquet.`{folder}`")
    (tmp_path / "away").rename(folder / "_spark_metadata" / "1.compact")
    assert_each_way_gives(lake, store, folder, pa.table({"id": [0, 1, 2], "shop": ["a b"] * 3}))


def test_databricks_markers_leave_out_what_is_uncommitted_or_overwritten(lake, store, tmp_path):
    folder = tmp_path / "p"
    names = [f"part-0000{number}-tid-{job}-a-1-c000.parquet" for number, job in enumerate([1, 2, 2, 3, 4])]
    for number, name in enumerate(names):
        put(folder / name, {"id": [number]})
    for job in (1, 2, 3):
        (folder / f"_started_{job}").touch()
    (folder / "_committed_1").write_text(json.dumps({"added": names[:1], "removed": []}))
    (folder / "_committed_2").write_text(json.dumps({"added": names[1:2], "removed": names[:1]}))
    assert_each_way_gives(lake, store, folder, pa.table({"id": [1, 4]}))


@pytest.mark.parametrize(
    ("record", "named", "owner"),
    [
        (".hoodie/hoodie.properties", ["", "/t", "/t/data"], "a Hudi table"),
        ("metadata/00000-a.metadata.json", ["", "/t", "/t/data"], "an Iceberg table"),
        ("_delta_log/00000000000000000000.json", ["", "/t", "/t/data"], "a Delta table"),
        ("delta_0000001_0000001_0000/000000_0", ["", "/t"], "a transactional table"),
    ],
)
def test_a_folder_in_or_around_another_kind_of_table_is_refused(lake, tmp_path, record, named, owner):
    put(tmp_path / "p" / "t" / "data" / "a.parquet", {"id": [1]})
    put(tmp_path / "p" / "t" / record, {"id": [1]})
    for path in named:
        assert owner in lake.refusal(f"CREATE TABLE c CLONE parquet.`{tmp_path}/p{path}`")


def test_verify_notices_a_borrowed_file_that_was_overwritten_at_the_same_size(lake, tmp_path):
    file, clone = (
        put(tmp_path / "p" / "a.parquet", {"id": [1]}),
        f"CREATE OR REPLACE TABLE c SHALLOW CLONE parquet.`{tmp_path}/p`",
    )
    os.utime(file, (1000, 1000))
    size = file.stat().st_size
    assert lake.sql(clone, "VERIFY TABLE c") == []
    assert put(file, {"id": [2]}).stat().st_size == size
    assert [row["fault"] for row in lake.faults("VERIFY TABLE c")] == ["OVERWRITTEN"]
    assert lake.sql(clone, "VERIFY TABLE c") == []
