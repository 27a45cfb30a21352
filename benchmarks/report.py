"""The figures as a Markdown table, ready for docs/benchmarks.md."""

import os
import platform
import sqlite3
from collections.abc import Sequence
from importlib.metadata import version
from statistics import median

from benchmarks.row import Result

_COLUMNS = ("Work", "Per second", "Against", "Per second", "Ratio (range)", "Reach", "Result")


def machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, huey {version('huey')}"
    )


def table(results: Sequence[Result]) -> str:
    rows = [_COLUMNS, *map(_cells, results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    for result in results:
        if result.notes:
            lines += ["", f"{result.work.capitalize()}:", *(f"- {note}" for note in result.notes)]
    return "\n".join(lines)


def _cells(result: Result) -> tuple[str, ...]:
    ratios = result.ratios
    return (
        result.work,
        f"{median(result.rates):,.0f}",
        result.against,
        f"{median(result.baseline):,.0f}",
        f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{result.reach}",
        result.verdict,
    )
