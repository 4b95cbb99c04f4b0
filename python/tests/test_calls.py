"""Parameters, typed calls, errors and progress."""

import pickle
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest

import lakeshift

VALUES = [
    *(None, True, -1, 2**63, -(2**63), 0.1, 1e300, float("-inf"), Decimal("-0.010"), Decimal("1E+3"), b""),
    *(
        "",
        "'; DROP TABLE orders --\\",
        "${x} :x \0",
        datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=5))),
    ),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_parameter_comes_back_as_it_went_in(lake, value):
    lake.sql("SET TIME ZONE 'Asia/Tokyo'")
    assert lake.sql("SELECT :x AS x", x=value).rows() == [{"x": value}]


def test_a_minus_sign_belongs_to_its_number(lake):
    assert lake.sql("SELECT :x::STRING AS a, 1-:x AS b", x=-5).rows() == [{"a": "-5", "b": 6}]


def test_a_parameter_that_sql_cannot_hold_is_refused(lake):
    with pytest.raises(TypeError, match=":x cannot take a list"):
        lake.sql("SELECT :x", x=[1])
    for number in (10**38, Decimal("NaN")):
        with pytest.raises(lakeshift.Error, match="38 digits"):
            lake.sql("SELECT :x", x=number)
    with pytest.raises(lakeshift.Error, match="INVALID_ARGUMENT"):
        lake.clone("orders", "x SHALLOW CLONE orders --")


def test_clone_takes_each_clause_and_a_path(lake):
    lake.sql("INSERT INTO orders VALUES (4, 'oil')")
    odd = Path("it's `odd`")
    assert lake.clone("./orders", odd, version=0, properties={"a'": "b'"}).num_copied_files == 1
    assert lake.diff(odd, "orders").num_added_rows == 1
    assert lake.clone("orders", odd, replace=True).num_copied_files == 1
    first = lake.sql("SELECT timestamp FROM (DESCRIBE HISTORY orders) WHERE version = 0").rows()[0]
    assert lake.clone("orders", "old", timestamp=first["timestamp"], location="old").source_num_of_files == 1
    assert lake.clone("orders", "standby", with_history=True).num_copied_commits == 2


def test_a_dry_run_changes_nothing_and_raises_its_blockers(lake):
    lake.clone("orders", "dev", shallow=True)
    lake.sql("UPDATE dev SET item = 'green tea' WHERE id = 1")
    assert lake.promote("dev", dry_run=True).version is None
    lake.sql("DELETE FROM orders WHERE id = 1")
    with pytest.raises(lakeshift.ReportedFailure, match="DELTA_PROMOTE_CONFLICT") as raised:
        lake.promote("dev", dry_run=True)
    assert pickle.loads(pickle.dumps(raised.value)).rows[0]["source_name"] == "main.default.orders"


def test_upkeep_returns_its_actions(lake):
    lake.sql("ALTER METASTORE SET PROPERTIES (undrop_window = '0 seconds')")
    lake.clone("orders", "backup")
    lake.sql("DROP TABLE backup")
    assert [action.status for action in lake.maintain(dry_run=True)] == ["PLANNED"]
    assert [(action.operation, action.status) for action in lake.maintain()] == [
        ("PURGE DROPPED TABLE", "SUCCESSFUL")
    ]


def test_an_error_has_its_class_also_in_another_process(lake):
    lake.clone("orders", "backup")
    with pytest.raises(lakeshift.Error) as raised:
        lake.roll_back("backup")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.subclass, len(error.sqlstate), error.retryable) == ("NOT_CONVERTED", 5, False)
    assert str(error) == f"[{error.error_class}.NOT_CONVERTED] {error.message} SQLSTATE: {error.sqlstate}"


def test_progress_ends_with_the_totals(lake, capsys):
    seen = []
    report = lake.clone("orders", "a", progress=seen.append)
    size = report.copied_files_size
    assert seen[-1] == lakeshift.Progress(1, 1, size, size)
    lake.sql("CREATE TABLE b CLONE orders", progress=True)
    assert "100%  1/1 files" in capsys.readouterr().err


def test_a_closed_lake_is_refused_and_its_results_stay(lake):
    result = lake.sql("SELECT * FROM orders")
    lake.close()
    with pytest.raises(lakeshift.Error, match="closed"):
        lake.sql("SELECT 1")
    assert len(result.rows()) == 3
