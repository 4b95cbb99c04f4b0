"""Makes the benchmark's tables, and runs the baselines that use deltalake or DuckDB.

It is a program of its own, so that its libraries do not count towards the memory of what is timed.
"""

import json
import random
import subprocess
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path

import deltalake
import duckdb

Action = dict[str, object]
TIME = 1_700_000_000_000


def commit(root: Path, version: int, actions: Iterable[Action]) -> None:
    (root / "_delta_log").mkdir(parents=True, exist_ok=True)
    with open(root / "_delta_log" / f"{version:020}.json", "w") as file:
        file.writelines(json.dumps(action, separators=(",", ":")) + "\n" for action in actions)


def start(root: Path, columns: dict[str, str]) -> None:
    fields = [
        {"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in columns.items()
    ]
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [],
        "configuration": {},
    }
    commit(root, 0, [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}, {"metaData": metadata}])


def file_name(index: int) -> str:
    return (
        f"part-{index % 100_000:05}-{uuid.UUID(int=random.getrandbits(128), version=4)}-c000.snappy.parquet"
    )


def add(name: str, size: int, stats: dict[str, object]) -> Action:
    fields = {"path": name, "partitionValues": {}, "size": size, "modificationTime": TIME, "dataChange": True}
    return {"add": fields | {"stats": json.dumps(stats, separators=(",", ":"))}}


def random_file(root: Path, index: int, size: int) -> Action:
    """Random numbers do not compress, so the file has about `size` bytes."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows, name = size // 8, file_name(index)
    numbers = pa.Array.from_buffers(
        pa.int64(),
        rows,
        [
            None,
            pa.py_buffer(
                b"".join(random.randbytes(8 * min(rows - done, 1 << 20)) for done in range(0, rows, 1 << 20))
            ),
        ],
    )
    pq.write_table(pa.table({"id": numbers}), root / name, use_dictionary=False)
    return add(name, (root / name).stat().st_size, {"numRecords": rows})


def files(root: Path, count: int, size: int, commits: int = 1) -> None:
    start(root, {"id": "long"})
    for version in range(1, commits + 1):
        commit(root, version, [random_file(root, index, size) for index in range(count // commits)])
    deltalake.DeltaTable(root).create_checkpoint()


def changed(root: Path, count: int, size: int) -> None:
    """Version 2 has other files in the place of one in a hundred of those of version 1."""
    files(root, count, size)
    old = sorted(root.glob("*.parquet"))[: count // 100]
    removes: list[Action] = [{"remove": {"path": file.name, "dataChange": True}} for file in old]
    commit(root, 2, removes + [random_file(root, index, size) for index in range(len(old))])


def log_only(root: Path, count: int, replaced: int = 0) -> None:
    """Neither a shallow clone nor a file list looks at a data file, so there are none.

    With `replaced`, version 2 has that many other files in the place of some of version 1.
    """

    def stats(index: int) -> dict[str, object]:
        low = {
            "id": index * 1000,
            "amount": round(random.random(), 4),
            "city": f"A{random.getrandbits(24):x}",
        }
        high = {"id": index * 1000 + 999, "amount": round(random.uniform(1, 9999), 4), "city": "Zurich"}
        return {"numRecords": 1000, "minValues": low, "maxValues": high, "nullCount": dict.fromkeys(low, 0)}

    start(root, {"id": "long", "amount": "double", "city": "string"})
    names = [file_name(index) for index in range(count)]
    commit(root, 1, (add(name, random.randrange(1 << 27), stats(index)) for index, name in enumerate(names)))
    deltalake.DeltaTable(root).create_checkpoint()
    if replaced:
        old: list[Action] = [
            {"remove": {"path": name, "dataChange": True}} for name in random.sample(names, replaced)
        ]
        commit(root, 2, old + [add(file_name(index), 1 << 20, stats(index)) for index in range(replaced)])


def events(root: Path, millions: int) -> None:
    """A file for each million rows, as delta-rs writes it. `key` is unique, and spread over every file."""
    rows = """
        SELECT id, id * 2654435761 % 4294967296 AS key, 'kind ' || hash(id, 1) % 20 AS kind,
            (hash(id, 2) % 100000)::BIGINT AS amount, md5(id::TEXT) AS note,
            {'zip': (hash(id, 3) % 99999)::INT, 'street': md5('s' || id), 'city': 'city ' || hash(id, 4) % 5000} AS address
        FROM range(?, ?) AS ids(id)
    """
    for start in range(0, millions * 10**6, 10**6):
        part = duckdb.execute(rows, [start, start + 10**6]).to_arrow_table()
        deltalake.write_deltalake(root, part, mode="append")


def tpch(root: Path) -> None:
    subprocess.run(
        ["tpchgen-cli", "parquet", "--scale-factor", "1", "--quiet", "--output-dir", root], check=True
    )
    for file in list(root.glob("*.parquet")):
        # Converted in place, the table would get field ids that make DuckDB read nulls.
        deltalake.write_deltalake(root / file.stem, duckdb.read_parquet(str(file)).to_arrow_reader())
        file.unlink()


def lineitem(root: Path, gigabytes: int = 1, parts: int = 16) -> None:
    options = [
        "--scale-factor",
        str(4.5 * gigabytes),
        "--tables",
        "lineitem",
        "--parts",
        str(parts),
        "--quiet",
    ]
    subprocess.run(["tpchgen-cli", "parquet", *options, "--output-dir", root], check=True)
    for file in list(root.glob("*/*.parquet")):
        file.rename(root / file.name)
    deltalake.convert_to_deltalake(root)


def convert(root: Path) -> None:
    deltalake.convert_to_deltalake(root)


def rewrite(source: Path, target: str) -> None:
    deltalake.write_deltalake(target, deltalake.DeltaTable(source).to_pyarrow_dataset().scanner().to_reader())


def except_all(source: Path, clone: str) -> None:
    """One way round, where a diff gives both. It spills beside the source."""
    files = [deltalake.DeltaTable(root).file_uris() for root in (clone, source)]
    settings = {"memory_limit": "12GB", "temp_directory": str(source.with_name("spill"))}
    query = "SELECT count(*) FROM (FROM read_parquet(?) EXCEPT ALL FROM read_parquet(?))"
    assert duckdb.connect(config={**settings}).execute(query, files).fetchall()[0][0] > 0


def load(root: Path, expected: int) -> None:
    assert len(deltalake.DeltaTable(root).file_uris()) == expected


if __name__ == "__main__":
    random.seed(0)
    _, job, root, *rest = sys.argv
    globals()[job](Path(root), *(int(value) if value.isdigit() else value for value in rest))
