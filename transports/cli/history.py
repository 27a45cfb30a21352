"""`state`."""

from tallyboard.transports.cli import options, output
from tallyboard.transports.cli.invocation import Invocation, command


@command()
@options.at_option
async def state(run: Invocation, at: str | None) -> None:
    """Print the whole board as canonical JSON: the same bytes for the same journal.

    \f
    Here --at shows only what the journal said by then. Other commands show a claim that had run out as ended,
    even if nobody looked until later. In every command:

    - A time without a fraction includes its whole second. If the clock was set back, a time that came twice
      gives either occurrence, so use a position.
    - A search of the past covers that moment's newest 2 MiB and 2,048 entries, and as many tasks, and counts
      the rest in `unsearched`. It reads 4 MiB more of large bodies, and counts those it did not finish in
      `partly_searched`.
    - A look replays at most 16,384 events from a snapshot, or a 32nd of the journal if that is more. There
      are at most 64 for each set of plug-ins, and at most 256 bytes of them for each event; past that, some
      go and looks take longer. They hold no free text, are ignored if they are damaged or the journal
      differs, and go with the next run for any board once theirs has been unused for 30 days.
    - Any process that has the board open starts the one that makes them, every 16,384 events. On PostgreSQL
      only `serve` and `mcp` do. A look also saves those that it passes, as for a plug-in that is now off.
    """
    with output.json_stream() as out:
        reply = await run.download("state", out, at=at)
    if "at" in reply:
        output.warn(options.as_of(reply["at"]["seq"], reply["at"]["time"]))


COMMANDS = (state,)
