"""The rows of a statement."""

import html
from functools import cached_property
from typing import Any

from ._native import Rows

SHOWN_ROWS = 20
SHOWN_CHARACTERS = 200


class Result:
    """Rows that Polars, DuckDB, pyarrow and pandas read as a stream, through the Arrow PyCapsule protocol.

    Each read runs a query again, on the versions that its tables had when `Lake.sql` was called. Any other
    statement has run already, and never runs again.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._rows.names

    def rows(self) -> list[dict[str, Any]]:
        """All rows as Python's own values, by the name of their column. It needs no Arrow library."""
        names = self.columns
        if len(set(names)) < len(names):
            raise ValueError(f"Two of the columns {names} have one name. Rename one with AS.")
        return [dict(zip(names, row, strict=True)) for row in zip(*self._rows.values(), strict=True)]

    def __arrow_c_schema__(self) -> object:
        return self._rows.schema_capsule()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        # The protocol leaves it to the reader to cast, if it asked for other types.
        return self._rows.stream_capsule()

    @cached_property
    def _shown(self) -> tuple[list[list[str]], str]:
        """The heading and the first rows, and a line to go below them."""
        rows = [self.columns, *zip(*self._rows.texts(SHOWN_ROWS + 1), strict=True)]
        count = len(rows) - 1
        note = f"first {SHOWN_ROWS} rows" if count > SHOWN_ROWS else f"{count} row{'s' * (count != 1)}"
        return [[_cell(text) for text in row] for row in rows[: SHOWN_ROWS + 1]], f"({note})"

    def __repr__(self) -> str:
        if not self.columns:
            return "(done)"
        rows, note = self._shown
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([lines[0], "-+-".join("-" * width for width in widths), *lines[1:], note])

    def _repr_html_(self) -> str | None:
        if not self.columns:
            return None
        (names, *rows), note = self._shown

        def line(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(line("td", row) for row in rows)
        # The classes keep a notebook from taking the text between two dollar signs for a formula.
        table = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{table}<thead>{line('th', names)}</thead><tbody>{body}</tbody></table><p>{note}</p>"


def _cell(text: str | None) -> str:
    if text is None:
        return "NULL"
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:SHOWN_CHARACTERS])
    return shown + "…" * (len(text) > SHOWN_CHARACTERS)
