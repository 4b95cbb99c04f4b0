"""A test runs on the local disk, or with the mark `everywhere` on S3 as well."""

import os
import shutil

import pytest

import spark_session
from binary import Lakeshift
from stores import S3, Disk

# The settings of whoever runs the tests must not lead a client to a real account, or through a proxy.
FOREIGN_PREFIXES = ("AWS_", "AZURE_", "DATABRICKS_", "GOOGLE_", "PYICEBERG_", "UNITY_")
FOREIGN_NAMES = ("LAKESHIFT_CATALOG", "LAKESHIFT_TOKEN", "LAKESHIFT_USER", "LAKESHIFT_WAREHOUSE")


def pytest_configure(config):
    config.addinivalue_line("markers", "everywhere: runs on the local disk and on S3")
    for name in list(os.environ):
        if name.startswith(FOREIGN_PREFIXES) or name in FOREIGN_NAMES or name.upper().endswith("_PROXY"):
            del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("everywhere"):
        metafunc.parametrize("store", ["disk", "s3"], indirect=True)


@pytest.fixture
def store(request, tmp_path):
    if getattr(request, "param", "disk") == "disk":
        return Disk(tmp_path)
    if url := os.environ.get("LAKESHIFT_TEST_S3"):
        return S3(url)
    stop = pytest.fail if "LAKESHIFT_TEST_REQUIRED" in os.environ else pytest.skip
    return stop("LAKESHIFT_TEST_S3 is not set. Run this under .ci/servers.")


@pytest.fixture
def lake(store, tmp_path):
    return Lakeshift(store, tmp_path)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One session for all tests, with Delta if its jars are given."""
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        stop = pytest.fail if "LAKESHIFT_TEST_REQUIRED" in os.environ else pytest.skip
        stop("Spark needs Java, and there is none.")
    session = spark_session.start(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()
