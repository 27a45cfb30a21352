"""Options that several commands take."""

import re
from typing import Any

import click

from tallyboard.kernel.refusal import quote

TOOL_SETS = click.Choice(["all", "store", "worker"])

topic_option = click.option("--topic", metavar="GLOB", help="Only this topic or pattern.")


class Duration(click.ParamType):  # type: ignore[type-arg]
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([smhdw]?)", str(value))
        if match is None:
            self.fail(f"{quote(value)} is not a duration. Use seconds, or 90s, 15m, 8h, 30d.", param, ctx)
        return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}[match[2]]
