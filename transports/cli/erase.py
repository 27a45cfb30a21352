"""`erase`."""

import click

from tallyboard.kernel.refusal import Refusal, quote
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command


@command()
@click.argument("targets", metavar="URI|SEQ...", nargs=-1, required=True)
@click.option("--reason", required=True, help="Why, for the auditor.")
async def erase(run: Invocation, targets: tuple[str, ...], reason: str) -> None:
    """Remove an entry's every version, or an event's text, from all files. The chain still verifies."""
    seqs, uris = ([target for target in targets if target.isdecimal() == is_seq] for is_seq in (True, False))
    if strays := [uri for uri in uris if "/" not in uri]:
        raise Refusal(
            "invalid",
            f"{quote(strays[0])} is neither an entry's address nor an event's position. "
            "`tallyboard why` shows the positions of a task's events, and message m38 is event 38.",
        )
    reply = await run.ask("erase", seqs=seqs, uris=uris, reason=reason)

    def for_people() -> None:
        output.line(
            "Erased. Backups that you made, exports and worklogs may still hold it. "
            "If it was a secret, rotate it."
        )
        output.line("These are part of the hashed events, and stay:")
        for field, values in reply["kept"].items():
            for value in values:
                output.line(f"  {field}: {value}")

    run.show(reply, for_people)


COMMANDS = (erase,)
