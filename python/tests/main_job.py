"""The main job, from Python and from the command, where nothing but the wheel is installed."""

import importlib.util
import json
import shutil
import subprocess

import lakeshift

assert not shutil.which("cargo") and not importlib.util.find_spec("pyarrow")

with lakeshift.connect("./lake", user="me") as lake:
    lake.sql("CREATE TABLE orders LOCATION :path AS SELECT 1 AS id", path="./orders")
    assert lake.clone("orders", "dev", shallow=True).num_copied_files == 0
    assert lake.clone("orders", "backup").num_copied_files == 1
    assert lake.convert("orders").changed
    assert lake.sql("SELECT * FROM dev").rows() == [{"id": 1}]

script = """
    ALTER TABLE orders UNSET MANAGED; INSERT INTO orders VALUES (2);
    CREATE OR REPLACE TABLE backup DEEP CLONE orders; SELECT sum(id) AS total FROM backup
"""
command = ["lakeshift", "--warehouse", "./lake", "--user", "me", "--format", "json", "-c", script]
moved, _, _, total = map(json.loads, subprocess.check_output(command).splitlines())
assert moved[0]["changed"] and total == [{"total": 3}]
print("The main job ran from Python and from the command.")
