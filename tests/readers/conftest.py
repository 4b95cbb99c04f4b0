"""A test runs on the local disk, or with the mark `everywhere` on S3 as well."""

import os
import shutil

import pytest

import spark_session
import trino_server
from binary import Lakeshift
from metastores import Glue, Hive
from relay import Relay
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


def server(name):
    if url := os.environ.get(f"LAKESHIFT_TEST_{name}"):
        return url
    stop = pytest.fail if "LAKESHIFT_TEST_REQUIRED" in os.environ else pytest.skip
    return stop(f"LAKESHIFT_TEST_{name} is not set. Run this under .ci/servers.")


@pytest.fixture
def store(request, tmp_path):
    if getattr(request, "param", "disk") == "disk":
        return Disk(tmp_path)
    return S3(server("S3"))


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


@pytest.fixture(params=[Hive, Glue], ids=lambda service: service.kind)
def metastore(request):
    metastore = request.param(server(request.param.kind.upper()))
    metastore.create_schema()
    yield metastore
    metastore.drop_schema()


@pytest.fixture
def relay(metastore):
    with Relay(metastore.server) as relay:
        yield relay


@pytest.fixture
def prod(lake, store, metastore, relay):
    """The name of the metastore's schema in a foreign catalog, which reaches it through the relay."""
    catalog = f"CREATE FOREIGN CATALOG prod USING CONNECTION c MANAGED LOCATION '{store.location('prod')}'"
    lake.sql(metastore.connect(lake, relay.port), catalog)
    return f"prod.{metastore.schema}"


@pytest.fixture(scope="module")
def trino(tmp_path_factory):
    urls = [server(name) for name in ("HIVE", "GLUE", "S3")]
    with trino_server.start(tmp_path_factory.mktemp("trino"), *urls) as sql:
        yield sql
