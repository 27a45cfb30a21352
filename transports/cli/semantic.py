"""`semantic on` and `semantic off`."""

import asyncio
from pathlib import Path

import click

from tallyboard.board.semantic import embedding, models
from tallyboard.kernel import ALL_TOPICS, Refusal, Store, limits
from tallyboard.policies import access
from tallyboard.policies.entries import SEARCH_MODEL
from tallyboard.projections.search import vectors
from tallyboard.projections.search.changes import CORPORA
from tallyboard.projections.search.ranking import Within
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command, refuse_an_agent


@command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
async def on(run: Invocation, folder: Path | None) -> None:
    """Search by meaning too. Fetches a model of 23 MB from Hugging Face, or copies the one in FOLDER.

    Then it embeds what the board holds. You may interrupt that, and run it again: it keeps the model.

    \f
    The model is Xenova/all-MiniLM-L6-v2. A folder needs its `tokenizer.json` and `model_quantized.onnx` or
    `model.onnx`, which may be in `onnx/`. Another model of 384 dimensions will do, if it scores unrelated
    texts as low. It is kept in `models/` in your state folder, and the setting `search.model` names it.
    Run this on each machine that opens the board's store itself: a process without the model searches by
    words, and says so. The runtime's telemetry is switched off.
    """
    refuse_an_agent(run)
    models.require_packages()
    async with run.open_here() as board:
        await board.read(lambda ctx: access.require(ctx, "operate", "semantic"), run.session().authenticate)
        in_use = await board.read(lambda ctx: ctx.setting(SEARCH_MODEL), run.session().authenticate)
        model = models.keep(folder) if folder else models.obtain(in_use)
        await run.ask_on(board, "set_config", {"name": SEARCH_MODEL.name, "value": model})
        await _embed_all(board.kernel.store, model)
    run.show({"ok": True, "model": model}, "Search now goes by meaning too.")


async def _embed_all(store: Store, model: str) -> None:
    total = _missing(store, model)
    with output.progress_bar("Embedding", "entries and tasks") as progress:
        while True:
            try:
                if await asyncio.to_thread(embedding.step, store) == "done":
                    break
            except Refusal as refusal:
                if refusal.code != "busy":
                    raise
            progress(max(0, total - _missing(store, model)), total)


def _missing(store: Store, model: str) -> int:
    with store.reading() as view:
        return sum(embedding.missing(view, model, corpus, Within(ALL_TOPICS)) for corpus in CORPORA)


@command()
async def off(run: Invocation) -> None:
    """Search by words alone, and delete the board's vectors."""
    async with run.open_here() as board:
        await run.ask_on(board, "set_config", {"name": SEARCH_MODEL.name})
        with board.kernel.store.writing(limits.LOCK_WAIT_S, bulk=True) as db:
            vectors.reset(db, None)
    run.show({"ok": True}, "Search now goes by words alone.")


COMMANDS = (click.Group("semantic", [on, off], help="Switch search by meaning on or off."),)
