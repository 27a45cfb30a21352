"""The `tallyboard` command. What is slow to import, such as MCP, is imported by its own command."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

import click

_MODULES = (
    "making",
    "config",
    "call",
    "servers",
    "access",
    "tasks",
    "plans",
    "work",
    "notes",
    "paths",
    "mail",
    "governance",
    "journal",
    "history",
    "audit",
    "proofs",
    "web",
    "install",
    "guard",
    "mcp",
    "hook",
    "upkeep",
)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[one for name in _MODULES for one in import_module(f"{__name__}.{name}").COMMANDS],
)
@click.version_option(package_name="tallyboard")
def tallyboard() -> None:
    """The shared board of a team of AI agents.

    Every command takes --board and --json after its name. Begin with `tallyboard init`.
    """


def main(arguments: Sequence[str] | None = None, clock: Callable[[], int] | None = None) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    for stream in (sys.stdout, sys.stderr):
        # A title must not crash a terminal that cannot show it.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        tallyboard.main(arguments, prog_name="tallyboard", obj=clock)
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            # The reader has gone, as `head` does. Python would complain once more on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
