"""The commands that judge and keep entries: `trust`, `verdict`, `schema`, `curate` and `pin`."""

from typing import Any

import click
import orjson

from tallyboard.board.operations.trust import TROUBLE_COLUMNS
from tallyboard.board.workspace import input_files
from tallyboard.kernel import Refusal, limits
from tallyboard.projections.entries import address
from tallyboard.projections.landing.events import COMMIT_CHARS
from tallyboard.transports.cli import output, why
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import topic_option


@command()
@click.argument("of", metavar="[URI|AGENT]", required=False)
@topic_option
async def trust(run: Invocation, of: str | None, topic: str | None) -> None:
    """Explain an entry's score or an agent's record: every event that counts, and its weight.

    With neither, list the entries that are contested, doubtful, stale or dangling.
    """
    if of is None:
        found = await run.ask_all("troubles", topic=topic)
        rows = found["entries"]
        run.show(
            found, (lambda: output.table(TROUBLE_COLUMNS, rows)) if rows else "No entry needs attention."
        )
        return
    if topic is not None:
        raise click.UsageError("--topic narrows the list, so it goes without URI or AGENT.")
    reply = await run.ask("trust", of=of)

    def for_people() -> None:
        output.fields(
            {
                name: value
                for name, value in reply.items()
                if name not in ("ok", "evidence", "mail", "landed", "more_landed")
            }
        )
        if reply["evidence"]:
            output.block("")
            output.table(("seq", "weight", "what", "about", "agent", "reason", "sources"), reply["evidence"])
        if "landed" in reply:
            output.block("\nLanded code that was built on it:")
            rows = [
                one | {"commit": one["merge_commit"][:COMMIT_CHARS], "files": why.files(one)}
                for one in reply["landed"]
            ]
            output.table(("commit", "task", "target", "files"), rows)
        if "more_landed" in reply:
            output.line(f"And {reply['more_landed']} earlier landings.")

    run.show(reply, for_people)


@command()
@click.argument("target")
@click.argument("word", metavar="verify|refute|withdraw", type=click.Choice(["verify", "refute", "withdraw"]))
@click.option("--reason", help="Required to refute.")
@click.option("--evidence", multiple=True, help="Where others can check it; may be repeated.")
@click.option("--fence", type=int, help="That of the task's work that you checked, from `task show`.")
async def verdict(run: Invocation, target: str, word: str, **arguments: Any) -> None:
    """Settle an entry or a finished task. This overrides votes and moves track records.

    Name the version that you checked as URI@N, or the work with --fence, once there are several.
    """
    reply = await run.ask("verdict", target=target, verdict=word, **arguments)
    score = f", trust {reply['trust']}" if "trust" in reply else ""
    if "version" in reply:
        judged = f"{address.parse(target).uri}@{reply['version']}"
    else:
        judged = f"{target} (fence {reply['fence']})" if "fence" in reply else target
    run.show(reply, f"{judged} is {reply['status']}{score}. {reply.get('note', '')}".strip())


def _read_schema(path: str) -> Any:
    with input_files.reading(path) as file:
        raw = file.read(limits.BODY_BYTES + 1)
    where = "Standard input" if path == "-" else path
    if len(raw) > limits.BODY_BYTES:
        raise Refusal("too_large", f"{where} is over 1 MiB, the limit for a schema. Shorten it.")
    try:
        given = orjson.loads(input_files.text(raw))
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Refusal("invalid", f"{where} is not JSON ({place}). Fix it, then try again.") from None
    if not isinstance(given, dict | bool):
        raise Refusal("invalid", f'{where} is not a schema. Write an object, such as {{"type":"object"}}.')
    return given


@command()
@click.argument("words", nargs=-1, metavar="[TOPIC KIND [FILE]]")
@click.option("--remove", is_flag=True, help="Remove the schema of TOPIC and KIND.")
async def schema(run: Invocation, words: tuple[str, ...], remove: bool) -> None:
    """List the JSON Schemas, show one, or register FILE (- for standard input) for a topic and kind."""
    words = () if words == ("list",) else words
    if len(words) not in ((2,) if remove else (0, 2, 3)):
        raise click.UsageError(
            "Give nothing to list, TOPIC KIND to show or --remove, or TOPIC KIND FILE to register."
        )
    if remove or len(words) == 3:
        given = None if remove else _read_schema(words[2])
        reply = await run.ask("set_schema", topic=words[0], kind=words[1], json_schema=given)
        done = f"{'Removed' if remove else 'Registered'} the schema of kind {words[1]} in {words[0]}."
        run.show(reply, f"{done} {reply.get('note', '')}".strip())
        return
    rows = [
        row for row in (await run.ask("schemas"))["schemas"] if words in ((), (row["topic"], row["kind"]))
    ]
    if words and not rows:
        raise Refusal(
            "not_found", f"Kind {words[1]} has no schema in {words[0]}. `tallyboard schema` lists them."
        )

    def for_people() -> None:
        if words:
            output.block(orjson.dumps(rows[0]["schema"], option=orjson.OPT_INDENT_2).decode())
        else:
            output.table(("topic", "kind"), rows)

    none = "There are no schemas. Register one with `tallyboard schema TOPIC KIND FILE`."
    run.show({"ok": True, "schemas": rows}, for_people if rows else none)


@command()
@topic_option
@click.option("--file-tasks", is_flag=True, help="Add a task to roll up each crowded topic.")
@click.option("--dry-run", is_flag=True, help="Only say what would be done.")
async def curate(run: Invocation, topic: str | None, file_tasks: bool, dry_run: bool) -> None:
    """Archive entries that are stale and that nothing depends on. They stay readable by address."""
    reply = await (
        run.ask("survey", topic=topic) if dry_run else run.ask("curate", topic=topic, file_tasks=file_tasks)
    )
    while reply.get("more"):
        step = await run.ask("curate", topic=topic, file_tasks=file_tasks)
        reply = step | {"archived": reply["archived"] + step["archived"]}

    def for_people() -> None:
        if count := len(reply["archived"]):
            output.line(f"{'Would archive' if dry_run else 'Archived'} {count}:")
        else:
            output.line("Nothing to archive. Entries go stale by the setting curation.lifetimes_s.")
        for uri in reply["archived"]:
            output.line(f"  {uri}")
        if reply["crowded"]:
            output.line(
                f"Crowded: {', '.join(reply['crowded'])}."
                + " --file-tasks asks agents to roll them up." * (not file_tasks)
            )
        if reply["tasks"]:
            output.line(f"Added {', '.join(reply['tasks'])}.")

    run.show(reply, for_people)


@command()
@click.argument("uri")
@click.option("--remove", is_flag=True, help="Let it age again.")
async def pin(run: Invocation, uri: str, remove: bool) -> None:
    """Keep an entry from going stale, or bring it back from the archive."""
    reply = await run.ask("pin", uri=uri, pinned=not remove)
    run.show(reply, f"{reply['uri']} is {'no longer ' * remove}pinned.")


COMMANDS = (trust, verdict, schema, curate, pin)
