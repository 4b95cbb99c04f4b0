"""Delta Spark reads a table after each statement of a migration, and then writes to it."""

import os

import pytest

from spark_session import JARS

pytestmark = pytest.mark.skipif(
    not os.environ.get(JARS), reason=f"Delta Spark was not run: {JARS} does not name a folder with its jars."
)

AUTO_MERGE = "spark.databricks.delta.schema.autoMerge.enabled"
MAPPING = "ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
WIDENING = "ALTER TABLE t SET TBLPROPERTIES ('delta.enableTypeWidening' = true)"


class Both:
    """The table `t`, as each engine sees it."""

    def __init__(self, spark, lake, location):
        self.session, self.lake, self.location = spark, lake, location

    def create(self, definition, *statements):
        self.lake.sql(f"CREATE TABLE t {definition} LOCATION '{self.location}'", *statements)

    def spark(self, statement):
        self.session._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
        return self.session.sql(statement.replace("{t}", f"delta.`{self.location}`")).collect()

    def assert_rows(self, columns, expected, where="true"):
        query = f"SELECT {columns} FROM {{t}} WHERE {where} ORDER BY 1"
        assert [tuple(row) for row in self.spark(query)] == expected
        assert [tuple(row.values()) for row in self.lake.sql(query.replace("{t}", "t"))] == expected


@pytest.fixture
def both(spark, lake, tmp_path):
    return Both(spark, lake, tmp_path / "t")


@pytest.fixture
def orders(both):
    both.create(
        "(id INT, note STRING, s STRUCT<x: INT, code: VARCHAR(2)>, p STRING) PARTITIONED BY (p) "
        "TBLPROPERTIES ('delta.dataSkippingStatsColumns' = 'id,note,s.x')",
        "INSERT INTO t VALUES (1, 'a', struct(10, 'c'), 'x'), (2, 'b', struct(20, 'd'), 'y')",
    )
    return both


def test_rename_column(orders, lake):
    renames = ["note TO `a remark`", "s.x TO y", "s.code TO tag", "p TO part"]
    lake.sql(MAPPING, *(f"ALTER TABLE t RENAME COLUMN {rename}" for rename in renames))
    orders.assert_rows("id, `a remark`, s.y", [(1, "a", 10)], where="part = 'x'")
    orders.spark("INSERT INTO {t} VALUES (3, 'c', struct(30, 'e'), 'x')")
    orders.spark("ALTER TABLE {t} SET TBLPROPERTIES (team = 'sales')")
    orders.assert_rows("id, `a remark`, s.y", [(1, "a", 10), (3, "c", 30)], where="part = 'x'")
    with pytest.raises(Exception, match="(?i)exceed"):
        orders.spark("INSERT INTO {t} VALUES (4, 'd', struct(40, 'long'), 'x')")


def test_drop_column(orders, lake):
    lake.sql(MAPPING, "ALTER TABLE t DROP COLUMNS (note, s.x)", "ALTER TABLE t ADD COLUMN note STRING")
    orders.assert_rows("id, s.code, note", [(1, "c", None), (2, "d", None)])
    orders.spark("UPDATE {t} SET note = 'new' WHERE id = 1")
    orders.spark("ALTER TABLE {t} SET TBLPROPERTIES (team = 'sales')")
    orders.assert_rows("id, s.code, note", [(1, "c", "new"), (2, "d", None)])


def test_widened_types(both):
    both.create(
        "(i INT, b TINYINT, f FLOAT, m DECIMAL(5,2), l BIGINT, d DATE, a ARRAY<INT>, p INT) PARTITIONED BY (p)",
        "INSERT INTO t VALUES (1, -2, 0.5, 1.25, 3, '2024-02-29', array(4), 5)",
        WIDENING,
        "ALTER TABLE t ALTER COLUMN i TYPE BIGINT, b TYPE DOUBLE, f TYPE DOUBLE, m TYPE DECIMAL(20,4), "
        "l TYPE DECIMAL(21,1), d TYPE TIMESTAMP_NTZ, a.element TYPE BIGINT, p TYPE BIGINT",
    )
    columns = "i, b, f, CAST(m AS STRING) AS m, CAST(l AS STRING) AS l, day(d) AS d, a, p"
    old = (1, -2.0, 0.5, "1.2500", "3.0", 29, [4], 5)
    both.assert_rows(columns, [old], where="i = 1 AND m > 1 AND d < '2024-03-01'")
    both.spark("INSERT INTO {t} SELECT i + 5000000000, b, f, m, l, d, a, p FROM {t}")
    both.assert_rows(columns, [old, (5000000001, *old[1:])])


def test_not_null(orders, lake):
    lake.sql("ALTER TABLE t ALTER COLUMN id SET NOT NULL, s.x SET NOT NULL")
    orders.assert_rows("id, s.x", [(1, 10), (2, 20)])
    with pytest.raises(Exception, match="(?i)not.null"):
        orders.spark("INSERT INTO {t} VALUES (NULL, 'c', struct(30, 'e'), 'x')")
    lake.sql("ALTER TABLE t ALTER COLUMN id DROP NOT NULL")
    orders.spark("INSERT INTO {t} VALUES (NULL, 'c', struct(30, 'e'), 'x')")
    orders.assert_rows("note, id", [("a", 1), ("b", 2), ("c", None)])


def test_default(orders, lake):
    lake.sql("ALTER TABLE t ALTER COLUMN note SET DEFAULT 'none'")
    orders.assert_rows("id, note", [(1, "a"), (2, "b")])
    orders.spark("INSERT INTO {t} VALUES (3, DEFAULT, NULL, 'x')")
    lake.sql("ALTER TABLE t ALTER COLUMN note DROP DEFAULT")
    orders.spark("INSERT INTO {t} VALUES (4, DEFAULT, NULL, 'x')")
    orders.assert_rows("id, note", [(3, "none"), (4, None)], where="id > 2")


@pytest.mark.parametrize("setup", [[], [MAPPING, WIDENING]], ids=["plain", "mapped and widened"])
def test_schema_evolution_gives_what_spark_gives(orders, spark, lake, setup):
    lake.sql(*setup, "CREATE TABLE twin DEEP CLONE t")
    twin = Both(spark, lake, lake.location("twin"))
    merge = (
        "MERGE WITH SCHEMA EVOLUTION INTO {t} t USING (SELECT CAST(id AS BIGINT) AS id, 'n' AS Origin, "
        "named_struct('z', 'new', 'x', CAST(id AS INT)) AS s FROM VALUES (2), (3) AS v (id)) n ON t.id = n.id "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    lake.sql(merge.replace("{t}", "t"))
    # Delta Spark 4.0 parses the clause and ignores it. This setting reaches the same code.
    spark.conf.set(AUTO_MERGE, True)
    try:
        twin.spark(merge)
    finally:
        spark.conf.unset(AUTO_MERGE)
    for query in ["SELECT * FROM {t} ORDER BY id", "DESCRIBE {t}"]:
        assert orders.spark(query) == twin.spark(query)
    orders.spark("UPDATE {t} SET origin = 'old' WHERE id = 1")
    orders.assert_rows("id, s.z, origin", [(1, None, "old"), (2, "new", "n"), (3, "new", "n")])


@pytest.mark.parametrize("vectors", [False, True])
def test_replace_where(both, lake, vectors):
    both.create(
        "(id INT, note STRING) "
        f"TBLPROPERTIES ('delta.enableChangeDataFeed' = true, 'delta.enableDeletionVectors' = {vectors})",
        "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
        "INSERT INTO t REPLACE WHERE id > 1 VALUES (3, 'c')",
    )
    both.assert_rows("id, note", [(1, "a"), (3, "c")])
    changes = both.spark(
        f"SELECT id, _change_type FROM table_changes_by_path('{both.location}', 2) ORDER BY id"
    )
    assert [tuple(row) for row in changes] == [(2, "delete"), (3, "insert")]
    both.spark("INSERT INTO {t} REPLACE WHERE id = 1 SELECT 1, 'z'")
    both.assert_rows("id, note", [(1, "z"), (3, "c")])


def test_a_dynamic_overwrite_replaces_partitions_that_spark_has_spelled(both, lake):
    both.create("(id INT, m DECIMAL(12,10), d DOUBLE) PARTITIONED BY (m, d)")
    both.spark("INSERT INTO {t} VALUES (1, 0.00000001, 1e20), (2, 1, 1)")
    lake.sql(
        "SET spark.sql.sources.partitionOverwriteMode = dynamic",
        "INSERT OVERWRITE t VALUES (3, '0.00000001', '1e20')",
    )
    both.assert_rows("id", [(2,), (3,)])
    both.spark("DELETE FROM {t} WHERE d > 1")
    both.assert_rows("id", [(2,)])


def test_both_count_on_from_one_identity_mark(both, lake):
    both.create(
        "(id BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY 5), note STRING)",
        "INSERT INTO t (note) VALUES ('a'), ('b')",
    )
    both.assert_rows("id, note", [(10, "a"), (15, "b")])
    both.spark("INSERT INTO {t} (note) VALUES ('c')")
    lake.sql("MERGE INTO t USING (SELECT 'd' AS note) s ON false WHEN NOT MATCHED THEN INSERT *")
    both.assert_rows("id, note", [(10, "a"), (15, "b"), (20, "c"), (25, "d")])
    with pytest.raises(Exception, match="IDENTITY"):
        both.spark("INSERT INTO {t} VALUES (99, 'e')")


def test_sync_identity(both):
    both.create(
        "(id BIGINT GENERATED BY DEFAULT AS IDENTITY (INCREMENT BY 10), note STRING)",
        "INSERT INTO t VALUES (25, 'a')",
        "ALTER TABLE t ALTER COLUMN id SYNC IDENTITY",
    )
    both.assert_rows("id", [(25,)])
    both.spark("INSERT INTO {t} (note) VALUES ('b')")
    both.assert_rows("id", [(25,), (41,)])


@pytest.mark.parametrize("setup", [[], [MAPPING]], ids=["plain", "mapped"])
def test_cluster_by(both, lake, setup):
    def clustering():
        return both.spark("DESCRIBE DETAIL {t}")[0].clusteringColumns

    both.create(
        "(id INT, s STRUCT<x: INT>) CLUSTER BY (s.x, id)",
        *setup,
        "INSERT INTO t VALUES (2, struct(2)), (1, struct(1))",
        "OPTIMIZE t",
    )
    assert clustering() == ["s.x", "id"]
    both.spark("INSERT INTO {t} VALUES (3, struct(3)), (4, struct(4))")
    both.spark("OPTIMIZE {t}")
    lake.sql("ALTER TABLE t CLUSTER BY (id)", "OPTIMIZE t FULL")
    assert clustering() == ["id"]
    both.spark("OPTIMIZE {t} FULL")
    lake.sql("ALTER TABLE t CLUSTER BY NONE")
    assert clustering() == []
    both.spark("DELETE FROM {t} WHERE id = 2")
    both.assert_rows("id, s.x", [(1, 1), (3, 3), (4, 4)])
