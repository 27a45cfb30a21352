"""`why`. Git is asked here, where the command runs, and never on the board's side."""

import os
import re
from functools import partial
from typing import Any

import click

from tallyboard.board.history.tracing import Answer, Tracer
from tallyboard.board.operations.why import FOUNDATION_COLUMNS
from tallyboard.board.protocol.columns import PATHS
from tallyboard.board.workspace.blame import History
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Refusal, listing, quote
from tallyboard.projections.landing.events import COMMIT_CHARS
from tallyboard.projections.paths import keys
from tallyboard.transports.cli import options, output, spend
from tallyboard.transports.cli.invocation import Invocation, command

_LINE = re.compile(r"(?:path:)?(.+):([0-9]{1,9})")
_SETTLED = ("task:", "entry:", "bb:", "commit:", "gate:", "schedule:", "thread:", "peer:")


async def _ask(run: Invocation, at: str | None, target: str) -> Answer | None:
    try:
        return await run.ask_all("why", target=target, at=at)
    except Refusal as refusal:
        if refusal.code == "not_found" and target.startswith("commit:"):
            return None
        raise


async def _of_line(run: Invocation, tracer: Tracer, given: str, number: int, revision: str | None) -> Answer:
    path = Speller(run.place).one(run.path(given)).removeprefix("./")
    if run.place.checkout is None:
        raise Refusal(
            "invalid", f"A line needs git. Run this in the repository, or ask about the file: {quote(path)}."
        )
    if revision and tracer.history.commit(revision) is None:
        raise Refusal("not_found", f"Git knows no branch or commit {quote(revision)}. Check its spelling.")
    found = await tracer.line(path, number, revision)
    line = {
        "path": path,
        "number": number,
        "text": found.line.text.encode(errors="replace").decode(),
        "in": found.where,
        "commit": found.line.commit,
        "copy_of": found.copy_of,
    }
    return (found.answer or {"ok": True, "landed": []}) | {
        "line": {name: value for name, value in line.items() if value is not None}
    }


async def _of_commit(tracer: Tracer, commit: str) -> Answer:
    return (await tracer.commit(commit) or await tracer.copy(commit)) | {"commit": commit}


async def _answer(
    run: Invocation, tracer: Tracer, target: str, at: str | None, revision: str | None
) -> Answer:
    in_git = tracer.history.commit if run.place.checkout else lambda name: None
    line = None if target.startswith(_SETTLED) else _LINE.fullmatch(target)
    if revision and not line:
        raise click.UsageError("--in says where to look for a line, so it goes with FILE:LINE.")
    if target.startswith("commit:") and (commit := in_git(target.removeprefix("commit:"))):
        return await _of_commit(tracer, commit)
    path = run.path(target.removeprefix("path:"))
    reply = await run.ask_all("why", target=target, path=path, at=at)
    # A task, an entry, a resource or a file may have a name that looks like a line or a commit.
    if "path" not in reply or keys.is_named(reply["path"]):
        return reply
    landed = (name for one in reply.get("landed", ()) for name in one.get("files", ()))
    has_landed = any(f"{name}/".startswith(reply["path"].rstrip("/") + "/") for name in landed)
    if has_landed or os.path.lexists(run.place.root / path):
        return reply
    if line:
        return await _of_line(run, tracer, line[1], int(line[2]), revision)
    is_claimed = any(row["path"] == reply["path"] for row in reply.get("held", ()))
    commit = None if is_claimed or target.startswith("path:") else in_git(target)
    return await _of_commit(tracer, commit) if commit else reply


def _print_origin(reply: Answer, history: History) -> None:
    line = reply.get("line", {})
    commit = line.get("commit") or reply.get("commit", "")
    if line:
        output.line(f"{line['path']}:{line['number']} in {line.get('in', 'this checkout')}: {line['text']}")
    what, did = ("this line", "wrote") if line else ("this commit", "landed")
    if not reply["landed"]:
        origin = (
            f"It is {'from ' * bool(line)}{commit[:COMMIT_CHARS]}, by {history.summary(commit)}"
            if commit
            else ""
        )
        output.line(f"No task that you may see {did} {what}. {origin or 'It is not committed.'}")
    elif "copy_of" in reply:
        tasks = listing([one["task"] for one in reply["landed"]])
        more = " It may have older work too." if reply["partial"] else ""
        output.line(f"The text of {commit[:COMMIT_CHARS]} shows a squash or a rebase of: {tasks}.{more}")
    elif "copy_of" in line:
        into = commit[:COMMIT_CHARS] if commit else "your uncommitted changes"
        output.line(
            f"Task {reply['task']['id']} wrote it in {line['copy_of'][:COMMIT_CHARS]}. "
            f"Its text shows that it was squashed or rebased into {into}."
        )
    else:
        output.line(f"Task {reply['task']['id']} {did} {what}: {commit[:COMMIT_CHARS]}.")


def files(landed: dict[str, Any]) -> str:
    names = landed.get("files", [])
    total = f" ({landed['file_count']} files in all)" if landed["file_count"] > len(names) else ""
    return ", ".join(names) + total or "none changed"


def _print_landed(one: dict[str, Any]) -> None:
    output.block("")
    commit = one["merge_commit"][:COMMIT_CHARS]
    where = f"{one['target']} as {commit}"
    did = f"was on {where}, until `land --reset`" if "kept" in one else f"landed on {where}"
    output.line(f"Task {one['task']} {did}: {one['title']}")
    facts = {
        "kept on": [one["kept"]] if "kept" in one else [],
        "agent": [one.get("agent", "")],
        "at": [output.when(one["at"])],
        "attempts": [
            f"{attempt['attempt']} by {attempt['agent']}, {attempt['outcome']}"
            + (f": {attempt['why']}" if "why" in attempt else "")
            for attempt in one["attempts"]
        ],
        "handed": [f"{entry['uri']}@{entry['version']} ({entry['status']})" for entry in one["handed"]]
        or ["no entries"],
        "checks": [
            f"{check['result']}: {check['command']}" + (f" ({check['log']})" if "log" in check else "")
            for check in one.get("checks", ())
        ]
        or ["none"],
        "reviewer": [one.get("reviewer", "none")],
        "files": [files(one)],
        "outside": [", ".join(one["outside_paths"])] if "outside_paths" in one else [],
        "now": [one["state"]] if "state" in one else [],
    }
    for name, values in facts.items():
        for number, value in enumerate(values):
            output.line(f"  {'' if number else name:<8}  {value}")


def _print(reply: Answer, history: History) -> None:
    options.announce(reply)
    if "line" in reply or "commit" in reply:
        _print_origin(reply, history)
    elif named := {
        kind: name for kind, name in reply.items() if kind in ("gate", "schedule", "thread", "peer")
    }:
        output.fields(named)
        if not reply.get("story"):
            output.line("Nothing that you may see has happened to it.")
            return
    elif "path" not in reply:
        output.fields(reply.get("task") or reply["entry"])
    elif "held" in reply:
        output.table(PATHS, reply["held"])
    else:
        output.line(f"Nobody {'held' if 'at' in reply else 'holds'} {reply['path']}.")
    for one in reply.get("landed", ()):
        _print_landed(one)
    if "rests_on" in reply:
        output.block("\nRests on:")
        output.table(FOUNDATION_COLUMNS, reply["rests_on"])
    if "spend" in reply:
        spend.print_attempts(reply["spend"])
    if reply.get("story"):
        output.block("")
        rows = [
            line | {"what": line["what"] + (f': "{line["said"]}"' if "said" in line else "")}
            for line in reply["story"]
        ]
        output.table(("seq", "at", "actor", "rule", "what"), rows)
    elif "landed" not in reply:
        output.line("Nothing that you may see tells of a claim on it, or of a task or entry of that name.")


@command()
@click.argument("target", metavar="TASK|URI|PATH|FILE:LINE|COMMIT")
@click.option("--in", "revision", metavar="BRANCH", help="Look for the line in this branch or commit.")
@options.at_option
async def why(run: Invocation, target: str, revision: str | None, at: str | None) -> None:
    """Tell the story of a task, entry or path, or find the task behind a file, line or commit.

    Put task:, entry:, path: or commit: in front where a name could be more than one.

    \f
    A line is looked for in this checkout. If no task wrote it there, and the checkout lacks the work that put
    a line of that number on a target, the target's line is traced instead. With --json, `line.in` then names
    the target. A line that was squashed or rebased is matched by its text with the file's latest 50 landings,
    and `line.copy_of` is the task's own commit. A commit that repeats most of the new lines of tasks' commits
    has the latest 50 of those in `copy_of`, for as long as git keeps them, and `partial` if there are more.
    Where no task wrote a line or a commit, `landed` is empty.
    Without git, the journal knows only files, merge commits and each task's last commit. A landing that
    `land --reset` took off its target has `kept`, the branch that keeps it, if this clone has that.
    """
    tracer = Tracer(History(run.place.root), partial(_ask, run, at))
    reply = await _answer(run, tracer, target, at, revision)
    for one in reply.get("landed", ()) if run.place.checkout and not at else ():
        if kept := tracer.history.set_aside(one["merge_commit"], one["target"]):
            one["kept"] = kept
    run.show(reply, lambda: _print(reply, tracer.history))


COMMANDS = (why,)
