"""`report`, for a terminal or as Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import click

from tallyboard.board.operations.report import PATH_COLUMNS, WORK_COLUMNS
from tallyboard.board.render.inert import inert
from tallyboard.transports.cli import needs, options, output, peers, spend
from tallyboard.transports.cli.invocation import Invocation, command

Row = Mapping[str, Any]

# Beside spend, a bare "tokens" would read as what the models used.
_WORK_COLUMNS = tuple("entry_tokens" if name == "tokens" else name for name in WORK_COLUMNS)
_DEAREST_TASKS = 10


class _Table(NamedTuple):
    heading: str
    columns: Sequence[str]
    rows: Sequence[Row]
    # How many there are, where that may be more.
    total: int = 0


@command()
@options.since_option
@options.until_option
@options.topic_option
@click.option("--markdown", is_flag=True, help="Print Markdown, in which agents' words stay text.")
@click.option("--peers", "with_peers", is_flag=True, help="Add the total spend that other boards share.")
async def report(run: Invocation, markdown: bool, with_peers: bool, **wanted: Any) -> None:
    """Say what landed, what failed and why, what waits for you, and what it cost."""
    if markdown and run.as_json:
        raise click.UsageError("Give --markdown or --json, not both.")
    reply = await run.ask_all("report", **wanted)
    if with_peers:
        reply["peers"] = await peers.spend_of_peers(run)
    run.show(reply, lambda: output.block("\n\n".join(_markdown(reply))) if markdown else _print(reply))


def _opening(reply: Row) -> Iterator[str]:
    start = output.when(reply["since"]) if "since" in reply else "the beginning"
    yield f"From {start} to {output.when(reply['until'])}."
    summary, waiting = reply["summary"], len(reply.get("needs", ()))
    work = f"{summary['done']} done, {summary['landed']} landed, {summary['failed']} failed"
    work += f", {summary['set_back']} set back." if summary["set_back"] else "."
    yield (work if reply["agents"] or reply["topics"] else "No work was done.") + (
        f" Waiting for you: {'over ' * ('partial' in reply)}{waiting}."
        if waiting
        else " Nothing waits for you."
    )
    if "spend" in summary:
        total = spend.in_words(summary["spend"])
        yield f"Cost: {total['cost']}. Tokens: {total['tokens']}."
    if "cost_each" in summary:
        yield f"For each task {'landed' if summary['landed'] else 'done'}: {summary['cost_each']}."
    if missing := summary.get("attempts_without_usage"):
        yield f"{missing} attempt(s) reported no usage, so their cost is unknown."


def _tables(reply: Row) -> Iterator[_Table]:
    summary, finished = reply["summary"], reply.get("finished", ())
    cost = ("cost",) if "spend" in summary else ()
    # A state is news only where the task has been reopened since.
    finished = [
        {name: cell for name, cell in row.items() if (name, cell) != ("state", "done")} for row in finished
    ]
    landed, others = ([row for row in finished if ("commit" in row) is has] for has in (True, False))
    columns: Sequence[str] = ("id", "state", "agent", "commit", "files", "setbacks", *cost, "title")
    yield _Table("Landed", columns, landed, summary["landed"])
    yield _Table(
        "Done, with nothing landed" if landed else "Done",
        columns,
        others,
        summary["done"] - summary["landed"],
    )
    columns = ("setbacks", *cost, "title", "why")
    yield _Table("Failed", ("id", *columns), reply.get("failed", ()), summary["failed"])
    yield _Table("Set back", ("id", "state", *columns), reply.get("set_back", ()), summary["set_back"])
    for by in ("task", "agent", "model"):
        rows = [{by: row.get(by, "(none)"), **spend.in_words(row)} for row in reply.get(f"spend_by_{by}", ())]
        is_cut = by == "task" and len(rows) > _DEAREST_TASKS
        heading = f"Cost by task, the dearest {_DEAREST_TASKS}" if is_cut else f"Cost by {by}"
        yield _Table(heading, (by, "cost", "tokens"), rows[:_DEAREST_TASKS] if is_cut else rows)
    for by in ("agent", "topic"):
        rows = [row | {"entry_tokens": row["tokens"]} for row in reply[f"{by}s"]]
        yield _Table(f"Work by {by}", (by, *_WORK_COLUMNS), rows)
    yield _Table("Contended paths", PATH_COLUMNS, reply["paths"])
    rows = [
        row | (spend.in_words(row["spend"]) if "spend" in row else {"cost": "not shared"})
        for row in reply.get("peers", ())
    ]
    yield _Table("Peers' spend since they began", ("peer", "cost", "tokens", "heard_at"), rows)


def _titled(reply: Row) -> Iterator[tuple[str, _Table]]:
    for table in _tables(reply):
        if table.rows:
            cut = f", the latest {len(table.rows)} of {table.total}" if table.total > len(table.rows) else ""
            yield table.heading + cut, table


def _print(reply: Row) -> None:
    for line in _opening(reply):
        output.line(line)
    if "needs" in reply:
        output.block("\nNeeds you:")
        needs.show(reply["needs"], reply.get("partial", ()))
    for title, table in _titled(reply):
        output.block(f"\n{title}:")
        output.table(table.columns, table.rows)


def _markdown(reply: Row) -> Iterator[str]:
    yield "# Report"
    yield "\n".join(f"- {line}" for line in _opening(reply))
    if "needs" in reply:
        yield "## Needs you"
        yield "\n".join(
            f"- {inert(need['kind'])} {inert(need['id'])}: {inert(need['text'])} {_code(need['command'])}"
            for need in reply["needs"]
        )
    for title, table in _titled(reply):
        used = [name for name in table.columns if any(name in row for row in table.rows)]
        lines = [[output.heading(name).capitalize() for name in used], ["---"] * len(used)]
        lines += ([inert(output.cell_text(name, row.get(name))) for name in used] for row in table.rows)
        yield f"## {title}"
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


COMMANDS = (report,)
