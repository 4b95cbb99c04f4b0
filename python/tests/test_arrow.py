"""Results that other libraries read, and their frames as temporary views."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pandas
import polars
import pyarrow
import pytest

import lakeshift

READERS = {
    "rows": lambda result: result.rows(),
    "polars": lambda result: polars.DataFrame(result).to_dicts(),
    "duckdb": lambda result: duckdb.from_arrow(result).to_arrow_table().to_pylist(),
    "pyarrow": lambda result: pyarrow.table(result).to_pylist(),
    "pandas": lambda result: pandas.DataFrame.from_arrow(result).to_dict("records"),
}
every_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


@every_reader
@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_a_shallow_clone_is_read_with_its_deleted_rows_left_out(place, read, request, tmp_path):
    root = request.getfixturevalue(place)
    lake = lakeshift.connect(f"{root}/lake", catalog=tmp_path / "catalog.db")
    lake.sql("CREATE TABLE t LOCATION :at AS SELECT id FROM range(20000)", at=f"{root}/t")
    lake.clone("t", "dev", shallow=True, properties={"delta.enableDeletionVectors": "true"})
    lake.sql("DELETE FROM dev WHERE id % 3 = 0")
    assert sorted(row["id"] for row in read(lake.sql("SELECT * FROM dev"))) == [
        n for n in range(20000) if n % 3
    ]


@pytest.mark.parametrize("reader", ["rows", "polars", "duckdb", "pyarrow"])
def test_each_type_keeps_its_values_also_in_a_slice(lake, reader):
    row = {
        "text": "é" * 20,
        "whole": -(2**63),
        "exact": Decimal("1.50"),
        "day": date(1, 1, 1),
        "instant": datetime(2400, 1, 1, 1, 2, 3, 4, UTC),
        "clock": datetime(2020, 3, 29, 2, 30),
        "bytes": b"\0\xff",
        "truth": True,
    }
    columns = ", ".join(f":{name} AS {name}" for name in row)
    nested = "array(id, NULL) AS items, IF(id = 2, NULL, named_struct('a', item)) AS pair"
    lake.sql(f"CREATE TABLE t AS SELECT {columns}, {nested} FROM orders ORDER BY id", row)
    assert READERS[reader](lake.sql("SELECT * FROM t LIMIT 2 OFFSET 1")) == [
        row | {"items": [2, None], "pair": None},
        row | {"items": [3, None], "pair": {"a": "salt"}},
    ]


@every_reader
def test_a_failure_after_the_first_rows_is_not_taken_for_their_end(lake, read):
    with pytest.raises(Exception, match="QUERY_FAILED.*22000"):
        read(lake.sql("SELECT 1 / (id - 50000) AS x FROM range(60000)"))


def test_a_result_streams(lake):
    endless = lake.sql("SELECT id FROM range(1000000000000000)")
    assert pyarrow.RecordBatchReader.from_stream(endless).read_next_batch().num_rows > 0
    assert repr(endless).endswith("(first 20 rows)")


def test_a_change_runs_once_and_at_the_call_and_a_query_keeps_its_version(lake):
    before = lake.sql("SELECT count(*) AS n FROM orders")
    inserted = lake.sql("INSERT INTO orders VALUES (4, 'oil')")
    assert lake.sql("SELECT count(*) AS n FROM orders").rows() == [{"n": 4}]
    assert inserted.rows() == pyarrow.table(inserted).to_pylist()
    assert lake.sql("SELECT count(*) AS n FROM orders").rows() == [{"n": 4}]
    assert before.rows() == [{"n": 3}]


@pytest.mark.parametrize(
    "make", [polars.DataFrame, pandas.DataFrame.from_arrow, duckdb.from_arrow, pyarrow.table]
)
def test_a_frame_is_a_temporary_view(lake, make):
    rows = [{"Id": 1, "Name": "a", "tags": ["x"], "at": datetime(2024, 1, 1, tzinfo=UTC)}]
    lake.register("Frame", make(pyarrow.Table.from_pylist(rows)))
    lake.sql("CREATE TABLE kept AS SELECT f.* FROM frame f JOIN orders o ON f.id = o.id")
    assert lake.sql("SELECT * FROM kept").rows() == rows
    with pytest.raises(lakeshift.Error, match="temporary view"):
        lake.sql("CREATE VIEW stored AS SELECT * FROM frame")
    lake.sql("DROP VIEW frame")
    with pytest.raises(lakeshift.Error, match="TABLE_OR_VIEW_NOT_FOUND"):
        lake.sql("SELECT * FROM frame")


def test_a_time_without_a_zone_keeps_its_clock_in_any_unit(lake):
    noon = datetime.fromisoformat("2020-06-01 12:00")
    times = pyarrow.array([noon], pyarrow.timestamp("ns"))
    lake.sql("SET TIME ZONE 'America/New_York'")
    lake.register("frame", pyarrow.table({"at": times, "all": pyarrow.ListArray.from_arrays([0, 1], times)}))
    lake.sql("CREATE TABLE kept AS SELECT * FROM frame")
    assert lake.sql("SELECT * FROM kept").rows() == [{"at": noon, "all": [noon]}]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pyarrow.table({"at": pyarrow.array([1], pyarrow.timestamp("ns"))}), "at .* nanoseconds"),
        (lambda: duckdb.sql(f"SELECT {2**127 - 1}::HUGEINT AS big"), "column big"),
        (lambda: pandas.DataFrame({"month": [pandas.Period("2020-01")]}), "column month"),
        (lambda: polars.DataFrame({"nothing": [None]}), "Cast a column of nulls"),
        (lambda: pyarrow.table({"c": [{"a": {"x": n}} for n in range(3)]}).slice(1), "copy a slice"),
    ],
)
def test_a_frame_that_would_be_misread_is_refused(lake, make, cause):
    with pytest.raises(lakeshift.Error, match=cause):
        lake.register("frame", make())


@every_reader
def test_days_between_two_dates_are_a_timedelta(lake, read):
    [row] = read(lake.sql("SELECT DATE '2020-01-31' - DATE '2020-01-01' AS days"))
    # DuckDB's own intervals have months, days and nanoseconds.
    assert row["days"] in (timedelta(days=30), pyarrow.MonthDayNano([0, 0, 30 * 86400 * 10**9]))


def test_a_frame_is_not_copied_in_either_direction(lake):
    frame = pyarrow.table({"n": range(1000)})
    lake.register("frame", frame)
    back = pyarrow.table(lake.sql("SELECT * FROM frame"))
    assert back["n"].chunk(0).buffers()[1].address == frame["n"].chunk(0).buffers()[1].address


def test_a_frame_that_breaks_off_makes_no_view(lake):
    def batches():
        yield pyarrow.record_batch({"n": [1]})
        raise OSError("the disk is gone")

    broken = pyarrow.RecordBatchReader.from_batches(pyarrow.schema({"n": pyarrow.int64()}), batches())
    with pytest.raises(lakeshift.Error, match="the disk is gone"):
        lake.register("frame", broken)
    assert lake.sql("SHOW VIEWS").rows() == []
    with pytest.raises(TypeError, match="list has no __arrow_c_stream__"):
        lake.register("frame", [1])


def test_a_notebook_shows_text_as_text(lake):
    result = lake.sql("SELECT :x AS `<b>`, NULL AS n", x="<script>\n")
    assert "<th>&lt;b&gt;</th>" in result._repr_html_()
    assert "<td>&lt;script&gt;\\n</td><td>NULL</td>" in result._repr_html_()
    assert repr(result).splitlines()[2:] == ["<script>\\n | NULL", "(1 row)"]


def test_rows_loses_no_column(lake):
    assert lake.sql("SELECT map('a', 1) AS m").rows() == [{"m": {"a": 1}}]
    with pytest.raises(ValueError, match="one name"):
        lake.sql("SELECT a.id, b.id FROM orders a, orders b").rows()
