import os
import subprocess
import sys
import uuid
from urllib.parse import urlsplit

import pytest

import lakeshift

pytest_plugins = ["pytester"]


def pytest_configure():
    """The settings of whoever runs the tests must not lead to a real account or warehouse."""
    for name in list(os.environ):
        is_ours = name.startswith("LAKESHIFT_") and not name.startswith("LAKESHIFT_TEST_")
        if is_ours or name.startswith(("AWS_", "AIRFLOW_")) or name.upper().endswith("_PROXY"):
            del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture
def lake(tmp_path, monkeypatch):
    """It is in ./lake, and has the external table `orders` in ./orders."""
    monkeypatch.chdir(tmp_path)
    with lakeshift.connect("lake") as lake:
        rows = "VALUES (1, 'tea'), (2, 'rice'), (3, 'salt')"
        lake.sql(f"CREATE TABLE orders (id INT, item STRING) LOCATION :at AS {rows}", at=tmp_path / "orders")
        yield lake


@pytest.fixture
def bucket(monkeypatch):
    if "LAKESHIFT_TEST_S3" not in os.environ:
        stop = pytest.fail if "LAKESHIFT_TEST_REQUIRED" in os.environ else pytest.skip
        stop("LAKESHIFT_TEST_S3 is not set. Run this under .ci/servers.")
    server = urlsplit(os.environ["LAKESHIFT_TEST_S3"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", server.username)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.password)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.hostname}:{server.port}")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    return f"s3://first/{uuid.uuid4().hex}"


@pytest.fixture
def python():
    """Runs a program in a process of its own, and returns what it printed. A hang fails."""

    def run(program):
        done = subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, check=False, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
