"""`note`."""

import codecs
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, BinaryIO

import click
import orjson

from tallyboard.board.content import selection
from tallyboard.board.protocol.columns import ENTRY_DETAILS
from tallyboard.board.render.text import tsv
from tallyboard.board.workspace import destination, input_files
from tallyboard.board.workspace.locate import locate
from tallyboard.kernel import limits
from tallyboard.transports.cli import options, output, search
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import force_option, topic_option


def _entries(run: Invocation, reply: dict[str, Any], key: str, none: str) -> None:
    rows = reply[key]
    columns = ENTRY_DETAILS[key == "versions" :]
    run.show(reply, (lambda: output.table(columns, rows)) if rows else none)


@command()
@click.argument("uri")
@click.argument("text", metavar="[BODY]", required=False)
@click.option("--digest", "-d", help="What a reader needs to know, in at most 200 tokens.")
@click.option("--body", help="The same as BODY. Either may be - for standard input.")
@click.option(
    "--file", "source_path", metavar="PATH", help="Store this file. Its digest is made if you give none."
)
@click.option("--append", is_flag=True, help="Add to the body.")
@click.option(
    "--expect-version", type=click.IntRange(0), help="The version that you read; 0 for a new entry."
)
@click.option("--source", "sources", multiple=True, help="What it rests on; may be repeated.")
async def put(run: Invocation, text: str | None, body: str | None, **arguments: Any) -> None:
    """Write an entry at URI, which is topic/kind/name."""
    if text is not None and body is not None:
        raise click.UsageError("Give the body once: as BODY or with --body.")
    body = input_files.given_text(text if body is None else body)
    reply = await run.ask("update_state", body=body, **arguments)
    if "sources" in reply and not run.as_json:
        newer = f" There is also {', '.join(reply['newer'])}." if "newer" in reply else ""
        output.warn(f"It rests on {', '.join(reply['sources'])}.{newer}")
    if "not_entries" in reply:
        output.warn(f"Kept as plain sources, since they name no entry: {', '.join(reply['not_entries'])}")
    run.show(
        reply, f"{reply['uri']}@{reply['version']}" + (f"  {reply['digest']}" if "digest" in reply else "")
    )


@command()
@click.argument("uri")
@click.option(
    "--mode", type=click.Choice(["ref", "digest", "fields", "table", "full"]), help="Default: full."
)
@click.option("--field", "fields", multiple=True, help="A dotted path, or a table's column; may be repeated.")
@click.option("--find", help="Only the lines that hold this text.")
@click.option(
    "--out", type=click.Path(dir_okay=False, allow_dash=True), help="Save the exact body; - prints it."
)
@force_option
@options.at_option
async def get(run: Invocation, uri: str, out: str | None, force: bool, at: str | None, **how: Any) -> None:
    """Read an entry, or with URI@N one of its versions."""
    if out is not None:
        if any(how.values()):
            raise click.UsageError(
                "--out saves the whole body, so it goes without --mode, --field and --find."
            )
        await _save(run, uri, out, force, at)
        return
    how["mode"] = how["mode"] or (None if how["fields"] or how["find"] else "full")
    arguments = {"uris": [uri], "budget_tokens": limits.BUDGET_MAX_TOKENS, "at": at, **how}
    async with run.reach() as dispatcher:
        page = await run.ask_on(dispatcher, "get_state", arguments)
        entry = page["entries"][0]
        if "next_page" in page or "shortened" in page:
            with tempfile.TemporaryFile() as body:
                version = {"uri": f"{entry['uri']}@{entry['version']}"}
                await (await dispatcher.here()).download(run.session(), "text", version, body)
                entry |= _uncut(partial(_text_of, body), entry, **how)
    if not run.as_json:
        options.announce(page)
    then = {"at": page["at"]} if at else {}
    run.show({"ok": True, **then, "entries": [entry]}, lambda: _print_entry(dict(entry)))


def _uncut(
    text: Callable[[], Iterable[str]],
    entry: dict[str, Any],
    mode: str | None,
    fields: Sequence[str],
    find: str | None,
) -> dict[str, Any]:
    """A person has no budget, and each page of a reply would cost a pass over the whole body."""
    if find:
        return {"lines": selection.find_lines(text, find, 0, sys.maxsize)[0]}
    if mode == "table":
        rows: list[dict[str, Any]] = []
        while True:
            table = selection.as_table(text, fields, len(rows), sys.maxsize)
            rows += table.rows
            if len(rows) == table.total:
                return {"rows": rows}
    if fields:
        return {"fields": selection.pick_fields(text, fields)[0]}
    return {"body": "".join(text())} if "body" in entry else {}


def _print_entry(entry: dict[str, Any]) -> None:
    body, picked = entry.pop("body", None), entry.pop("fields", None)
    rows = entry.pop("rows", None) or entry.pop("lines", None)
    output.fields(entry)
    if body:
        output.block(f"\n{body}".removesuffix("\n"))
    if picked is not None:
        output.block("\n" + orjson.dumps(picked, option=orjson.OPT_INDENT_2).decode())
    if rows:
        output.block("")
        output.block(tsv(list(dict.fromkeys(name for row in rows for name in row)), rows))


def _text_of(file: BinaryIO) -> Iterable[str]:
    file.seek(0)
    return codecs.iterdecode(iter(partial(file.read, limits.MIB), b""), "utf-8")


async def _save(run: Invocation, uri: str, out: str, force: bool, at: str | None) -> None:
    if out != "-":
        with destination.saving(out, locate(run.location, run.place), force=force) as file:
            reply = await run.download("body", file, uri=uri, at=at)
        run.show(reply, f"Saved {reply['uri']}@{reply['version']} to {out}")
    elif sys.stdout.isatty():
        raise click.UsageError("The exact bytes could steer a terminal. Pipe them, or name a file.")
    else:
        await run.download("body", sys.stdout.buffer, uri=uri, at=at)


@command("list")
@topic_option
@click.option("--kind", help="Only this kind. Logs are listed only with --kind output.")
@click.option("--hidden", is_flag=True, help="The refuted, superseded and archived ones instead.")
async def list_notes(run: Invocation, **arguments: Any) -> None:
    """List entries, newest first."""
    reply = await run.ask_all("list_keys", mode="table", **arguments)
    _entries(run, reply, "entries", "No entry matches.")
    for kind, count in () if run.as_json else reply.get("not_shown", {}).items():
        output.line(f"`--kind {kind}` shows the logs, of which there are {count}.")


@command()
@click.argument("uri")
async def history(run: Invocation, uri: str) -> None:
    """List an entry's versions, newest first."""
    _entries(run, await run.ask_all("history", uri=uri), "versions", "")


note = click.Group(
    "note", [put, get, list_notes, search.notes, history], help="Write, read and find entries."
)

COMMANDS = (note,)
