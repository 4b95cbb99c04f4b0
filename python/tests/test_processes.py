"""Threads, signals, forks and the command."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

ENDLESS = "SELECT sum(id % 2) AS n FROM range(1000000000000000)"


def test_threads_share_a_lake_and_each_gets_its_own_progress(lake):
    def work(files):
        lake.sql(f"CREATE TABLE t{files} PARTITIONED BY (id) AS SELECT id, 1 AS x FROM range({files})")
        lake.sql("INSERT INTO orders VALUES (:id, 'more')", id=files)
        seen = []
        lake.clone(f"t{files}", f"copy{files}", progress=seen.append)
        return {progress.files_total for progress in seen} - {0}

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(1, 9))) == [{files} for files in range(1, 9)]
    assert lake.sql("SELECT count(*) AS n FROM orders").rows() == [{"n": 11}]


@pytest.mark.parametrize(
    "call",
    [
        "lake.sql(f'CREATE TABLE t AS {query}')",
        "lake.sql(query).rows()",
        "polars.DataFrame(lake.sql(query))",
        "pyarrow.table(lake.sql(query))",
    ],
)
def test_ctrl_c_from_a_thread_that_needs_the_gil_stops_the_work(lake, python, call):
    printed = python(f"""
import os, signal, threading, time, lakeshift, polars, pyarrow
signal.signal(signal.SIGINT, signal.default_int_handler)
lake, query = lakeshift.connect("lake"), "{ENDLESS}"
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    try:
        {call}
    finally:
        time.sleep(0)
except KeyboardInterrupt:
    print([row["tableName"] for row in lake.sql("SHOW TABLES").rows()])
""")
    assert printed == "['orders']\n"


def test_a_clone_that_its_callback_cancels_can_be_run_again(lake):
    def cancel(progress):
        raise TimeoutError

    lake.sql("CREATE TABLE many PARTITIONED BY (id) AS SELECT id, 1 AS x FROM range(300)")
    with pytest.raises(TimeoutError):
        lake.clone("many", "backup", progress=cancel)
    lake.clone("many", "backup", replace=True)
    assert lake.sql("SELECT count(*) AS n FROM backup").rows() == [{"n": 300}]


def test_a_fork_after_a_connect_is_refused_and_one_before_it_works(lake, python):
    printed = python("""
import os, sys, lakeshift

def in_child(use):
    if os.fork() == 0:
        try:
            print(len(use().rows()))
        except lakeshift.Error as error:
            print("forked" in error.message)
        sys.exit()
    assert os.wait()[1] == 0

anew = lambda: lakeshift.connect("lake").sql("SELECT * FROM orders")
in_child(anew)
lake, result = lakeshift.connect("lake"), anew()
for use in (anew, lambda: lake.sql("SELECT 1"), lambda: result):
    in_child(use)
print(len(result.rows()))
""")
    assert printed.split() == ["3", "True", "True", "True", "3"]


def test_python_exits_while_work_runs(lake, python):
    printed = python(f"""
import threading, time, lakeshift, pyarrow
lake = lakeshift.connect("lake")
lake.register("frame", pyarrow.table({{"n": [1]}}))
reader = pyarrow.RecordBatchReader.from_stream(lake.sql("SELECT * FROM range(1000000000000)"))
reader.read_next_batch()
threading.Thread(target=lake.sql("{ENDLESS}").rows, daemon=True).start()
time.sleep(0.2)
print("end")
""")
    assert printed == "end\n"


def test_the_command_has_the_exit_statuses_of_the_binary(lake):
    command = ["lakeshift", "--warehouse", "lake", "--format", "csv"]
    failed = subprocess.run(
        [*command, "-c", "SELECT * FROM nothing"], capture_output=True, text=True, check=False
    )
    assert (failed.returncode, failed.stderr[:25]) == (1, "[TABLE_OR_VIEW_NOT_FOUND]")
    wrong = subprocess.run([*command, "--wrong"], capture_output=True, text=True, check=False)
    assert wrong.returncode == 2 and "Usage: lakeshift" in wrong.stderr
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "-c", "SELECT 1 AS a", "-c", ENDLESS], **pipes) as process:
        assert process.stdout.readline() == "a\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
        assert "Traceback" not in process.stderr.read()
