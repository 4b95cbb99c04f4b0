"""Mixes the kinds of case. The same seed gives the same cases."""

import re
from random import Random

import aggregates
import casts
import tables
from expressions import Expression
from functions import CALLS
from operators import OPERATORS
from queries import ORDERED, QUERIES
from values import GROUPS, ZONES, literal

SHARES = {
    "function": 47,
    "operator": 17,
    "cast": 13,
    "literal": 3,
    "aggregate": 5,
    "window": 3,
    "query": 12,
}
MAY_DEPEND_ON_ZONE = re.compile(r"time|\d{4}-\d", re.IGNORECASE)


def generate(seed):
    """Yields different cases without end."""
    random = Random(seed)
    seen = set()
    for case in _cases(random):
        if MAY_DEPEND_ON_ZONE.search(case["sql"]) and random.random() < 0.35:
            case["zone"] = random.choice(ZONES)
        key = case["sql"], case.get("zone")
        if key not in seen:
            seen.add(key)
            yield case


def _cases(random):
    # A function gets more cases if there are more ways to call it.
    functions = _deal(random, [name for name, calls in CALLS.items() for _ in range(1 + len(calls) // 3)])
    calls = {name: _deal(random, templates) for name, templates in CALLS.items()}
    operators = _deal(random, OPERATORS)
    aggregate_names = _deal(random, [*aggregates.AGGREGATES, *aggregates.PICKING, "count", "sum", "avg"])
    window_names = _deal(random, [*aggregates.WINDOWS] * 3 + [*aggregates.AGGREGATES, "count", "sum", "avg"])
    queries = _deal(random, QUERIES)
    for kind in _deal(random, [kind for kind, share in SHARES.items() for _ in range(share)]):
        match kind:
            case "function":
                yield _expression(random, next(calls[next(functions)])[1])
            case "operator":
                yield _expression(random, next(operators)[1])
            case "cast":
                yield _expression(random, casts.cast(random))
            case "literal":
                yield {"sql": f"SELECT {literal(random, random.choice(GROUPS['any']))}"}
            case "aggregate":
                yield _query(random, aggregates.aggregate(random, next(aggregate_names)))
            case "window":
                yield _query(random, aggregates.window(random, next(window_names)))
            case "query":
                yield _query(random, next(queries))


def _deal(random, cards):
    """Yields every card once, in a random order, and then starts again. So none is left out by chance."""
    while True:
        yield from random.sample(cards, len(cards))


def _expression(random, template):
    depth = random.choices([1, 2, 3], [75, 20, 5])[0]
    rows = random.choice([2, 3, 3]) if random.random() < 0.25 else 0
    return {"sql": Expression(random, rows).select(template, depth)}


def _query(random, template):
    return {"sql": tables.fill(random, template)} | ({"ordered": True} if template in ORDERED else {})
