"""Delta Spark reads, writes, streams and vacuums our clones, conversions and moved tables."""

import os
import shutil
from pathlib import Path

import pytest

from spark_session import JARS

pytestmark = pytest.mark.skipif(
    not os.environ.get(JARS), reason=f"Delta Spark was not run: {JARS} does not name a folder with its jars."
)

CITIES = ["München", "AT&T", "C++", "a b", "50%", "10:30", "(x), y; z!", "Oslo"]
# Two rows to a file, so that a change to one takes a deletion vector.
IDS = list(range(2 * len(CITIES)))
FENCE = "lakeshiftTableMoved"


def delta(location):
    return f"delta.`{location}`"


def forget_logs(spark):
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()


def spark_ids(spark, table):
    forget_logs(spark)
    return sorted(row.id for row in spark.sql(f"SELECT id FROM {table}").collect())


def assert_both_read(spark, lake, location, expected):
    assert spark_ids(spark, delta(location)) == expected
    assert [row["id"] for row in lake.sql(f"SELECT id FROM {delta(location)} ORDER BY id")] == expected


def assert_spark_can_use(spark, lake, location, ids):
    """Spark deletes a row with a deletion vector, adds one and vacuums, and nothing else changes."""
    table = delta(location)
    spark.sql(f"DELETE FROM {table} WHERE id = 2")
    newest = max(Path(location).glob("_delta_log/*.json"))
    assert '"deletionVector"' in newest.read_text(encoding="utf-8")
    spark.sql(f"INSERT INTO {table} VALUES (99, 'München')")
    spark.sql(f"VACUUM {table} RETAIN 0 HOURS").collect()
    assert_both_read(spark, lake, location, [id for id in ids if id != 2] + [99])


def misspell(location):
    """Gives a new clone the escapes and the URLs that Spark cannot use, as 0.1.0 did. That recorded no base."""
    log = Path(location) / "_delta_log"
    for file in [*log.glob("*.checkpoint.parquet"), *log.glob("_last_checkpoint")]:
        file.unlink()
    [commit] = log.glob("*.json")
    text = commit.read_text(encoding="utf-8").replace('"file:/', '"file:///')
    text = text.replace("lakeshiftBase", "other")
    for city, escaped in [("München", "M%C3%BCnchen"), ("AT&T", "AT%26T"), ("C++", "C%2B%2B")]:
        text = text.replace(f"city={city}/", f"city={escaped}/")
    commit.write_text(text, encoding="utf-8")


@pytest.fixture(scope="module")
def original(spark, tmp_path_factory):
    location = tmp_path_factory.mktemp("cities")
    rows = ", ".join(f"({id}, '{CITIES[id // 2]}')" for id in IDS)
    spark.sql(
        f"CREATE TABLE {delta(location)} USING DELTA PARTITIONED BY (city) "
        "TBLPROPERTIES ('delta.enableDeletionVectors' = 'true') "
        f"AS SELECT /*+ COALESCE(1) */ * FROM VALUES {rows} AS t(id, city)"
    )
    spark.sql(f"DELETE FROM {delta(location)} WHERE id = 0")
    return location


@pytest.fixture
def source(original, lake, tmp_path):
    """The table `t`, which Spark wrote. A deletion vector hides its first row."""
    location = shutil.copytree(original, tmp_path / "my tablé")
    lake.sql(f"CREATE TABLE t USING DELTA LOCATION '{location}'")
    return location


@pytest.fixture
def folder(original, tmp_path):
    """The same files with no log, and so with every row."""
    return shutil.copytree(
        original, tmp_path / "folder", ignore=shutil.ignore_patterns("_delta_log", "*.bin")
    )


@pytest.mark.parametrize(
    "statements",
    [
        ["CREATE TABLE c DEEP CLONE t"],
        ["CREATE TABLE c SHALLOW CLONE t"],
        ["CREATE TABLE c DEEP CLONE t WITH HISTORY"],
        ["CREATE TABLE c SHALLOW CLONE t", "ALTER TABLE c DETACH"],
    ],
    ids=["deep", "shallow", "replica", "detached"],
)
def test_spark_uses_a_clone(spark, lake, source, statements):
    lake.sql(*statements)
    assert_spark_can_use(spark, lake, lake.location("c"), IDS[1:])


def test_spark_updates_and_merges_into_a_shallow_clone(spark, lake, source):
    lake.sql("CREATE TABLE c SHALLOW CLONE t")
    clone = lake.location("c")
    spark.sql(f"UPDATE {delta(clone)} SET id = 50 WHERE id = 15")
    spark.sql(
        f"MERGE INTO {delta(clone)} c USING (SELECT 4 AS id) s ON c.id = s.id WHEN MATCHED THEN UPDATE SET id = 60"
    )
    assert_both_read(spark, lake, clone, [1, 2, 3, *range(5, 15), 50, 60])


def test_spark_uses_a_converted_parquet_folder(spark, lake, folder):
    lake.sql(
        f"CONVERT TO DELTA parquet.`{folder}`",
        f"ALTER TABLE {delta(folder)} SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')",
    )
    assert_spark_can_use(spark, lake, folder, IDS)


def test_spark_vacuums_what_lakeshift_has_changed(spark, lake, source):
    lake.sql(
        "ALTER TABLE t SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')",
        "INSERT INTO t VALUES (20, 'München'), (21, 'C++')",
        "UPDATE t SET id = 22 WHERE id = 4",
    )
    changes = spark.sql(f"SELECT id FROM table_changes('{delta(source)}', 3) ORDER BY id").collect()
    assert [row.id for row in changes] == [4, 20, 21, 22]
    assert_spark_can_use(spark, lake, source, [1, 2, 3, *IDS[5:], 20, 21, 22])


def test_spark_uses_a_table_after_its_conversion_and_after_its_rollback(spark, lake, source):
    lake.sql("ALTER TABLE t SET MANAGED")
    managed = lake.location("t")
    with pytest.raises(Exception, match=FENCE):
        spark_ids(spark, delta(source))
    assert_spark_can_use(spark, lake, managed, IDS[1:])
    lake.sql("ALTER TABLE t UNSET MANAGED")
    with pytest.raises(Exception, match=FENCE):
        spark_ids(spark, delta(managed))
    spark.sql(f"DELETE FROM {delta(source)} WHERE id = 99")
    spark.sql(f"VACUUM {delta(source)} RETAIN 0 HOURS").collect()
    assert_both_read(spark, lake, source, [1, *IDS[3:]])


@pytest.mark.parametrize("depth", ["DEEP", "SHALLOW"])
def test_spark_uses_a_respelled_clone(spark, lake, source, depth):
    clone = f"TABLE c {depth} CLONE t TBLPROPERTIES ('delta.checkpointInterval' = '3')"
    lake.sql(f"CREATE {clone}")
    location = lake.location("c")
    misspell(location)
    assert {row["fault"] for row in lake.sql("SELECT * FROM (VERIFY TABLE c)")} == {"MISSPELT"}
    lake.sql(f"REPLACE {clone}")
    assert spark_ids(spark, delta(location)) == IDS[1:]
    # Spark reads the next version from our checkpoint. LITE deletes files by their tombstones.
    lake.sql("INSERT INTO c VALUES (20, 'Oslo')")
    forget_logs(spark)
    spark.sql(f"VACUUM {delta(location)} LITE RETAIN 0 HOURS").collect()
    assert_spark_can_use(spark, lake, location, [*IDS[1:], 20])


def test_spark_changes_and_restores_a_respelled_shallow_clone_without_deletion_vectors(spark, lake, folder):
    clone = f"TABLE c SHALLOW CLONE parquet.`{folder}`"
    lake.sql(f"CREATE {clone}")
    location = lake.location("c")
    misspell(location)
    lake.sql(f"REPLACE {clone}")
    spark.sql(f"DELETE FROM {delta(location)} WHERE id IN (2, 15)")
    assert spark_ids(spark, delta(location)) == [0, 1, *range(3, 15)]
    spark.sql(f"RESTORE TABLE {delta(location)} TO VERSION AS OF 0").collect()
    assert_both_read(spark, lake, location, IDS)


def test_spark_keeps_a_misspelt_file_that_restore_has_brought_back(spark, lake, source):
    lake.sql("CREATE TABLE c DEEP CLONE t")
    location = lake.location("c")
    misspell(location)
    lake.sql("TRUNCATE TABLE c", "RESTORE TABLE c TO VERSION AS OF 0")
    for kind in ["LITE", "FULL"]:
        spark.sql(f"VACUUM {delta(location)} {kind} RETAIN 0 HOURS").collect()
    assert_both_read(spark, lake, location, IDS[1:])


def test_a_name_in_sparks_catalog_follows_a_move_by_drop_and_create(spark, lake, source):
    spark.sql(f"CREATE TABLE moved USING DELTA LOCATION '{source}'")
    lake.sql("ALTER TABLE t SET MANAGED")
    managed = lake.location("t")
    forget_logs(spark)
    with pytest.raises(Exception, match=FENCE):
        spark.sql(f"ALTER TABLE moved SET LOCATION '{managed}'")
    spark.sql("DROP TABLE moved")
    spark.sql(f"CREATE TABLE moved USING DELTA LOCATION '{managed}'")
    assert spark_ids(spark, "moved") == IDS[1:]
    lake.sql("ALTER TABLE t UNSET MANAGED")
    assert spark_ids(spark, delta(source)) == IDS[1:]


class Stream:
    """Keeps one checkpoint, whichever location it is started at."""

    def __init__(self, spark, checkpoint):
        self.spark, self.checkpoint = spark, str(checkpoint)

    def read(self, location, **options):
        """The ids that are new to it."""
        ids = []
        forget_logs(self.spark)
        rows = self.spark.readStream.format("delta").options(**options).load(str(location))
        self._run(
            rows.writeStream.foreachBatch(lambda batch, _: ids.extend(row.id for row in batch.collect()))
        )
        return sorted(ids)

    def copy(self, source, target):
        forget_logs(self.spark)
        rows = self.spark.readStream.format("delta").load(str(source))
        self._run(rows.writeStream.format("delta").option("path", str(target)))

    def _run(self, writer):
        query = writer.option("checkpointLocation", self.checkpoint).trigger(availableNow=True).start()
        assert query.awaitTermination(120)


@pytest.fixture
def events(lake, tmp_path):
    """The table `t`, with the id 1 in version 0."""
    lake.sql(f"CREATE TABLE t LOCATION '{tmp_path}/events' AS SELECT 1 AS id")
    return tmp_path / "events"


def test_a_reading_stream_restarts_from_its_checkpoint_after_each_move(spark, lake, events, tmp_path):
    stream = Stream(spark, tmp_path / "checkpoint")
    assert stream.read(events) == [1]
    lake.sql("INSERT INTO t VALUES (2)", "ALTER TABLE t SET MANAGED", "INSERT INTO t VALUES (3)")
    with pytest.raises(Exception, match=FENCE):
        stream.read(events)
    assert stream.read(lake.location("t")) == [2, 3]
    # A restart opens the last batch again, so that one has to begin after the old fence.
    lake.sql("INSERT INTO t VALUES (4)")
    assert stream.read(lake.location("t")) == [4]
    lake.sql("INSERT INTO t VALUES (5)", "ALTER TABLE t UNSET MANAGED", "INSERT INTO t VALUES (6)")
    assert stream.read(events) == [5, 6]


def test_a_writing_stream_restarts_from_its_checkpoint_after_a_move(spark, lake, events, tmp_path):
    stream, target = Stream(spark, tmp_path / "checkpoint"), tmp_path / "target"
    stream.copy(events, target)
    lake.sql(
        f"CREATE TABLE target USING DELTA LOCATION '{target}'",
        "ALTER TABLE target SET MANAGED",
        "INSERT INTO t VALUES (2)",
    )
    stream.copy(events, lake.location("target"))
    assert_both_read(spark, lake, lake.location("target"), [1, 2])


def test_a_stream_from_before_a_rolled_back_conversion_passes_the_fence_in_a_replica(
    spark, lake, events, tmp_path
):
    stream = Stream(spark, tmp_path / "checkpoint")
    assert stream.read(events) == [1]
    lake.sql(
        "INSERT INTO t VALUES (2)",
        "ALTER TABLE t SET MANAGED",
        "INSERT INTO t VALUES (3)",
        "ALTER TABLE t UNSET MANAGED",
    )
    with pytest.raises(Exception, match=FENCE):
        stream.read(events)
    replicate = "CREATE OR REPLACE TABLE bridge DEEP CLONE t WITH HISTORY"
    lake.sql(replicate, "INSERT INTO t VALUES (4)")
    assert stream.read(lake.location("bridge")) == [2, 3]
    # A restart opens the last batch again, and that one still spans the fence.
    with pytest.raises(Exception, match=FENCE):
        stream.read(events)
    lake.sql(replicate, "INSERT INTO t VALUES (5)")
    assert stream.read(lake.location("bridge")) == [4]
    assert stream.read(events) == [5]
    # The fence is version 2.
    assert Stream(spark, tmp_path / "new").read(events, startingVersion=3) == [3, 4, 5]
