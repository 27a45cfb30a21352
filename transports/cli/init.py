"""`init` and `replay`, the commands that make a board."""

import click

from tallyboard.board.operations.settings import SetArguments
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace.locate import locate
from tallyboard.kernel import Refusal
from tallyboard.kernel.artifacts import router
from tallyboard.kernel.artifacts.s3_url import S3Url
from tallyboard.kernel.audit.restore import restore
from tallyboard.kernel.stores import errors, open_store
from tallyboard.policies import access
from tallyboard.transports.cli import files, output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.verify import against_option, report

_artifacts_option = click.option(
    "--artifacts",
    metavar="URL",
    help="Keep large bodies in S3, at s3://BUCKET/PREFIX?endpoint=URL. Default: beside the journal.",
)


@command()
@click.option("--name", help="The board's name. Default: the project folder's.")
@_artifacts_option
async def init(run: Invocation, name: str | None, artifacts: str | None) -> None:
    """Create the board, or say where it already is."""
    try:
        name = name and SetArguments.parse({"name": name}).name
    except Refusal as refusal:
        raise click.BadParameter(refusal.message, param_hint="--name") from None
    bucket = None if artifacts is None else router.reserve(artifacts)
    async with run.open_here("always", name) as dispatcher:
        kernel = dispatcher.kernel
        with errors.after("The board is there, but run this same command again to finish."):
            reply = await run.ask_on(dispatcher, "head", {})
            if bucket is not None:
                await kernel.read(
                    lambda ctx: access.require(ctx, "operate", "init --artifacts"), run.session().authenticate
                )
                router.place(kernel.store, bucket)
            kept = router.of(kernel.store).bucket()
        fields, words = _where(kept.url if kept else None)
    verb = "Created the board" if kernel.is_new else "There is already a board"
    run.show(
        reply | {"location": kernel.store.location, "created": kernel.is_new} | fields,
        f"{verb} {reply['name']} at {kernel.store.location}{words}",
    )


@command()
@click.argument("file")
@click.option(
    "--into", metavar="FOLDER|URL", required=True, help="Where the new board goes. None may be there yet."
)
@against_option
@_artifacts_option
async def replay(run: Invocation, file: str, into: str, against: str | None, artifacts: str | None) -> None:
    """Make a new board from an export, verifying it on the way."""
    bucket = None if artifacts is None else router.reserve(artifacts)
    with files.reading(file) as stream, output.progress_bar("Replaying") as progress:
        store = open_store(locate(into, run.place), create=True, clock=run.clock)
        try:
            found = restore(stream, store, catalog(), against, progress, bucket)
        finally:
            await store.close()
    fields, words = _where(bucket)
    report(run, found, f"Replayed into {store.location}{words}", **fields)


def _where(bucket: S3Url | None) -> tuple[dict[str, str], str]:
    """Fields for the reply, and words for people."""
    return ({"artifacts": str(bucket)}, f", with artifacts at {bucket}") if bucket else ({}, "")


COMMANDS = (init, replay)
