"""`gate`."""

from typing import Any

import click

from tallyboard.board.protocol.columns import GATES
from tallyboard.transports.cli import options, output
from tallyboard.transports.cli.invocation import Invocation, command

_reason_option = click.option("--reason", help="Why, for `gate list` and `why`.")


def _show(run: Invocation, reply: dict[str, Any]) -> None:
    state = reply["state"] if reply["changed"] else f"already {reply['state']}"
    behind = reply.get("note") or f"{reply['tasks']} unfinished task(s) are behind it."
    run.show(reply, f"{reply['gate']} is {state}. {behind}")


@command("open")
@click.argument("name")
@_reason_option
async def open_gate(run: Invocation, name: str, reason: str | None) -> None:
    """Let the tasks behind a gate start. It stays open until it is closed."""
    _show(run, await run.ask("open_gate", name=name, reason=reason))


@command("close")
@click.argument("name")
@_reason_option
async def close_gate(run: Invocation, name: str, reason: str | None) -> None:
    """Hold the tasks behind a gate again. None of them starts, is done or lands."""
    _show(run, await run.ask("close_gate", name=name, reason=reason))


@command("list")
@options.at_option
async def list_gates(run: Invocation, at: str | None) -> None:
    """List the gates, with how many tasks are behind each, and which wait only for gates."""
    reply = await run.ask_all("gates", at=at)

    def for_people() -> None:
        options.announce(reply)
        if reply["gates"]:
            output.table(GATES, reply["gates"])
        else:
            output.line("There are no gates. Give a task one with `tallyboard task add --gate`.")

    run.show(reply, for_people)


gate = click.Group("gate", [open_gate, close_gate, list_gates], help="Open, close and list gates.")

COMMANDS = (gate,)
