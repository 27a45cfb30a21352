"""`report` and `state`."""

from typing import Any

from tallyboard.board.operations.report import PATH_COLUMNS, WORK_COLUMNS
from tallyboard.transports.cli import options, output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import topic_option


@command()
@options.since_option
@options.until_option
@topic_option
async def report(run: Invocation, **wanted: Any) -> None:
    """Add up the work by agent and by topic, and list the most contended paths."""
    reply = await run.ask_all("report", **wanted)

    def for_people() -> None:
        start = output.when(reply["since"]) if "since" in reply else "the beginning"
        output.line(f"From {start} to {output.when(reply['until'])}.")
        for name, columns in (
            ("agents", ("agent", *WORK_COLUMNS)),
            ("topics", ("topic", *WORK_COLUMNS)),
            ("paths", PATH_COLUMNS),
        ):
            if reply[name]:
                output.block("")
                output.table(columns, reply[name])
        if not (reply["agents"] or reply["topics"]):
            output.line("No work was done.")

    run.show(reply, for_people)


@command()
@options.at_option
async def state(run: Invocation, at: str | None) -> None:
    """Print the whole board as canonical JSON: the same bytes for the same journal.

    \f
    Here --at shows only what the journal said by then. Other commands show a claim that had run out as ended,
    even if nobody looked until later. In every command:

    - A time without a fraction includes its whole second. If the clock was set back, a time that came twice
      gives either occurrence, so use a position.
    - A search of the past covers that moment's newest 2 MiB and 2,048 entries, and counts the rest in
      `unsearched`. It reads 4 MiB more of large bodies, and counts those it did not finish in
      `partly_searched`.
    - A board has at most 20 snapshots, each no larger than its projections, and a look replays at most an
      eighth of the journal from one. Snapshots hold no free text, are ignored if the journal differs, and go
      after 30 days without use.
    """
    with output.json_stream() as out:
        reply = await run.download("state", out, at=at)
    if "at" in reply:
        output.warn(options.as_of(reply["at"]["seq"], reply["at"]["time"]))


COMMANDS = (report, state)
