"""Starts a local Spark that listens on the loopback address only and downloads nothing."""

import os
from pathlib import Path

from pyspark.sql import SparkSession

JARS = "LAKESHIFT_TEST_DELTA_JARS"


def start(scratch):
    # Java takes the encoding of file names from the locale.
    os.environ |= {"LC_ALL": "C.UTF-8", "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.master": "local[2]",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.warehouse.dir": str(scratch),
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": 2,
        # Generating code takes longer than running these queries.
        "spark.sql.codegen.wholeStage": False,
    }
    if folder := os.environ.get(JARS):
        jars = sorted(map(str, Path(folder).resolve().glob("*.jar")))
        assert jars, f"{JARS} is {folder}, which holds no jar."
        settings |= {
            "spark.driver.extraClassPath": os.pathsep.join(jars),
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            # With two, some spellings of one path meet in a partition of the replay, and some do not.
            "spark.databricks.delta.snapshotPartitions": 2,
            "spark.databricks.delta.retentionDurationCheck.enabled": False,
        }
    return SparkSession.builder.config(map=settings).getOrCreate()
