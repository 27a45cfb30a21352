"""The `tallyboard` command. It imports only the module of the command that is run."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from importlib import import_module

import click

# Each module, and the commands in its COMMANDS.
MODULES = {
    "agents": "agents brief",
    "backup": "backup restore",
    "call": "call",
    "completion": "completion",
    "config": "config",
    "doctor": "doctor support-bundle logs",
    "entries": "note",
    "erase": "erase",
    "export": "export",
    "gates": "gate",
    "governance": "trust verdict schema curate pin",
    "grants": "grant revoke grants",
    "guard": "guard",
    "history": "state",
    "hook": "hook",
    "imports": "import",
    "init": "init replay",
    "install": "install uninstall",
    "journal": "events watch head",
    "land": "land supervise",
    "mail": "inbox send thread worklog",
    "mcp": "mcp",
    "notify": "notify",
    "openapi": "openapi",
    "paths": "paths",
    "peers": "peer outbox",
    "plans": "plan",
    "policy": "policy",
    "rebuild": "rebuild",
    "report": "report",
    "schedules": "schedule",
    "semantic": "semantic",
    "serve": "serve",
    "service": "service",
    "spend": "spend",
    "tasks": "status task",
    "update": "update",
    "verify": "verify checkpoint prove",
    "web": "web",
    "why": "why",
    "work": "work",
}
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


class _OnFirstUse(MutableMapping[str, click.Command]):
    """A group's commands. Their names are known without importing any."""

    def __init__(self) -> None:
        self._known: dict[str, click.Command | str] = {
            name: module for module, names in MODULES.items() for name in names.split()
        }

    def __getitem__(self, name: str) -> click.Command:
        found = self._known[name]
        if isinstance(found, click.Command):
            return found
        commands: Sequence[click.Command] = import_module(f"{__name__}.{found}").COMMANDS
        return {command.name: command for command in commands}[name]

    def __setitem__(self, name: str, command: click.Command) -> None:
        self._known[name] = command

    def __delitem__(self, name: str) -> None:
        del self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)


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
    commands=_OnFirstUse(),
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
