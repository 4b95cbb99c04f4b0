"""Clone Delta Lake tables, and move them into managed storage and back, without Spark.

lake = lakeshift.connect("./lake")
lake.clone("orders", "dev", shallow=True)
polars.DataFrame(lake.sql("SELECT * FROM dev"))
"""

from ._native import VERSION as _VERSION
from .errors import Error, ReportedFailure
from .lake import Lake, connect
from .progress import Progress
from .reports import CloneReport, DiffReport, MaintenanceAction, MoveReport, PromoteReport
from .result import Result

__version__ = _VERSION

__all__ = [
    "CloneReport",
    "DiffReport",
    "Error",
    "Lake",
    "MaintenanceAction",
    "MoveReport",
    "Progress",
    "PromoteReport",
    "ReportedFailure",
    "Result",
    "connect",
]
