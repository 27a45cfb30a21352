"""The `tallyboard` command. What is slow to import, such as MCP, is imported by its own command."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

import click

# The modules that declare commands, under the headings of --help.
_SECTIONS = {
    "Setting up": ("install", "init", "config", "guard", "doctor"),
    "Tasks": ("tasks", "imports", "work", "paths", "web"),
    "Entries and mail": ("entries", "mail", "governance"),
    "Agents and programs": ("mcp", "serve", "access", "call", "hook"),
    "The journal": ("journal", "history", "audit", "proofs", "restore"),
}
_COMMANDS: dict[str, list[click.Command]] = {
    heading: [one for name in modules for one in import_module(f"{__name__}.{name}").COMMANDS]
    for heading, modules in _SECTIONS.items()
}


class _InSections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in _COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{one.name:<{width}}", one.get_short_help_str(80)) for one in commands])


@click.group(
    cls=_InSections,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[one for commands in _COMMANDS.values() for one in commands],
)
@click.version_option(package_name="tallyboard")
def tallyboard() -> None:
    """The shared board of a team of AI agents.

    Begin with `tallyboard install` in your project, or with `tallyboard init` for a board alone.
    Every command takes --board and --json after its name.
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
