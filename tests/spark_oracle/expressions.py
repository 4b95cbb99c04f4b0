"""Fills in the templates of expressions.

| placeholder | becomes |
|---|---|
| `{date}`, `{array<int>}` | an expression of that type, or now and then of another, which Spark must coerce |
| `{number}` | the same, for one type of a group in `values.GROUPS` |
| `{T}` | the same, for one type throughout the template |
| `{U}` | the same, for T or a type that may have a common type with it |
| `{text<date>}` | a string that looks like a value of the type |
| `{regex}` | a value from that list in `arguments.py` |
| `{ASC|DESC}` | one of the alternatives |
"""

import re

import casts
from arguments import CONSTANT, VARIABLE
from functions import CALLS
from operators import OPERATORS
from values import ATOMS, GROUPS, TEXTS, element_of, literal, relatives

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
NESTABLE = [
    *((result, f"({template})") for result, template in OPERATORS),
    *(call for calls in CALLS.values() for call in calls),
]
COLUMN_NAMES = "abcdefgh"


class Expression:
    """One expression in the making. With `rows`, it takes operands from columns of that many values."""

    def __init__(self, random, rows=0):
        self.random = random
        self.rows = rows
        self.columns = []

    def select(self, template, depth):
        expression = self.fill(template, depth)
        if not self.columns:
            return f"SELECT {expression}"
        rows = ", ".join(f"({', '.join(row)})" for row in zip(*self.columns, strict=True))
        names = ", ".join(COLUMN_NAMES[: len(self.columns)])
        return f"SELECT {expression} FROM VALUES {rows} AS t({names})"

    def fill(self, template, depth, t=None):
        t = t or self.random.choice(GROUPS["atom" if "<T>" in template else "any"])
        return PLACEHOLDER.sub(lambda match: self._placeholder(match[1], depth, t), template)

    def _placeholder(self, name, depth, t):
        random = self.random
        if "|" in name:
            return random.choice(name.split("|"))
        if name in CONSTANT:
            return random.choice(CONSTANT[name])
        if name in VARIABLE:
            return self._leaf(lambda: self._listed(VARIABLE[name]))
        if name == "array<small>":
            return self._leaf(self._small_array)
        if name == "U" and t in TEXTS and random.random() < 0.1:
            name = "text<T>"
        u = t if random.random() < 0.5 else random.choice(relatives(t))
        kind = name.replace("T", t).replace("U", u)
        if kind.startswith("text<"):
            return self._text(element_of(kind))
        return self._operand(random.choice(GROUPS.get(kind, [kind])), depth)

    def _operand(self, kind, depth):
        random = self.random
        # An operand of another type is never nested: it could be a time of day, which Spark puts on today.
        if random.random() < 0.03:
            return self._text(kind)
        if random.random() < 0.03:
            return self._literal(random.choice(GROUPS["atom"]))
        if depth > 1 and random.random() < 0.6:
            return self._nested(kind, depth - 1)
        return self._literal(kind)

    def _nested(self, kind, depth):
        random = self.random
        if kind in ATOMS and random.random() < 0.15:
            return self.fill(casts.cast(random, kind), depth)
        fitting = [template for result, template in NESTABLE if _fits(result, kind)]
        if fitting and random.random() < 0.8:
            return self.fill(random.choice(fitting), depth)
        generic, t = "T", kind
        if "<" in kind:
            generic, t = kind.replace(f"<{element_of(kind)}>", "<T>"), element_of(kind)
        return self.fill(random.choice([form for result, form in NESTABLE if result == generic]), depth, t)

    def _literal(self, kind):
        return self._leaf(lambda: literal(self.random, kind))

    def _text(self, kind):
        return self._leaf(lambda: self._listed(TEXTS[kind])) if kind in TEXTS else self._literal(kind)

    def _listed(self, values):
        return "NULL" if self.random.random() < 0.04 else self.random.choice(values)

    def _small_array(self):
        elements = self.random.choices(["0", "1", "2", "3", "NULL"], k=self.random.randint(1, 4))
        return f"array({', '.join(elements)})"

    def _leaf(self, value):
        """A value, or a new column of such values."""
        full = len(self.columns) == len(COLUMN_NAMES)
        if not self.rows or full or (self.columns and self.random.random() < 0.35):
            return value()
        self.columns.append([value() for _ in range(self.rows)])
        return COLUMN_NAMES[len(self.columns) - 1]


def _fits(result, kind):
    """Whether an expression with this result can stand for the type. Any number can for a fraction."""
    if result == "number":
        return kind in ("float", "double", "decimal")
    return kind in GROUPS.get(result, [result])
