"""DuckDB or delta-rs as a shell: it reads a statement from each line, and answers with its rows as JSON.

Each folder in the one that is given is a table. Like lakeshift, a peer reads a table's log anew for each statement.
"""

import json
import sys
from importlib import resources
from pathlib import Path
from typing import Any

import deltalake
import duckdb
import pyarrow as pa


def with_extensions(*names: str) -> Any:  # noqa: ANN401
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in names:
        folder = resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        connection.execute(f"LOAD '{folder / name}.duckdb_extension'")
    return connection


def delta_rs(tables: list[Path], sql: str) -> list[dict[str, Any]]:
    roots = {table.name: table for table in tables}
    if sql.startswith("MERGE"):
        source = deltalake.DeltaTable(roots["changes"]).to_pyarrow_table(engine="datafusion")
        merge = deltalake.DeltaTable(roots["t"]).merge(source, "t.id = c.id", "c", "t")
        done = merge.when_matched_update_all().when_not_matched_insert_all().execute()
        return [{"num_updated_rows": done["num_target_rows_updated"]}]
    query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(roots["t"]))
    rows: list[dict[str, Any]] = pa.table(query.execute(sql).read_all()).to_pylist()
    return rows


def main(engine: str, folder: str) -> None:
    tables = [log.parent for log in Path(folder).glob("*/_delta_log")]
    duck = with_extensions("delta", "tpch")
    for table in tables if engine == "DuckDB" else []:
        path = str(table).replace("'", "''")
        duck.execute(f"CREATE VIEW {table.name} AS FROM delta_scan('{path}')")
    for sql in sys.stdin:
        rows = duck.execute(sql).to_arrow_table().to_pylist() if engine == "DuckDB" else delta_rs(tables, sql)
        print(json.dumps(rows, default=str), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:3])
