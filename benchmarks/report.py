"""The figures as Markdown tables, ready for benchmarks/README.md."""

import os
import platform
import sqlite3
from collections.abc import Sequence
from importlib.metadata import version
from statistics import median

from benchmarks.row import Figure, Result

_COLUMNS = ("Work", "Per second", "Against", "Per second", "Ratio (range)", "Reach", "Result")
_COST_COLUMNS = ("Work", "Cost", "Against", "Cost", "Ratio", "At most", "Result")


def machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, huey {version('huey')}, "
        f"mcp {version('mcp')}"
    )


def tables(results: Sequence[Result | Figure]) -> str:
    rates = [result for result in results if isinstance(result, Result)]
    costs = [result for result in results if isinstance(result, Figure)]
    both = (([_COLUMNS, *map(_cells, rates)], rates), ([_COST_COLUMNS, *map(_cost_cells, costs)], costs))
    return "\n\n".join(_table(rows, shown) for rows, shown in both if shown)


def _table(rows: list[tuple[str, ...]], results: Sequence[Result | Figure]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    for result in results:
        if result.notes:
            lines += [
                "",
                f"{result.work[0].upper()}{result.work[1:]}:",
                *(f"- {note}" for note in result.notes),
            ]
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


def _cost_cells(figure: Figure) -> tuple[str, ...]:
    def amount(value: float | None) -> str:
        return (
            ""
            if value is None
            else f"{value:,.{0 if value >= 100 else 1 if value >= 3 else 2}f} {figure.unit}"
        )

    return (
        figure.work,
        amount(figure.value),
        figure.against,
        amount(figure.baseline),
        "" if figure.ratio is None else f"{figure.ratio:.2f}",
        amount(figure.most) if figure.most_ratio is None else f"ratio {figure.most_ratio}",
        figure.verdict,
    )
