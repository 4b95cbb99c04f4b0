"""The aggregate and window functions, and the queries around them. `tables.py` explains the templates."""

import re

from words import split

# Names, and the lists of arguments that each of them takes.
_AGGREGATES = {
    "count": "*; 1; k; DISTINCT k; k, n; DISTINCT k, n; DISTINCT f",
    "count_if": "b; n > 1",
    "sum try_sum avg mean": "v; v; v; DISTINCT v; x; p",
    "min max": "k; v; DISTINCT k",
    "min_by max_by": "k, i",
    "bool_and bool_or every any some": "b",
    "bit_and bit_or bit_xor": "x; x; DISTINCT x",
    "std stddev stddev_samp stddev_pop variance var_samp var_pop": "n; v; DISTINCT n",
    "corr covar_pop covar_samp": "n, m; v, w",
    "median": "v; n",
    "percentile percentile_approx": "n, 0.5; v, {0|0.25|0.9|1}; n, array(0.25, 0.75)",
    "approx_count_distinct": "k",
    "collect_list collect_set array_agg": "k; n; DISTINCT k",
}
AGGREGATES = {name: split(arguments) for names, arguments in _AGGREGATES.items() for name in names.split()}
COLLECTING = ("collect_list", "collect_set", "array_agg")
# Their result is defined only if the values of a group, or those that are not NULL, are all the same.
PICKING = ("first", "last", "any_value")
PICKS = split("""
    SELECT k, @(k) FROM {t(k)} GROUP BY k
    SELECT @(nullif(n = 1, false){, true)|) IGNORE NULLS} FROM {t(n)}
    SELECT @(k) FROM {t(i, k)} WHERE i = {0|1}
""")

_TIES = "{|PARTITION BY b }ORDER BY k{order}"
_NO_TIES = "{|PARTITION BY b }ORDER BY {|n, }i{order}"
_NULLS = "{|| IGNORE NULLS| RESPECT NULLS}"
_WINDOWS = {
    "row_number": f"() OVER ({_TIES}, i)",
    "rank dense_rank percent_rank cume_dist": f"() OVER ({_TIES})",
    "ntile": f"({{1|2|3|7}}) OVER ({_NO_TIES})",
    "lag lead": f"(k{{|, 2|, 0|, -1}}){_NULLS} OVER ({_NO_TIES}); (v, {{1|2}}, {{0|1.5|m}}) OVER ({_NO_TIES})",
    "first_value last_value first last": f"""
        (k){_NULLS} OVER ({_NO_TIES}); (k){_NULLS} OVER ({_NO_TIES} {{rows}}); (k, true) OVER (ORDER BY i)
    """,
    "nth_value": f"(k, {{1|2|3}}){_NULLS} OVER ({_NO_TIES}); (k, 2){_NULLS} OVER ({_NO_TIES} {{rows}})",
}
WINDOWS = {name: split(rest) for names, rest in _WINDOWS.items() for name in names.split()}
FRAMES = [
    "",
    "PARTITION BY b",
    "ORDER BY n{order}",
    "ORDER BY n{order} {range}",
    "ORDER BY i{order} {rows}",
    "PARTITION BY b ORDER BY i {rows}",
    "ORDER BY d RANGE BETWEEN {1|INTERVAL 1 DAY} PRECEDING AND CURRENT ROW",
]


def aggregate(random, name):
    """The template of a query that calls the aggregate function."""
    if name in PICKING:
        return random.choice(PICKS).replace("@", name)
    call = f"{name}({random.choice(AGGREGATES[name])})"
    if random.random() < 0.15:
        call += f" FILTER (WHERE {random.choice(['b', 'n > 1', 'n > 9'])})"
    call = _sorted(name, call)
    queries = [
        f"SELECT {call} FROM @",
        f"SELECT s, {call} FROM @ GROUP BY s",
        f"SELECT {call} FROM @ WHERE n > 9",
    ]
    return _with_table(random.choices(queries, [5, 3, 1])[0])


def window(random, name):
    """The template of a query that calls the window or aggregate function over a window."""
    if name in WINDOWS:
        call = name + random.choice(WINDOWS[name])
    else:
        arguments = random.choice([each for each in AGGREGATES[name] if "DISTINCT" not in each])
        call = _sorted(name, f"{name}({arguments}) OVER ({random.choice(FRAMES)})")
    return _with_table(f"SELECT i, {call} FROM @")


def _sorted(name, call):
    return f"sort_array({call})" if name in COLLECTING else call


def _with_table(query):
    """Puts a table in the place of `@`, with the columns that the query names."""
    columns = dict.fromkeys(re.findall(r"\b[a-z]\b", query)) or ["n"]
    return query.replace("@", f"{{t({', '.join(columns)})}}")
