"""`events`, `watch` and `head`."""

from contextlib import aclosing
from typing import Any

import click
import orjson

from tallyboard.kernel import clip, limits
from tallyboard.transports.cli import options, output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import topic_option

_GIST_CHARS = 120

_after = click.option("--after", metavar="CURSOR", help="Only what came after this cursor or position.")
_types = click.option(
    "--type", "types", multiple=True, help="Such as task.done or 'task.*'; may be repeated."
)


def _print(run: Invocation, event: dict[str, Any]) -> None:
    words = (output.when(event["at"]), event["actor"], event["type"], event.get("about"), _gist(event))
    run.show(event, "  ".join((str(event["seq"]), *filter(None, words))))


def _gist(event: dict[str, Any]) -> str | None:
    """What its actor wrote, or else what it did."""
    if event.get("erased"):
        return "[erased]"
    text, what = event.get("text", {}), event.get("what")
    said = next(
        (text[name] for name in ("title", "subject", "digest", "progress", "reason", "body") if name in text),
        None,
    )
    if said is None:
        return None if what == event["type"] else what
    quoted = orjson.dumps(clip(said, _GIST_CHARS)).decode()
    # No other column names the paths.
    return f"{what} {quoted}" if what and event["type"].startswith("paths.") else quoted


async def _follow(run: Invocation, wanted: dict[str, Any], waking: bool, count: int | None = None) -> None:
    session = run.session(operator=False) if waking else run.session()
    # Unless it watches for an agent, the command is the operator's and sees everything.
    session.operator = not (waking and (wanted["agent"] or session.default_name))
    async with (
        run.open() as dispatcher,
        aclosing(dispatcher.follow(session, wanted, waking)) as stream,
    ):
        async for event in stream:
            _print(run, event)
            if count is not None and not (count := count - 1):
                return


@command()
@_after
@_types
@topic_option
@click.option("--agent", "actor", help="Only what this agent did.")
@options.since_option
@options.until_option
@click.option("--follow", "-f", "stay", is_flag=True, help="Go on printing new events.")
async def events(run: Invocation, stay: bool, since: str | None, until: str | None, **wanted: Any) -> None:
    """Print the journal, an event a line."""
    if stay and until:
        raise click.UsageError("--follow has no end, so it goes without --until.")
    async with run.reach() as dispatcher:
        page = {"more": True, "cursor": wanted["after"]}
        while page["more"]:
            bounds = {"after": page["cursor"], "since": since, "until": until}
            page = await run.ask_on(dispatcher, "events", wanted | bounds | {"limit": limits.EVENTS_PER_PAGE})
            for event in page["events"]:
                _print(run, event)
    if stay:
        await _follow(run, wanted | {"after": page["cursor"]}, waking=False)


@command()
@_after
@_types
@topic_option
@click.option("--agent", help="Leave out this agent's own events. Default: TALLYBOARD_AGENT.")
@click.option("--count", "-n", type=click.IntRange(1), help="Exit after this many lines.")
async def watch(run: Invocation, count: int | None, **wanted: Any) -> None:
    """Print one line for each new event of interest, for use in a monitor."""
    await _follow(run, wanted, waking=True, count=count)


@command()
async def head(run: Invocation) -> None:
    """Print the cursor of the last event. Keep it elsewhere, for `verify --against`."""
    reply = await run.ask("head")
    run.show(reply, reply["cursor"])


COMMANDS = (events, watch, head)
