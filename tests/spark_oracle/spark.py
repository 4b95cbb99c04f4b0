"""Asks a local Spark, which listens on the loopback address only and downloads nothing."""

import json
import os
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

SETTINGS = {
    "spark.master": "local[1]",
    "spark.app.name": "oracle",
    "spark.ui.enabled": "false",
    "spark.sql.ansi.enabled": "true",
    # The rest only saves time.
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.shuffle.compress": "false",
    "spark.broadcast.compress": "false",
    "spark.buffer.pageSize": "256k",
}
OPENED_PACKAGES = "java.lang java.lang.invoke java.net java.nio java.util sun.nio.ch sun.util.calendar"
JAVA_OPTIONS = [
    "-Xmx2g",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=256m",
    "-Duser.timezone=UTC",
    "-Duser.language=en",
    "-Duser.country=US",
    "-Dlog4j2.configurationFile=log4j2.properties",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES.split()),
    *(f"-D{key}={value}" for key, value in SETTINGS.items()),
]
# Spark logs each query that fails. It replaces a configuration that has no appender with its own.
NO_LOGGING = """
rootLogger.level = off
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
"""


def answers(cases):
    """Yields each case together with Spark's answer to it."""
    jars = Path(find_spec("pyspark").origin).with_name("jars")
    program = Path(__file__).resolve().with_name("Answers.java")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "log4j2.properties").write_text(NO_LOGGING)
        with subprocess.Popen(
            ["java", *JAVA_OPTIONS, "--class-path", jars / "*", program],
            cwd=scratch,
            env=os.environ | {"LC_ALL": "C.UTF-8", "SPARK_LOCAL_IP": "127.0.0.1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        ) as java:
            for case in cases:
                print(json.dumps(case), file=java.stdin, flush=True)
                line = java.stdout.readline()
                if not line:
                    raise SystemExit(f"Spark stopped without an answer to: {case['sql']}")
                yield case | dict(sorted(json.loads(line).items(), reverse=True))
