"""`doctor`, `support-bundle` and `logs`. Their logic is imported when they run."""

import asyncio
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import orjson

from tallyboard.board.render.terminal import safe
from tallyboard.board.workspace import destination
from tallyboard.board.workspace.locate import locate
from tallyboard.fleet.admin import log
from tallyboard.fleet.admin.doctor.check import Finding, Subject
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import system_clock
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import force_option
from tallyboard.transports.cli.store import opened_store
from tallyboard.transports.shared.findings import examine as examine_shared

_FOLLOW_S = 0.5
_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


def _subject(run: Invocation) -> Subject:
    now_ms = (run.clock or system_clock)()
    return Subject(run.location, run.place, now_ms, lambda: opened_store(run, "audit"), examine_shared)


def _print(finding: Finding) -> None:
    status = f"{finding.status:<4}"
    if not os.environ.get("NO_COLOR"):
        status = click.style(status, fg=_COLOURS.get(finding.status))
    # Off a terminal, click takes the colour out again.
    click.echo(f"{status}  {finding.check:<12}  {safe(finding.message)}")
    if finding.fix:
        output.line(f"{'':<20}fix: {finding.fix}")


@command()
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
async def doctor(run: Invocation, strict: bool) -> None:
    """Check the board, this machine and the clients, and say how to fix each fault.

    \f
    It exits with 1 on a failure. With --json, each of the `findings` has `check`, `status` (`ok`, `warn`,
    `fail` or `skip`), `message` and `fix`. Capitals in a fix, such as `BACKUP`, are for you to fill in.

    - `board` fails if it is missing, damaged or from a newer version, or a plug-in cannot be loaded. It warns
      of outdated projections or an unfinished erasure.
    - `projections` fails if a table differs from a replay. It leaves boards of over 100,000 events to `verify
      --deep`.
    - `chain` fails if `verify` would, and warns if another board was in this place.
    - `backup` warns if there is none, or the last is gone, or is 7 days old and the board has changed. `auto
      backups` warns if the last one failed.
    - `lock` fails if the write lock stays held for 3 s, and on Linux names the holder.
    - `file system` fails if the board cannot be written. It warns of a network, in-memory or synced folder,
      one that any user can enter, under 512 MiB free, or a write-ahead log over 256 MiB.
    - `state folder` warns if heads and logs cannot be saved. `tokenizer` fails if it cannot count.
    - A client fails if its config cannot be parsed or names a missing command. It warns if the config is out
      of date or uses another board, or no client is set up.
    - `git` fails if git refuses the repository's owner, and warns if it fails otherwise.
    - `service` fails if one is installed and does not answer.
    - `shared` lists the board's shared processes. It warns if one is stopped or silent, or if the sockets'
      folder cannot be used.
    - `mcp` starts the server by each client's own command, with the arguments and variables that you added in
      your own settings. It fails if that offers no tools or does not answer a call.
    - `work` fails if tallyboard.toml cannot be read. If that has no check, it suggests one that it knows.
    - For a remote board, `board` fails if the servers' boards differ, `server` asks each `/readyz`, and
      `token` warns if others can read your saved token. The store is not checked.
    """
    from tallyboard.fleet.admin.doctor.checks import examine

    findings = []
    async for finding in examine(_subject(run)):
        findings.append(finding)
        if not run.as_json:
            _print(finding)
    counts = Counter(finding.status for finding in findings)
    passed = not counts["fail"] and not (strict and counts["warn"])
    summary = f"Failures: {counts['fail']}. Warnings: {counts['warn']}."
    run.show({"ok": passed, "findings": [finding._asdict() for finding in findings]}, summary)
    if not passed:
        raise click.exceptions.Exit(1)


def _is_bundle(old: Path, new: Path) -> bool:
    return bool(re.match(rb'{\s*"at": \d+,\s*"versions": {', destination.start(old)))


@command("support-bundle")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="tallyboard-support.json",
    show_default=True,
    help="Where it goes; - for standard output.",
)
@force_option
async def support_bundle(run: Invocation, out: str, force: bool) -> None:
    """Write one document for a bug report, without tokens, agents' text or your home path.

    \f
    The file is owner-only, and is written even if the board is missing or damaged. It holds versions,
    `doctor`'s findings, the last 200 log entries, file sizes, row counts, the last 10,000 events counted by
    type, the policies that are on, numeric settings, and the paths of the board, its backup and the clients'
    configs, or the database's host and name. It leaves out agents' names, ids, topics and addresses, and the
    values of other settings and of variables.
    """
    from tallyboard.fleet.admin.support_bundle import gather

    document, board = await gather(_subject(run)), ""
    if out == "-":
        output.json(document)
        return
    with suppress(Refusal):
        board = locate(run.location, run.place)
    with destination.replacing(out, board, "a support bundle", _is_bundle, force=force, private=True) as file:
        file.write(orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    run.show({"ok": True, "out": out}, f"Wrote {out}. Nothing was sent: read it before you share it.")


def _print_entry(entry: dict[str, Any]) -> None:
    notes = [entry.get("where"), entry.get("repeats") and f"{entry['repeats']} more since it was last logged"]
    said = entry["message"] + "".join(f" ({note})" for note in notes if note)
    output.line(
        f"{output.when(entry['at'])}  {entry['level']:<7}  {entry['process']}[{entry['pid']}]  {said}"
    )
    for error in entry.get("errors", ()):
        output.line(f"    {error['type']}")
        for frame in error["frames"]:
            output.line(f"      {frame}")


@command()
@click.option(
    "-n", "--lines", type=click.IntRange(0), default=50, show_default=True, help="How many entries."
)
@click.option("-f", "--follow", is_flag=True, help="Go on, as more are written.")
@click.option("--all", "every", is_flag=True, help="Of every board, not only this one.")
async def logs(run: Invocation, lines: int, follow: bool, every: bool) -> None:
    """Show what `mcp` and `serve` have logged. With --json, one object a line.

    \f
    At 1 MiB, `log.jsonl` replaces `log.1.jsonl`. A fault that recurs is logged once a minute, with a count. A
    value that does not come from the code is `[withheld]`. Standard error is in the client's own log for
    `mcp`, and in `journalctl --user` for a systemd service.
    """
    reader = log.Reader(None if every else log.board_key(run.location, run.place))
    entries = reader.new()
    if not entries and not follow:
        output.warn(f"Nothing has been logged{'' if every else ' for this board'} in {log.path()}")
    entries = entries[max(0, len(entries) - lines) :]
    while True:
        for entry in entries:
            (output.json if run.as_json else _print_entry)(entry)
        if not follow:
            return
        await asyncio.sleep(_FOLLOW_S)
        entries = reader.new()


COMMANDS = (doctor, support_bundle, logs)
