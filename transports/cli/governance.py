"""`policy`, `trust`, `verdict`, `schema`, `curate` and `pin`."""

from typing import Any

import click
import orjson

from tallyboard.board.arguments import decode
from tallyboard.kernel import Context, limits, settings
from tallyboard.policies import access
from tallyboard.transports.cli import files, output
from tallyboard.transports.cli.invocation import Invocation, command

_name = click.argument("name")


@command("list")
async def list_policies(run: Invocation) -> None:
    """List the policies that can be switched, with those of installed plug-ins."""
    rows = [
        {"policy": row["name"].removeprefix(settings.SWITCH), "on": row["value"], "summary": row["summary"]}
        for row in (await run.ask("config"))["settings"]
        if row["name"].startswith(settings.SWITCH)
    ]
    run.show({"ok": True, "policies": rows}, lambda: output.table(("policy", "on", "summary"), rows))


@command()
@_name
async def enable(run: Invocation, name: str) -> None:
    """Switch a policy on, for every process."""
    run.show(await run.ask("set_config", name=settings.SWITCH + name, value=True), f"{name} is on.")


@command()
@_name
async def disable(run: Invocation, name: str) -> None:
    """Switch a policy off. What it has recorded stays."""
    run.show(await run.ask("set_config", name=settings.SWITCH + name, value=False), f"{name} is off.")


@command("try")
@_name
async def try_policy(run: Invocation, name: str) -> None:
    """List what a policy's guard would have refused in the past. It changes nothing."""
    from tallyboard.board.trial import trial

    async with run.open() as dispatcher:

        def look(ctx: Context) -> list[dict[str, Any]]:
            access.require(ctx, "audit", "policy try")
            return list(trial(ctx, dispatcher.kernel.store, name))

        rows = await dispatcher.kernel.peek(look, run.session().authenticate)
    columns = ("seq", "type", "actor", "about", "why")
    run.show(
        {"ok": True, "refused": rows},
        (lambda: output.table(columns, rows)) if rows else "It would have refused nothing.",
    )


@command()
@click.argument("of", metavar="URI|AGENT")
async def trust(run: Invocation, of: str) -> None:
    """Explain an entry's score or an agent's record: every event that counts, and its weight."""
    reply = await run.ask("trust", of=of)

    def for_people() -> None:
        output.fields(
            {name: value for name, value in reply.items() if name not in ("ok", "evidence", "mail")}
        )
        if reply["evidence"]:
            output.block("")
            output.table(("seq", "weight", "what", "about", "agent", "reason"), reply["evidence"])

    run.show(reply, for_people)


@command()
@click.argument("target")
@click.argument("word", metavar="verify|refute|withdraw", type=click.Choice(["verify", "refute", "withdraw"]))
@click.option("--reason", help="Required to refute.")
@click.option("--evidence", multiple=True, help="Where others can check it; may be repeated.")
async def verdict(run: Invocation, target: str, word: str, **arguments: Any) -> None:
    """Settle an entry or a finished task. This overrides peers and moves track records."""
    async with run.open() as dispatcher:
        # With a worker's token the same call would be only a vote.
        await dispatcher.kernel.peek(
            lambda ctx: access.require(ctx, "settle", "verdict"), run.session().authenticate
        )
        vote = {"verify": "endorse", "refute": "contest"}.get(word, word)
        reply = await run.ask_on(dispatcher, "review", {"target": target, "verdict": vote, **arguments})
    score = f", trust {reply['trust']}" if "trust" in reply else ""
    run.show(reply, f"{target} is {reply['status']}{score}. {reply.get('note', '')}".strip())


@command()
@click.argument("words", nargs=-1, metavar="[TOPIC KIND [FILE]]")
@click.option("--remove", is_flag=True, help="Remove the schema of TOPIC and KIND.")
async def schema(run: Invocation, words: tuple[str, ...], remove: bool) -> None:
    """List the JSON Schemas, show one, or register FILE (- for standard input) for a topic and kind."""
    if len(words) not in ((2,) if remove else (0, 2, 3)):
        raise click.UsageError(
            "Give nothing to list, TOPIC KIND to show or --remove, or TOPIC KIND FILE to register."
        )
    if remove or len(words) == 3:
        given = None
        if not remove:
            with files.reading(words[2]) as file:
                given = decode(files.text(file.read(limits.BODY_BYTES)) or "?")
        reply = await run.ask("set_schema", topic=words[0], kind=words[1], json_schema=given)
        run.show(
            reply, f"{'Removed' if remove else 'Registered'} the schema of kind {words[1]} in {words[0]}."
        )
        return
    rows = [
        row for row in (await run.ask("schemas"))["schemas"] if words in ((), (row["topic"], row["kind"]))
    ]

    def for_people() -> None:
        if words:
            output.block(orjson.dumps(rows[0]["schema"], option=orjson.OPT_INDENT_2).decode())
        else:
            output.table(("topic", "kind"), rows)

    run.show({"ok": True, "schemas": rows}, for_people if rows else "No schema is registered for that.")


@command()
@click.option("--topic", metavar="GLOB", help="Only this topic or pattern.")
@click.option("--file-tasks", is_flag=True, help="Add a task to roll up each crowded topic.")
@click.option("--dry-run", is_flag=True, help="Only say what would be done.")
async def curate(run: Invocation, topic: str | None, file_tasks: bool, dry_run: bool) -> None:
    """Archive entries that are stale and that nothing depends on. They stay readable by address."""
    reply = await (
        run.ask("survey", topic=topic) if dry_run else run.ask("curate", topic=topic, file_tasks=file_tasks)
    )

    def for_people() -> None:
        output.line(f"{'Would archive' if dry_run else 'Archived'} {len(reply['archived'])}.")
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


policy = click.Group(
    "policy", [list_policies, enable, disable, try_policy], help="List, switch and try policies."
)

COMMANDS = (policy, trust, verdict, schema, curate, pin)
