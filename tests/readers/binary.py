"""Drives the lakeshift binary. Each call is a process of its own."""

import contextlib
import copy
import json
import os
import secrets
import select
import subprocess
import uuid
from collections import Counter
from typing import NamedTuple

import pyarrow.parquet as pq

from readers import bag

PATIENCE_SECONDS = 120


class Endpoint(NamedTuple):
    url: str
    token: str


class Lakeshift:
    def __init__(self, store, scratch):
        self.scratch = scratch
        catalog = scratch / "catalog.db"
        self.command = [os.environ["LAKESHIFT"], "--warehouse", store.warehouse, "--catalog", str(catalog)]
        self.environment = os.environ | {name.upper(): value for name, value in store.options.items()}

    def results(self, *statements):
        """The rows of each statement."""
        arguments = [part for statement in statements for part in ("-c", statement)]
        process = self._run(arguments)
        assert process.returncode == 0, process.stderr
        return [json.loads(line) for line in process.stdout.splitlines()]

    def sql(self, *statements):
        """The rows of the last statement."""
        return self.results(*statements)[-1]

    def refusal(self, statement):
        process = self._run(["-c", statement])
        assert process.returncode == 1, process.stderr or process.stdout
        return process.stderr

    def faults(self, statement):
        """The rows of a statement that reports a fault."""
        process = self._run(["-c", statement])
        assert process.returncode == 1, process.stderr or process.stdout
        return json.loads(process.stdout)

    def ids(self, relation):
        return [row["id"] for row in self.sql(f"SELECT id FROM {relation} ORDER BY id")]

    def as_user(self, user):
        other = copy.copy(self)
        other.command = [*self.command, "--user", user]
        return other

    def maintain(self, fails=False):
        """The actions of one round of upkeep."""
        process = self._run(["maintain"])
        assert process.returncode == fails, process.stderr or process.stdout
        return [row for line in process.stdout.splitlines() for row in json.loads(line)]

    def start(self, statement):
        """For a statement that is to be killed."""
        command, quiet = [*self.command, "-c", statement], subprocess.DEVNULL
        return subprocess.Popen(command, env=self.environment, stdin=quiet, stdout=quiet, stderr=quiet)

    def location(self, table):
        return self.sql(f"DESCRIBE DETAIL {table}")[0]["location"]

    def bags(self, *relations):
        """The rows of each, by way of Parquet, since JSON would lose their types."""
        files = [self.scratch / f"{uuid.uuid4()}.parquet" for _ in relations]
        pairs = zip(relations, files, strict=True)
        self.sql(*(f"COPY (SELECT * FROM {relation}) TO '{file}'" for relation, file in pairs))
        return [bag(pq.ParquetFile(file).read()) if file.exists() else Counter() for file in files]

    def bag(self, relation):
        return self.bags(relation)[0]

    @contextlib.contextmanager
    def serve(self):
        token = secrets.token_hex(16)
        command = [*self.command, "serve", "--listen", "127.0.0.1:0"]
        environment = self.environment | {"LAKESHIFT_TOKEN": token}
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                ready, _, _ = select.select([process.stdout], [], [], PATIENCE_SECONDS)
                line = process.stdout.readline() if ready else ""
                assert line.startswith("Listening on http://127.0.0.1:"), line
                yield Endpoint(line.split()[2], token)
            finally:
                process.kill()

    def _run(self, arguments):
        return subprocess.run(
            [*self.command, "--format", "json", *arguments],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
