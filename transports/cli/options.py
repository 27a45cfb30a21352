"""Options that several commands take, and saying which moment a reply is about."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from tallyboard.board.history import durations, time_spec
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.refusal import quote
from tallyboard.transports.cli import output

TOOL_SETS = click.Choice(["all", "store", "worker"])

force_option = click.option(
    "--force", is_flag=True, help="Let --out write to a file that this command did not make."
)
topic_option = click.option("--topic", metavar="GLOB", help="Only this topic or pattern.")


class Duration(click.ParamType):  # type: ignore[type-arg]
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return durations.seconds(str(value), default_unit="s")
        except ValueError:
            self.fail(f"{quote(value)} is not a duration. Use seconds, or 90s, 15m, 8h, 30d.", param, ctx)


class Moment(click.ParamType):  # type: ignore[type-arg]
    """Fixed here, so that every page of a reply, and a board in another zone, take it the same way."""

    name = "seq|time"

    def __init__(self, through: bool = True) -> None:
        self._through = through

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        clock: Callable[[], int] = (ctx and ctx.obj) or system_clock
        try:
            return time_spec.fixed(str(value).strip(), clock(), through=self._through)
        except Refusal as refusal:
            self.fail(refusal.message, param, ctx)


at_option = click.option("--at", type=Moment(), help="As it was then: a position, 14:05, 2h ago or ISO 8601.")
since_option = click.option("--since", type=Moment(through=False), help="From this time or position on.")
until_option = click.option("--until", type=Moment(), help="Up to this time or position.")


def as_of(seq: int, at_ms: int) -> str:
    return f"As of {output.when(at_ms)}, after event {seq}."


def announce(reply: Mapping[str, Any]) -> None:
    if "at" in reply:
        output.line(as_of(reply["at"]["seq"], reply["at"]["time"]))
