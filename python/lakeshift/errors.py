"""The exceptions. They can be pickled, so they pass between processes."""

from typing import Any


class Error(Exception):
    """A failure, which prints as `[CLASS] message SQLSTATE: code`.

    Attributes:
        message: The cause and the way out.
        error_class: What to match on, such as `TABLE_OR_VIEW_NOT_FOUND`.
        sqlstate: The five-character code of standard SQL.
        subclass: The finer reason that some classes give.
        retryable: Whether the same call can succeed later, as after a conflict or a timeout.
    """

    def __init__(
        self,
        message: str,
        error_class: str,
        sqlstate: str,
        subclass: str | None = None,
        retryable: bool = False,
    ) -> None:
        super().__init__(message, error_class, sqlstate, subclass, retryable)
        self.message = message
        self.error_class = error_class
        self.sqlstate = sqlstate
        self.subclass = subclass
        self.retryable = retryable

    def __str__(self) -> str:
        name = f"{self.error_class}.{self.subclass}" if self.subclass else self.error_class
        return f"[{name}] {self.message} SQLSTATE: {self.sqlstate}"


class ReportedFailure(Error):
    """A statement or a round of upkeep ran to its end, and lists failures among its rows.

    Attributes:
        rows: All of the rows, also those that tell of a success.
    """

    def __init__(self, message: str, rows: list[dict[str, Any]]) -> None:
        super().__init__(message, "REPORTED_FAILURE", "HY000")
        self.args = (message, rows)
        self.rows = rows

    def __str__(self) -> str:
        # A task's log has nothing but this text.
        return "\n".join([super().__str__(), *map(str, self.rows[:50])])
