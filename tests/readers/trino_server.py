"""A real Trino on loopback, with a catalog for each metastore of .ci/servers, and one for Iceberg. It writes only on S3."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

from trino.dbapi import connect
from trino.exceptions import Error

from stores import REGION

PACKAGE = "trino-server=434"
START_SECONDS = 300


def install():
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lakeshift" / "trino"
    # The marker comes last, so an interrupted install starts again. Java is the machine's.
    if not (folder / "installed").exists():
        create = ["micromamba", "create", "--quiet", "--yes", "--no-deps", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", folder, PACKAGE], check=True)
        (folder / "installed").touch()
    return folder / "opt" / "trino-server"


def aws(prefix, url, endpoint):
    """Without all of these, Trino would ask AWS and the machine's metadata service."""
    server = urlsplit(url)
    return {
        f"{prefix}.{endpoint}": f"http://{server.hostname}:{server.port}",
        f"{prefix}.region": REGION,
        f"{prefix}.aws-access-key": server.username,
        f"{prefix}.aws-secret-key": server.password,
    }


def configure(folder, port, hive_url, glue_url, s3_url):
    s3 = aws("hive.s3", s3_url, "endpoint") | {"hive.s3.path-style-access": "true"}
    delta = s3 | {
        "connector.name": "delta_lake",
        "delta.register-table-procedure.enabled": "true",
        "delta.enable-non-concurrent-writes": "true",
        "delta.metadata.cache-ttl": "0s",
    }
    glue = aws("hive.metastore.glue", glue_url, "endpoint-url")
    files = {
        "catalog/hive.properties": delta | {"hive.metastore.uri": hive_url},
        "catalog/glue.properties": delta | glue | {"hive.metastore": "glue"},
        "catalog/iceberg.properties": s3
        | glue
        | {"connector.name": "iceberg", "iceberg.catalog.type": "glue"},
        "config.properties": {
            "http-server.http.port": port,
            "discovery.uri": f"http://127.0.0.1:{port}",
            "node.environment": "tests",
            "node.id": "one",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "catalog.config-dir": "catalog",
            "plugin.dir": "plugin",
        },
    }
    (folder / "catalog").mkdir()
    for name, settings in files.items():
        (folder / name).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


@contextlib.contextmanager
def start(folder, *urls):
    """Yields a function that gives the rows of a statement."""
    home = install()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    configure(folder, port, *urls)
    # Each other plugin would only slow the start.
    (folder / "plugin").mkdir()
    for plugin in ("delta-lake", "iceberg"):
        (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)

    def sql(statement):
        with connect(host="127.0.0.1", port=port, user="tests") as connection:
            return connection.cursor().execute(statement).fetchall()

    options = ["-Xmx2g", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
    command = ["java", *options, "-Dconfig=config.properties", "-cp", f"{home}/lib/*"]
    log, deadline = folder / "log", time.monotonic() + START_SECONDS
    with (
        log.open("w") as out,
        subprocess.Popen(
            [*command, "io.trino.server.TrinoServer"], cwd=folder, stdout=out, stderr=out
        ) as server,
    ):
        try:
            while True:
                with contextlib.suppress(Error):
                    if sql("SHOW SCHEMAS FROM hive"):
                        break
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-4000:]
                time.sleep(0.5)
            yield sql
        finally:
            server.kill()
