"""Asks Spark about generated queries, and checks that lakeshift gives the same answers or refuses."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

import cases
import spark

HERE = Path(__file__).resolve().parent
RECORDED = HERE / "answers.jsonl"
TEST = ["cargo", "test", "--test", "integration", "spark_answers", "--", "--nocapture"]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/spark_oracle/run", description=__doc__)
    parser.add_argument("--cases", type=int, default=3000, metavar="N", help="how many (default: 3000)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="which ones (default: 0)")
    parser.add_argument("--no-test", action="store_true", help="only write the answers")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--output", type=Path, metavar="FILE", help="where to write the answers")
    output.add_argument(
        "--record", action="store_const", const=RECORDED, dest="output", help=f"rewrite {RECORDED.name}"
    )
    output.add_argument(
        "--ask",
        action="store_true",
        help='print the answer to each line of the standard input: a query, or {"sql": ..., "zone": ...}',
    )
    return parser.parse_args()


def as_line(answer):
    return json.dumps(answer, ensure_ascii=False, separators=(",", ":"))


def says_what_is_right(answer):
    """A fault in Spark says nothing, and nor does a value that the file cannot hold."""
    return "unwritable" not in answer and answer.get("error") != "INTERNAL_ERROR"


def ask():
    lines = filter(None, map(str.strip, sys.stdin))
    for answer in spark.answers(json.loads(line) if line[0] == "{" else {"sql": line} for line in lines):
        print(as_line(answer), flush=True)


def write_answers(path, count, seed):
    lines = []
    with closing(spark.answers(cases.generate(seed))) as answers:
        for answer in islice(filter(says_what_is_right, answers), count):
            lines.append(as_line(answer) + "\n")
            if len(lines) % 1000 == 0:
                print(f"Spark has answered {len(lines)} of {count} cases.", file=sys.stderr)
    path.write_text("".join(lines), encoding="utf-8")
    print(f"The answers are in {path}.", file=sys.stderr)


def main():
    arguments = parse_arguments()
    if arguments.ask:
        return ask()
    path = (arguments.output or Path(tempfile.mkdtemp(prefix="spark-oracle-"), "answers.jsonl")).resolve()
    write_answers(path, arguments.cases, arguments.seed)
    if not arguments.no_test:
        environment = os.environ | {"LAKESHIFT_TEST_SPARK_ANSWERS": str(path)}
        sys.exit(subprocess.call(TEST, cwd=HERE.parents[1], env=environment))


if __name__ == "__main__":
    main()
