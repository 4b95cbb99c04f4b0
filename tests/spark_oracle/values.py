"""Literals of each type: everyday ones, and those at the edges."""

from words import quoted, split

INTEGERS = ["tinyint", "smallint", "int", "bigint"]
NUMBERS = [*INTEGERS, "float", "double", "decimal"]
TIMES = ["date", "timestamp", "timestamp_ntz"]
INTERVALS = ["year_month", "day_time"]
ATOMS = [*NUMBERS, "string", "binary", "boolean", *TIMES, *INTERVALS]

# A type that people use often is in a group several times.
_NUMBER = [*NUMBERS, "int", "int", "bigint", "double", "decimal", "decimal"]
_ATOM = [*ATOMS, "int", "int", "string", "string", "string", "double", "decimal", "decimal", "date"]
GROUPS = {
    "integer": [*INTEGERS, "int", "int", "bigint"],
    "number": _NUMBER,
    "time": [*TIMES, "date", "timestamp"],
    "interval": INTERVALS,
    "atom": _ATOM,
    "any": [*_ATOM, "array<int>", "array<string>", "struct", "map<int>"],
}

SQL_NAMES = {
    "decimal": "DECIMAL(10,2)",
    "year_month": "INTERVAL YEAR TO MONTH",
    "day_time": "INTERVAL DAY TO SECOND",
    "struct": "STRUCT<a: INT, b: STRING>",
}

DATES = split("""
    2024-01-15; 2024-01-31; 2024-02-29; 2023-02-28; 2024-03-31; 2023-12-31; 2024-12-30; 2021-01-03; 2020-06-30
    2024-03-10; 2024-11-03; 2000-02-29; 1970-01-01; 1969-12-31; 1999-07-04
""")
EDGE_DATES = split(
    "0001-01-01; 9999-12-31; 9999-12-31; 1582-10-10; 1900-02-28; 1677-09-20; 2262-04-12; 0987-06-05"
)
TIMESTAMPS = split("""
    2024-01-15 10:30:45; 2024-01-31 00:00:00; 2024-02-29 23:59:59.999999; 2023-12-31 23:30:00
    2024-07-04 12:00:00.5; 2021-01-03 01:02:03.123; 2020-06-30 18:45:10.000001; 1970-01-01 00:00:00
    1969-12-31 23:59:59.5; 2024-03-09 12:00:00; 2024-11-02 12:00:00
""")
# The first five are in a gap or an overlap of one of the ZONES.
EDGE_TIMESTAMPS = split("""
    2024-03-10 02:30:00; 2024-11-03 01:30:00; 2024-03-31 02:30:00; 2024-10-27 02:30:00; 2018-11-04 00:00:00
    0001-01-01 00:00:00; 9999-12-31 23:59:59.999999; 9999-12-31 00:00:00; 1582-10-10 12:00:00
    1883-01-01 06:00:00; 2262-04-12 00:00:00; 2150-07-01 12:00:00
""")
ZONES = split("America/New_York; America/Los_Angeles; Europe/Berlin; Asia/Kolkata; America/Sao_Paulo; +09:00")


def _typed(keyword, texts):
    return [f"{keyword} '{text}'" for text in texts]


def _intervals(text):
    return [f"INTERVAL {interval}" for interval in split(text)]


# For each type: the everyday literals, and the edges.
LITERALS = {
    "tinyint": (split("0Y; 1Y; 2Y; -3Y; 7Y; 100Y"), split("127Y; -128Y; -1Y")),
    "smallint": (split("0S; 1S; 2S; -5S; 12S; 300S"), split("32767S; -32768S; -1S")),
    "int": (
        split("0; 1; 2; 3; 5; -1; -7; 10; 15; 42; 100; -250; 1999; 123456"),
        split("2147483647; -2147483648; 16777217; 128; 65536; 007"),
    ),
    "bigint": (
        split("0L; 1L; 2L; -1L; -9L; 25L; 1000L; 1700000000L; 3000000000"),
        split("9223372036854775807; -9223372036854775808; 2147483648; -2147483649; 9007199254740993L"),
    ),
    "float": (
        split("0F; 1F; 1.5F; -2.5F; 0.1F; 3.14F; 100.25F; 1e7F"),
        split("float('NaN'); float('inf'); float('-inf'); float('-0.0'); 3.4028234E38F; 1.5E-45F; 16777216F"),
    ),
    "double": (
        split("0D; 1D; 2D; 0.5D; 2.5D; -3.5D; 0.1D; 2.675D; -0.75D; 1e2; 1234.5678D; 1e7; 1.5e-4"),
        split("""
            double('NaN'); double('NaN'); double('inf'); double('-inf'); double('-0.0'); -0.0D; 1e300; 4.9E-324
            1.7976931348623157E308; 9.223372036854776E18; 2147483647.5D; 0.49999999999999994D; 1e15; 0.001D
        """),
    ),
    "decimal": (
        split("""
            0.0; 1.0; 0.5; 1.5; -2.5; 0.1; 1.15; 19.99; -0.05; 100.00; 3.14159; 1234.567; 99.995; .25; 5.; 2BD
            7.10BD; CAST(12.3 AS DECIMAL(10,2)); CAST(-4 AS DECIMAL(18,4)); CAST(2.5 AS DECIMAL(38,18))
        """),
        [
            *split("""
                9223372036854775808; 12345678901234567890.123456789; 0.000000001; 1E3BD; 1.5E-3BD; -0.0
                99999999.99; -999999999999999999.9; 2147483647.5; CAST(7 AS DECIMAL(38,0))
                CAST(1.1 AS DECIMAL(38,10)); 0.12345678901234567890123456789012345678
            """),
            "9" * 38,
            "-" + "9" * 28 + "." + "9" * 10,
        ],
    ),
    "string": (
        quoted("a|b|abc|ABC|Hello World|hello|a,b,c|foo bar baz|banana|a.b.c|x1y22z|Robert|12|a-b_c"),
        [
            *quoted("|| |  pad  |héllo|ÄÖü|straße|İı|日本語|a😀b|𝒳|e\u0301|50%|a,,b,|null|mIxEd cAsE-o.k"),
            *split(r"""'it\'s'; 'a\tb\n'; 'a\\b'; "two"; r'a\d'; 'a' 'b'; '\u00e9'"""),
        ],
    ),
    "binary": (split("X'616263'; X'41'; X'3132'; X'C3A9'"), split("X''; X'00'; X'FF00FE'; X'1'")),
    "boolean": (["true", "false"], ["TRUE", "FALSE"]),
    "date": (_typed("DATE", DATES), _typed("DATE", [*EDGE_DATES, "2024-3-5", "2024-07"])),
    "timestamp": (
        _typed("TIMESTAMP", TIMESTAMPS),
        _typed(
            "TIMESTAMP", [*EDGE_TIMESTAMPS, "2024-06-01T08:00:00Z", "2024-06-01 08:00:00+05:30", "2024-06-01"]
        ),
    ),
    "timestamp_ntz": (_typed("TIMESTAMP_NTZ", TIMESTAMPS), _typed("TIMESTAMP_NTZ", EDGE_TIMESTAMPS)),
    "year_month": (
        _intervals("1 MONTH; 3 MONTHS; '1' YEAR; -1 MONTH; '1-6' YEAR TO MONTH; 2 YEARS; '13' MONTH"),
        _intervals("0 MONTHS; '-2-11' YEAR TO MONTH; '1 year 2 months'; 1 YEAR 1 MONTH; 8000 YEARS"),
    ),
    "day_time": (
        _intervals("""
            1 DAY; '7' DAY; -30 DAYS; 2 HOURS; 24 HOURS; '90' MINUTE; 45 SECONDS; 1 WEEK; '1 day'
            '1 02:03:04' DAY TO SECOND
        """),
        _intervals("""
            0 DAYS; 1.5 SECONDS; 1 MICROSECOND; 250 MILLISECONDS; '-1 12' DAY TO HOUR; '10:30' HOUR TO MINUTE
            1 DAY 2 HOURS; '5:06.7' MINUTE TO SECOND; 200000 DAYS; '2 hours 30 minutes'; -'3' HOUR
        """),
    ),
}

_INTEGER_TEXTS = quoted("0|1|2|3|-7|42|100| 12 |+5|007|1.0|1.9|1e2|300|2147483648|1,000|1L||abc")
_FRACTION_TEXTS = quoted("0|1|2|1.5|-2.50| 3.25 |19.995|.5|5.|1e3|1.5E-2|1.5d|NaN|Infinity|-inf|-0.0|$1||abc")
_TIME_TEXTS = quoted(
    "2024-01-15|2024-02-29|2024-01-15 10:30:45|2024-01-15T10:30:45|2024-01-15T10:30:45.123Z|9999-12-31"
    "|2024-01-15 10:30:45+02:00|2024-01-15 10:30|2024-01-15 10|2024-1-5 1:2:3|2024-01|2024| 2024-01-15 "
    "|2024-01-15 10:30:45.123456789|2024-03-10 02:30:00|2024-11-03 01:30:00|2024-06-01 08:00:00 UTC"
    "|2024-06-01 08:00:00 Europe/Paris|0001-01-01|9999-12-31 23:59:59|2023-02-29|20240115|01/15/2024"
    "|2024-01-15 24:00:00|2024-01-15 noon|"
)
# Strings that someone would expect to be read as each type.
TEXTS = {
    **dict.fromkeys(INTEGERS, _INTEGER_TEXTS),
    **dict.fromkeys(["float", "double", "decimal"], _FRACTION_TEXTS),
    **dict.fromkeys(TIMES, _TIME_TEXTS),
    "boolean": quoted("true|false|TRUE|False|t|f|yes|no|y|N|1|0| true |on|2|"),
    "year_month": quoted("1-2|-0-11|3|1 year"),
    "day_time": quoted("1 02:03:04|-0 00:00:01.5|3|1 day"),
}


def element_of(kind):
    """The type of an array's elements or a map's values. The keys of a `map<…>` are strings."""
    return kind[kind.index("<") + 1 : -1]


def sql_name(kind):
    if kind.startswith("array<"):
        return f"ARRAY<{sql_name(element_of(kind))}>"
    if kind.startswith("map<"):
        return f"MAP<STRING, {sql_name(element_of(kind))}>"
    return SQL_NAMES.get(kind, kind.upper())


def literal(random, kind):
    """A literal of the type, which is sometimes NULL."""
    if random.random() < 0.07:
        return random.choice(["NULL", f"CAST(NULL AS {sql_name(kind)})"])
    if kind == "struct":
        return f"named_struct('a', {literal(random, 'int')}, 'b', {literal(random, 'string')})"
    if kind.startswith("array<"):
        return f"array({', '.join(_with_repeats(random, element_of(kind)))})"
    if kind.startswith("map<"):
        keys = random.sample(quoted("a|b|abc"), random.choice([0, 1, 2, 2, 2, 3]))
        entries = (f"{key}, {literal(random, element_of(kind))}" for key in keys)
        return f"map({', '.join(entries)})"
    everyday, edges = LITERALS[kind]
    return random.choice(edges if random.random() < 0.25 else everyday)


def _with_repeats(random, kind):
    choices = [literal(random, kind) for _ in range(3)]
    count = random.choice([0, 1, 2, 2, 3, 3, 3, 4])
    return random.choices([*choices, "NULL"], [2, 2, 2, 1], k=count)


def relatives(kind):
    """The types that Spark may widen this one to, or from."""
    if kind.startswith("array<"):
        return [f"array<{element}>" for element in relatives(element_of(kind))]
    return next((GROUPS[group] for group in ("number", "time") if kind in GROUPS[group]), [kind])
