"""Making a board from an export, all or nothing."""

from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

from tallyboard.kernel import erasure, journal, limits, schema
from tallyboard.kernel.artifacts import router
from tallyboard.kernel.artifacts.s3_url import S3Url
from tallyboard.kernel.audit import copy_marks
from tallyboard.kernel.audit.check import ChainCheck
from tallyboard.kernel.audit.export_reader import Exported
from tallyboard.kernel.audit.verify import Checked, Verified, replay_checked
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.replay import Progress
from tallyboard.kernel.rules import Catalog
from tallyboard.kernel.storage import Db, Store
from tallyboard.kernel.stores import errors


def restore(
    file: BinaryIO,
    store: Store,
    catalog: Catalog,
    against: str | None = None,
    progress: Progress | None = None,
    bucket: S3Url | None = None,
) -> Verified:
    kept: list[str] = []

    def keep(artifact: str, chunks: Iterable[bytes]) -> None:
        kept.append(artifact)
        store.artifacts.put(artifact, chunks)

    occupied = False
    try:
        check = ChainCheck(against)
        with store.writing(limits.LOCK_WAIT_S, bulk=True) as db:
            occupied = journal.exists(db)
            if occupied:
                raise Refusal(
                    "conflict",
                    f"{store.location} already holds a board, and a journal is never overwritten. "
                    "Replay into a new location, or move that board away first.",
                )
            rules = load_rules(catalog)
            journal.create(db)
            copy_marks.mark(db, store.location)
            if bucket is not None:
                router.of(store).save_bucket(db, bucket)
            schema.create(db, rules)
            replay_checked(db, rules, _appended(db, Exported(file, check, keep)), check, 0, progress)
            schema.follow_switches(db, catalog)
    except BaseException as error:
        if not occupied and not (isinstance(error, Refusal) and error.code in ("busy", "outcome_unknown")):
            with suppress(Refusal):
                for artifact in kept:
                    store.artifacts.delete(artifact)
            store.discard()
        raise
    with errors.after("The board was made, and the next process that opens it will tidy its files."):
        erasure.finish(store)
    return Verified(check.head.seq, check.head.cursor, check.erased)


def _appended(db: Db, checked: Checked) -> Checked:
    for record, fields in checked:
        journal.append(db, record)
        yield record, fields
