"""The casts: templates from each type to each type."""

from values import ATOMS, INTEGERS, INTERVALS, NUMBERS, TEXTS, TIMES, sql_name
from words import split

KINDS = [*ATOMS, "array<int>", "array<string>", "array<double>", "map<int>", "map<string>", "struct"]

OTHER_NAMES = {
    "tinyint": ["BYTE"],
    "smallint": ["SHORT"],
    "int": ["INTEGER"],
    "bigint": ["LONG"],
    "float": ["REAL"],
    "decimal": split("DECIMAL; DECIMAL(5); DECIMAL(3,2); DEC(2,2); NUMERIC(18,4); DEC(38,0); DECIMAL(38,18)"),
    "string": ["VARCHAR(3)", "CHAR(5)"],
    "timestamp": ["TIMESTAMP_LTZ"],
    "year_month": ["INTERVAL YEAR", "INTERVAL MONTH"],
    "day_time": ["INTERVAL DAY", "INTERVAL HOUR", "INTERVAL SECOND", "INTERVAL HOUR TO MINUTE"],
    "struct": ["STRUCT<x: STRING, y: STRING>", "STRUCT<b: DOUBLE, a: BINARY>"],
}


def _weight(source, target):
    """Every pair is tried, but those that people write get most of the cases."""
    pair = {source, target}
    if "string" in pair and (target == "string" or target in ATOMS):
        return 30
    if pair <= set(TIMES) or pair <= set(NUMBERS) and "decimal" in pair:
        return 16
    if pair <= {*NUMBERS, "boolean"} or pair <= {*NUMBERS, "timestamp"} or source[:3] == target[:3]:
        return 6
    return 3 if pair <= {*INTEGERS, "decimal", *INTERVALS} else 0.4


PAIRS = {(source, target): _weight(source, target) for source in KINDS for target in KINDS}


def cast(random, target=None):
    """The template of a cast, to this type or to any."""
    pairs = [pair for pair in PAIRS if target in (None, pair[1])]
    source, target = random.choices(pairs, [PAIRS[pair] for pair in pairs])[0]
    operand = f"{{text<{target}>}}" if source == "string" and target in TEXTS else f"{{{source}}}"
    name = sql_name(target)
    if target in OTHER_NAMES and random.random() < (0.25 if len(OTHER_NAMES[target]) < 3 else 0.6):
        name = random.choice(OTHER_NAMES[target])
    spellings = [f"CAST({operand} AS {name})", f"TRY_CAST({operand} AS {name})", f"({operand})::{name}"]
    return random.choices(spellings, [5, 3, 1])[0]
