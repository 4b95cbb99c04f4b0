"""What the typed calls return. The fields are the columns of their statements."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CloneReport:
    """What a clone did. The counts are of data files, and the sizes are in bytes."""

    source_table_size: int
    source_num_of_files: int
    num_removed_files: int
    num_copied_files: int
    removed_files_size: int
    copied_files_size: int
    # Only from a Parquet folder or an Iceberg table.
    num_rewritten_files: int = 0
    # Only with history.
    num_copied_commits: int = 0
    version: int | None = None
    missing_versions: str | None = None
    set_aside_location: str | None = None
    message: str | None = None


@dataclass(frozen=True)
class MoveReport:
    """What a conversion or a rollback did. `changed` is false if the table was of that kind already."""

    table_name: str
    changed: bool
    message: str
    location: str
    version: int
    num_copied_files: int
    copied_files_size: int


@dataclass(frozen=True)
class DiffReport:
    """What turns one table into another. The counts of rows are None if their types cannot be compared."""

    num_added_rows: int | None
    num_removed_rows: int | None
    num_added_files: int
    num_removed_files: int
    column_changes: list[str]
    constraint_changes: list[str]
    property_changes: list[str]


@dataclass(frozen=True)
class PromoteReport:
    """What a promotion did. `version` is None if there was nothing to promote, and in a dry run."""

    source_name: str
    version: int | None
    num_added_rows: int | None
    num_removed_rows: int | None
    num_copied_files: int
    copied_files_size: int
    num_source_added_rows: int | None
    num_source_removed_rows: int | None
    column_changes: list[str]
    constraint_changes: list[str]
    property_changes: list[str]
    protocol_changes: list[str]


@dataclass(frozen=True)
class MaintenanceAction:
    """One thing that upkeep did, or would do. `status` is PLANNED, SUCCESSFUL, SKIPPED or FAILED."""

    table_name: str
    operation: str
    status: str
    reason: str
    num_files: int
    num_bytes: int
    location: str
    message: str | None
