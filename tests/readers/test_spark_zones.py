"""Delta Spark and lakeshift agree on timestamp partitions, whichever zone each session is in."""

import os
from datetime import datetime

import pytest

from spark_session import JARS

pytestmark = pytest.mark.skipif(
    not os.environ.get(JARS), reason=f"Delta Spark was not run: {JARS} does not name a folder with its jars."
)

WRITER = "America/Los_Angeles"
ZONES = [WRITER, "UTC", "Asia/Kolkata"]
# Winter, summer, an hour that the writer's clocks repeat, and summer time beyond the zone database's lists.
INSTANTS = ["2024-01-31 20:00:00Z", "2024-07-01 03:30:00.25Z", "2024-11-03 08:30:00Z", "2200-07-01 12:00:00Z"]
WITH_ZONE = "spark.databricks.delta.write.utcTimestampPartitionValues"


@pytest.fixture
def table(spark, tmp_path):
    """Two rows at each instant, in partitions that name no zone, as Delta wrote them before 3.3."""
    name = f"delta.`{tmp_path / 'events'}`"
    rows = ", ".join(f"({id}, TIMESTAMP '{INSTANTS[id // 2]}')" for id in range(2 * len(INSTANTS)))
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", WRITER)
    spark.conf.set(WITH_ZONE, False)
    spark.sql(
        f"CREATE TABLE {name} USING DELTA PARTITIONED BY (at) "
        f"AS SELECT /*+ COALESCE(1) */ * FROM VALUES {rows} AS t(id, at)"
    )
    spark.conf.unset(WITH_ZONE)
    [commit] = (tmp_path / "events").glob("_delta_log/*.json")
    assert '"at":"2024-01-31 12:00:00"' in commit.read_text(encoding="utf-8")
    yield name
    spark.conf.set("spark.sql.session.timeZone", before)


def agreed(spark, lake, table, zone, condition="true"):
    """Each row's time by its id, as both engines show it in `zone`."""
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    spark.conf.set("spark.sql.session.timeZone", zone)
    shown = "date_format(at, \"yyyy-MM-dd'T'HH:mm:ss.SSSXXX\")"
    theirs = spark.sql(f"SELECT id, {shown} AS at FROM {table} WHERE {condition}").collect()
    ours = lake.sql(f"SET TIME ZONE '{zone}'", f"SELECT id, at FROM {table} WHERE {condition}")
    theirs, ours = ({row["id"]: datetime.fromisoformat(row["at"]) for row in rows} for rows in (theirs, ours))
    assert ours == theirs
    assert all(ours[id].utcoffset() == theirs[id].utcoffset() for id in ours)
    return ours


def test_both_read_a_partition_without_a_zone_in_the_sessions(spark, lake, table):
    times = {zone: agreed(spark, lake, table, zone) for zone in ZONES}
    assert [times[WRITER][id] for id in range(0, 8, 2)] == list(map(datetime.fromisoformat, INSTANTS))
    assert times["UTC"][0] != times[WRITER][0]
    assert sorted(agreed(spark, lake, table, WRITER, f"at = TIMESTAMP '{INSTANTS[1]}'")) == [2, 3]


def test_spark_in_any_zone_reads_what_lakeshift_changed(spark, lake, table):
    before = {zone: agreed(spark, lake, table, zone) for zone in ZONES}
    lake.sql(
        f"SET TIME ZONE '{WRITER}'",
        f"UPDATE {table} SET id = 10 WHERE id = 0 AND at = TIMESTAMP '{INSTANTS[0]}'",
        f"DELETE FROM {table} WHERE at = TIMESTAMP '{INSTANTS[1]}'",
        f"INSERT OVERWRITE {table} PARTITION (at = TIMESTAMP '{INSTANTS[2]}') VALUES (11)",
        f"OPTIMIZE {table}",
    )
    for zone, old in before.items():
        kept = {id: old[id] for id in (1, 6, 7)} | {10: old[0]}
        now = {id: time.timestamp() for id, time in agreed(spark, lake, table, zone).items()}
        expected = kept | {11: datetime.fromisoformat(INSTANTS[2])}
        assert now == {id: time.timestamp() for id, time in expected.items()}
