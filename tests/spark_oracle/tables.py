"""Fills in the templates of queries.

`{t(k, n)}` becomes a VALUES list called t with those columns, and `{ASC|DESC}` one of the alternatives.
`{order}` and the like become a value from `CLAUSES`. A column's name says what it holds:

| column | holds |
|---|---|
| i | each row's own number, which settles any order |
| k | keys of some type, with repeats and NULLs |
| j | keys that can equal those of k, often of another type |
| v, w | numbers of some type, sometimes at its edges |
| x | integers of some type |
| the others | what `FIXED` lists |
"""

import re

from expressions import PLACEHOLDER
from values import GROUPS, TIMES, literal
from words import quoted, split

NUMBER_KEYS = {
    "tinyint": split("1Y; 2Y; 0Y"),
    "smallint": split("1S; 2S; 3S"),
    "int": split("1; 2; 3; 0"),
    "bigint": split("1L; 2L; 0L"),
    "float": split("1F; 1.5F; 0.1F"),
    "double": split("1D; 1.5D; 0.1D; 2D"),
    "decimal": split("1.0; 1.50; 0.1; 2.00"),
}
KEYS = NUMBER_KEYS | {
    "digits": quoted("1|2|01"),
    "string": quoted("a|b|A|a |é"),
    "boolean": ["true", "false"],
    "date": split("DATE '2024-01-01'; DATE '9999-12-31'"),
    "timestamp": split("TIMESTAMP '2024-01-01'; TIMESTAMP '2024-01-01 12:00'"),
    "timestamp_ntz": split("TIMESTAMP_NTZ '2024-01-01'; TIMESTAMP_NTZ '0001-01-01'"),
    "array": split("array(1); array(1, NULL); array(2)"),
}
FIXED = {
    "n": split("1; 1; 2; 3; 5"),
    "m": split("1; 2; 10; -4"),
    "s": quoted("a|b|c"),
    "b": ["true", "false"],
    "f": split("0D; -0.0D; double('NaN'); double('NaN'); 1D; double('inf')"),
    "a": split("array(1, 2); array(3, NULL); array(); array(1, 1)"),
    "d": split("DATE '2024-01-01'; DATE '2024-01-02'; DATE '2024-02-01'"),
    "p": split("INTERVAL 1 DAY; INTERVAL 2 DAYS; INTERVAL -5 HOURS"),
}
CLAUSES = {
    "order": ["", "", " ASC", " DESC", " DESC", " NULLS LAST", " DESC NULLS FIRST", " ASC NULLS FIRST"],
    "set": split("UNION; UNION ALL; UNION DISTINCT; INTERSECT; INTERSECT ALL; EXCEPT; EXCEPT ALL; MINUS"),
    "join": split("JOIN; INNER JOIN; LEFT JOIN; RIGHT JOIN; FULL JOIN; LEFT OUTER JOIN; FULL OUTER JOIN"),
    "half_join": split("LEFT SEMI JOIN; LEFT ANTI JOIN; SEMI JOIN; ANTI JOIN"),
    "rows": split("""
        ROWS UNBOUNDED PRECEDING; ROWS BETWEEN 1 PRECEDING AND CURRENT ROW
        ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING; ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
        ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING; ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    """),
    "range": split("""
        RANGE UNBOUNDED PRECEDING; RANGE BETWEEN 1 PRECEDING AND CURRENT ROW
        RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING; RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING
    """),
}
TABLE = re.compile(r"\w+\((.*)\)")


def fill(random, template):
    k = random.choice([*KEYS, "int", "int", "int", "string", "string", "decimal"])
    columns = FIXED | {
        "k": KEYS[k],
        "j": KEYS[random.choice([k, random.choice(_comparable(k))])],
        "v": _numbers(random, "number"),
        "w": _numbers(random, "number"),
        "x": _numbers(random, "integer"),
    }

    def replace(match):
        if "|" in match[1]:
            return random.choice(match[1].split("|"))
        if match[1] in CLAUSES:
            return random.choice(CLAUSES[match[1]])
        values = _values(random, TABLE.fullmatch(match[1])[1].split(", "), columns)
        return f"({values}) AS {match[1]}" if random.random() < 0.5 else f"{values} AS {match[1]}"

    return PLACEHOLDER.sub(replace, template)


def _comparable(kind):
    return next((kinds for kinds in ([*NUMBER_KEYS, "digits"], TIMES) if kind in kinds), [kind])


def _numbers(random, group):
    kind = random.choice(GROUPS[group])
    return NUMBER_KEYS[kind] if random.random() < 0.4 else [literal(random, kind) for _ in range(4)]


def _values(random, names, columns):
    count = random.choice([1, 3, 3, 4, 4, 5])

    def column(name):
        if name == "i":
            return map(str, random.sample(range(1, count + 1), count))
        return ["NULL" if random.random() < 0.18 else random.choice(columns[name]) for _ in range(count)]

    rows = zip(*map(column, names), strict=True)
    return "VALUES " + ", ".join(f"({', '.join(row)})" for row in rows)
