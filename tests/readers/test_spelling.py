"""Each path that lakeshift writes is the text that Hadoop's own `Path` gives the file, for random names."""

import json
import random
import string
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PRINTABLE = [chr(code) for code in range(0x20, 0x7F) if chr(code) != "/"]
# Letters, a combining accent, and each kind of space and control character beyond ASCII, with their neighbours.
UNUSUAL = list(
    "üß日😀\u0301\u0080\u0085\u009f\u00a0\u00a1\u00ad\u1680\u2000\u200a\u200b\u2028\u2029\u202f\u3000\ufeff"
)

pytestmark = pytest.mark.parametrize("seed", range(3))


def texts(seed):
    """Every character of the two lists once, and then random mixtures."""
    draw = random.Random(seed)

    def piece():
        any_character = chr(draw.choice([draw.randrange(0x80, 0xD800), draw.randrange(0x10000, 0x20000)]))
        escape = "%" + "".join(draw.choices(string.hexdigits, k=2))
        return draw.choice([draw.choice(PRINTABLE), draw.choice(UNUSUAL), any_character, escape])

    mixtures = ["".join(piece() for _ in range(draw.randint(1, 4))) for _ in range(60)]
    return sorted(set(PRINTABLE + UNUSUAL + mixtures))


def added_paths(table):
    commits = Path(table).glob("_delta_log/*.json")
    actions = [json.loads(line) for commit in commits for line in commit.read_bytes().splitlines()]
    return sorted(action["add"]["path"] for action in actions if "add" in action)


def hadoop_spellings(spark, table):
    """The relative paths and the URLs of a table's files, as Spark's VACUUM works them out."""
    path = spark._jvm.org.apache.hadoop.fs.Path
    root = path("file", None, str(table)).toUri()
    files = [file for file in Path(table).rglob("*.parquet") if file.parent.name != "_delta_log"]
    urls = [path("file", None, str(file)).toUri() for file in files]
    relative = []
    for url in urls:
        # No reader could tell a colon in the first segment from the end of a scheme.
        first, slash, rest = root.relativize(url).toString().partition("/")
        relative.append(first.replace(":", "%3A") + slash + rest)
    return sorted(relative), sorted(url.toString() for url in urls)


def test_a_conversion_and_its_clones_spell_any_name_as_hadoop_does(spark, lake, tmp_path, seed):
    source, names = tmp_path / "a b+ü%41", texts(seed)
    for index, text in enumerate(names):
        # With `=`, the folder would be a partition's.
        file = source / f"d{text.replace('=', '')}" / f"f{text}.parquet"
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as stream:
            pq.write_table(pa.table({"id": [index]}), stream)
    lake.sql(
        f"CONVERT TO DELTA parquet.`{source}`",
        f"CREATE TABLE shallow SHALLOW CLONE delta.`{source}`",
        f"CREATE TABLE deep DEEP CLONE delta.`{source}`",
        "CREATE TABLE renamed DEEP CLONE shallow",
        "CREATE TABLE replica DEEP CLONE shallow WITH HISTORY",
    )
    relative, urls = hadoop_spellings(spark, source)
    assert len(relative) == len(names)
    assert added_paths(source) == added_paths(lake.location("deep")) == relative
    assert added_paths(lake.location("shallow")) == urls
    for table in map(lake.location, ["renamed", "replica"]):
        assert added_paths(table) == hadoop_spellings(spark, table)[0]


def test_an_insert_spells_any_partition_as_hadoop_does(spark, lake, tmp_path, seed):
    rows, values = tmp_path / "rows.parquet", texts(seed)
    pq.write_table(pa.table({"id": range(len(values)), "part": values}), rows)
    lake.sql(
        f"CREATE EXTERNAL TABLE given STORED AS PARQUET LOCATION '{rows}'",
        "CREATE TABLE t PARTITIONED BY (part) AS SELECT * FROM given",
    )
    table = lake.location("t")
    assert len(added_paths(table)) == len(values)
    assert added_paths(table) == hadoop_spellings(spark, table)[0]
