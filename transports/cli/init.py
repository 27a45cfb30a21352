"""`init` and `replay`, the commands that make a board."""

import click

from tallyboard.board.operations.settings import SetArguments
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace import input_files
from tallyboard.board.workspace.locate import locate
from tallyboard.kernel import Refusal
from tallyboard.kernel.artifacts import router
from tallyboard.kernel.artifacts.s3_url import S3Url
from tallyboard.kernel.audit.restore import restore
from tallyboard.kernel.stores import errors, open_store
from tallyboard.policies import access
from tallyboard.transports.cli import output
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
    """Create the board, or say where it already is.

    \f
    In a PostgreSQL URL:

    - `board=NAME` takes up to 48 of `a-z`, `0-9` and `_`. Without it the schema is `tallyboard`.
    - `readers=N`, from 2 to 99 and by default 8, is how many reads a process runs at once. A read that waits
      10 s for its turn is `busy`. A process opens up to four more connections.
    - libpq's options work, such as several hosts with `target_session_attrs=read-write`. The defaults
      `connect_timeout=10`, `keepalives_idle=10`, `keepalives_interval=5`, `keepalives_count=3` and
      `tcp_user_timeout=25000` notice a vanished server in 25 s. A password is kept out of messages.

    PostgreSQL needs no extension or superuser. Commits use `synchronous_commit=on`, unless the default is
    `remote_apply`, and the clock is the database's. Processes learn of others' writes by `NOTIFY` and a poll
    every second. Behind a pooler they poll every 100 ms and prepare no statements. SQLite uses a write-ahead
    log with `synchronous=FULL`, and is polled every 10 to 50 ms while anyone waits.

    If PostgreSQL stops answering, a call is `unavailable` after 13 s, a `wait` 3 s after its own time, and
    `/readyz` after 3 s. A rebuild or a change of settings allows 2 minutes, and erasing 10 s plus a second
    for each MiB. A commit takes up to 25 s to say `outcome_unknown`; after a broken connection, the process
    tries for 5 s to look it up. A process that freezes in a rebuild, a change of settings or the middle of a
    statement loses the lock after 30 s. One that freezes in a read makes erasing and rebuilding `busy`.

    An S3 URL takes `endpoint` and `region`, by default the environment's at `init`, and `addressing`:
    `virtual`, or `path`, the default with an endpoint. `init` tries the bucket, then gives the board a random
    prefix. Artifacts go up in parts of 8 MiB. A server that starts deletes objects over an hour old that no
    event owns. Allow:

    - `s3:PutObject`, `s3:GetObject`, `s3:DeleteObject` and `s3:ListBucket`, always.
    - `s3:AbortMultipartUpload`, `s3:ListBucketMultipartUploads` and `s3:ListMultipartUploadParts`, to clear
      broken uploads.
    - `s3:ListBucketVersions` and `s3:DeleteObjectVersion`, to erase in a bucket with versions.

    A new board's folder is open only to its owner. In a folder that you made, the group can read its data
    too.
    """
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
    with input_files.reading(file) as stream, output.progress_bar("Replaying") as progress:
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
