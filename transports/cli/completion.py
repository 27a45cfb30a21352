"""`completion`."""

import click

from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command


@command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
async def completion(run: Invocation, shell: str) -> None:
    """Print the script that completes commands and options in a shell."""
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    kind = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    root = click.get_current_context().find_root().command
    # So that bash offers files where there is nothing else to offer, as after --board.
    script = (
        kind(root, {}, "tallyboard", "_TALLYBOARD_COMPLETE")
        .source()
        .replace("-o nosort", "-o default -o nosort")
    )
    run.show({"ok": True, "shell": shell, "script": script}, lambda: output.block(script))


COMMANDS = (completion,)
