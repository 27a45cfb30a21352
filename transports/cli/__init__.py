"""The `tallyboard` command. What is slow to import, such as MCP, is imported by its own command."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

import click

# The modules that declare commands.
_MODULES = """
    agents backup call completion config doctor entries erase export gates governance grants guard history
    hook imports init install journal land mail mcp notify openapi paths plans peers policy rebuild report
    schedules semantic serve service spend tasks update verify web why work
"""
# The headings of --help. Each command is under one, and a newcomer needs only the first.
SECTIONS = {
    "Daily commands": "install import task status work web send why doctor",
    "Planning": "plan gate schedule",
    "Landing": "land supervise",
    "Agents and mail": "agents paths brief inbox thread worklog peer outbox",
    "Entries and their review": "note verdict trust schema pin curate",
    "Setup": "init config policy notify semantic guard completion update uninstall",
    "Servers and access": "serve service grant grants revoke",
    "History": "events watch report spend state head",
    "Backup and repair": "backup restore export replay rebuild erase logs support-bundle",
    "Audit": "verify checkpoint prove",
    "For clients and scripts": "mcp hook call openapi",
}


class _InSections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [
                        (f"{name:<{width}}", self.commands[name].get_short_help_str(80))
                        for name in names.split()
                    ]
                )


@click.group(
    cls=_InSections,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[one for name in _MODULES.split() for one in import_module(f"{__name__}.{name}").COMMANDS],
)
@click.version_option(package_name="tallyboard")
def tallyboard() -> None:
    """The shared board of a team of AI agents.

    Begin with `tallyboard install` in your project, or with `tallyboard init` for a board alone.
    `tallyboard COMMAND --help` tells more. Every command takes --board and --json after its name.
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
