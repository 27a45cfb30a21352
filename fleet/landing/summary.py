"""What a run ends by saying: what landed where, what did not and why, and how to take it."""

import shlex
from contextlib import suppress
from typing import Any, NamedTuple

from tallyboard.fleet.config import load
from tallyboard.fleet.duty import Context
from tallyboard.fleet.landing import lander
from tallyboard.fleet.landing.queue import read_all
from tallyboard.fleet.landing.repository import BRANCHES
from tallyboard.fleet.landing.stop import Stop
from tallyboard.fleet.landing.target import Target
from tallyboard.fleet.runner.board_client import Agent
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import listing

_WHY = {"conflict": "it conflicts", "check": "a check failed", "missing": "its commit cannot be found"}


class Summary(NamedTuple):
    lines: list[str]
    data: dict[str, Any]
    # Nothing needs the person.
    ok: bool
    # The tasks whose last attempt failed at landing.
    failed: list[str]


def _reader(context: Context) -> Agent:
    session = context.new_session()
    return Agent(f"{lander.stem(session)}-1", context.board, session, context.stopping)


async def cursor(context: Context) -> str:
    found: str = (await _reader(context).require("landing_queue", target=context.target.name))["cursor"]
    return found


async def summary(context: Context, since: str) -> Summary:
    target, reply = context.target, await read_all(_reader(context), since=since)
    landed, waiting, failures = (
        [row for row in reply[name] if row["target"] == target.name]
        for name in ("landed", "waiting", "failed")
    )
    state: dict[str, Any] = next((row for row in reply["targets"] if row["target"] == target.name), {})
    later = {row["id"]: row["fence"] for row in (*landed, *waiting)}
    latest = {row["id"]: row for row in sorted(failures, key=lambda row: row["fence"])}
    not_landed = [row for row in latest.values() if row["fence"] > later.get(row["id"], 0)]
    take = None
    with suppress(Refusal, Stop):
        take = await _take(target)

    lines = [*_landed(target, landed), *map(_not_landed, not_landed)]
    if waiting:
        how = f" {state['lander']} has the queue." if "lander" in state else ""
        lines.append(f"Still waiting to land: {_ids(waiting)}.{how}")
    if "stopped" in state:
        lines.append(f"Landing has stopped. {state.get('detail', state['stopped'])}")
    if waiting and "lander" not in state:
        lacks_check = not context.config.check and any(row.get("needs_checks") for row in waiting)
        lines.append(f"To land what waits: {_land_command(context)}{' --check CMD' * lacks_check}")
    for name in sorted({row["target"] for row in reply["waiting"]} - {target.name}):
        others = [row for row in reply["waiting"] if row["target"] == name]
        lines.append(f"Waiting for another target, {name}: {_ids(others)}. Name it with --into or --push.")
    if target.source and target.started_on not in (None, target.source):
        follows = f"{target.name} follows {target.source}, and not {target.started_on}."
        lines.append(f"{follows} `tallyboard land --reset` starts it afresh from here.")
    if take:
        lines.append(f"To take it into your branch: {take}")

    data = {"target": target.name, "landed": landed, "not_landed": not_landed, "waiting": waiting}
    data |= {name: state[name] for name in ("stopped", "detail") if name in state} | (
        {"take": take} if take else {}
    )
    failed = [row["id"] for row in not_landed if row["state"] == "failed"]
    return Summary(lines, data, not (failed or "stopped" in state or context.fault), failed)


def _ids(rows: list[dict[str, Any]]) -> str:
    return listing([row["id"] for row in rows])


def _landed(target: Target, rows: list[dict[str, Any]]) -> list[str]:
    changed = [row for row in rows if not row.get("unchanged")]
    lines = [f"Landed on {target.name}: {_ids(changed)}." if changed else f"Nothing landed on {target.name}."]
    for key, words in (
        ("unchanged", "Done with no change"),
        ("flaky", "Passed a check only on its second try"),
        ("outside_paths", "Changed files outside its paths"),
    ):
        if marked := [row for row in rows if row.get(key)]:
            lines.append(f"{words}: {_ids(marked)}.")
    return lines


def _not_landed(row: dict[str, Any]) -> str:
    why = _WHY[row["why"]] + (f" in {listing(row['files'])}" if row.get("files") else "")
    why += f" (`tallyboard note get {row['log']}`)" if "log" in row else ""
    work = f", and its work is on {row['branch']}" if "branch" in row else ""
    return f"Not landed: {row['id']}, since {why}. It is now {row['state']}{work}."


def _land_command(context: Context) -> str:
    """With the flags of this run, since without them it would land unchecked."""
    config, words = context.config, ["tallyboard", "land"]
    saved = load(context.place.folder, {})
    for name in ("into", "push", "setup", "copy", "check"):
        if (value := getattr(config, name)) != getattr(saved, name) and value:
            words += [
                word for one in ([value] if isinstance(value, str) else value) for word in (f"--{name}", one)
            ]
    if config.check_timeout_s != saved.check_timeout_s:
        words += ["--check-timeout", f"{config.check_timeout_s:g}"]
    return shlex.join(words)


async def _take(target: Target) -> str | None:
    """The command, unless the person's branch has it all."""
    repository, branch = target.repository, target.source or target.started_on
    named, head = await repository.resolve(f"{BRANCHES}{branch or ''}", "HEAD")
    tip, theirs = await target.current(), named or head
    if tip is None or theirs is None or await repository.contains(theirs, tip):
        return None
    merge = shlex.join(["git", "merge", target.name])
    if branch and named and repository.checkout.facts().get("branch") != branch:
        return f"git switch {shlex.quote(branch)} && {merge}"
    return merge
