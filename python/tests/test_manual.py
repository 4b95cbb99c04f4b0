"""Runs the examples of docs/python.md. A block with a title is a file."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_run(lake, python, tmp_path, monkeypatch):
    lake.sql("DROP TABLE orders")
    blocks = re.findall(r'```python(?: title="(.*?)")?\n(.*?)```', PAGE.read_text(), re.DOTALL)
    python("".join(code for title, code in blocks if not title).replace("/data/", "./"))
    for title, code in blocks:
        if title:
            Path(title).write_text(code)
    assert "1 passed" in python("import pytest; raise SystemExit(pytest.main(['test_orders.py']))")
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
    python("import backup_dag; t = backup_dag.nightly.get_task('back_up'); t.python_callable(*t.op_args)")
    assert lake.diff("orders", "orders_backup").num_removed_rows == 0
