"""`note search` and `task search`."""

from collections.abc import Mapping, Sequence

import click

from tallyboard.board.protocol.columns import ENTRY_DETAILS, FOUND_TASKS
from tallyboard.kernel import limits
from tallyboard.projections.search.changes import Corpus
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import topic_option


async def _search(
    run: Invocation,
    words: Sequence[str],
    filters: Mapping[str, str | bool | None],
    corpus: Corpus,
    noun: str,
    columns: Sequence[str],
) -> None:
    arguments = {"q": " ".join(words), "only": corpus, **filters}
    reply = await run.ask("search_keys", **arguments, budget_tokens=limits.BUDGET_MAX_TOKENS)
    rows = reply.setdefault(corpus, [])
    run.show(reply, (lambda: output.table(columns, rows)) if rows else "Nothing was found.")
    if run.as_json:
        return
    if reply.get("partial"):
        output.warn(f"No {noun} has all of that. These come closest.")
    if "unsearched" in reply:
        output.warn(f"Not indexed yet: {reply['unsearched']:,}. Search again to go on with them.")
    if "unembedded" in reply:
        output.warn(f"Searched only by words: {reply['unembedded']:,}. `tallyboard semantic on` embeds them.")


@command("search")
@click.argument("words", nargs=-1, required=True)
@topic_option
@click.option("--kind", help="Only this kind. Without it, all but the logs of kind output.")
@click.option("--hidden", is_flag=True, help="The refuted, superseded and archived ones instead.")
async def notes(run: Invocation, words: tuple[str, ...], **filters: str | bool | None) -> None:
    """Show the ten entries that match best."""
    await _search(run, words, filters, "entries", "entry", ENTRY_DETAILS)


@command("search")
@click.argument("words", nargs=-1, required=True)
@topic_option
async def tasks(run: Invocation, words: tuple[str, ...], **filters: str | None) -> None:
    """Show the ten tasks whose title, body or release digests match best."""
    await _search(run, words, filters, "tasks", "task", FOUND_TASKS)
