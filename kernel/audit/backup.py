"""Copying a board that is in use into a new folder, verifying it on the way."""

import asyncio
import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from tallyboard.kernel import artifacts, disk, erasure, journal, limits, schema
from tallyboard.kernel.audit import copy_marks
from tallyboard.kernel.audit.check import Anchor, ChainCheck, fault
from tallyboard.kernel.audit.verify import Checked, Verified, parsed, read_artifact, replay_checked
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.replay import Progress
from tallyboard.kernel.rules import Catalog
from tallyboard.kernel.storage import Db, Store
from tallyboard.kernel.stores.sqlite.store import SqliteStore


async def backup(
    source: Store,
    folder: Path,
    catalog: Catalog,
    anchors: Sequence[Anchor] = (),
    progress: Progress | None = None,
    set_aside: Path | None = None,
) -> Verified:
    """The copy is an SQLite board, whatever the source. It has its name only once it is whole.

    With `set_aside`, the folder that has the name until then is moved there.
    """
    if folder.is_relative_to(source.location):
        raise Refusal("invalid", f"{folder} is in the board's own folder. Name a folder elsewhere.")
    if not set_aside and os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise Refusal("conflict", f"{folder} is taken, and a backup overwrites nothing. Name a new folder.")
    with copy_marks.partial_folder(folder) as partial:
        (partial / ".gitignore").write_text("*\n")
        copy = SqliteStore(partial, create=True)
        try:
            found = _fill(copy, str(folder), source, catalog, ChainCheck(None, anchors), progress)
        finally:
            await copy.close()
        # Where an interrupt arrived meanwhile, this is where it takes effect.
        await asyncio.sleep(0)
        if set_aside:
            folder.rename(set_aside)
        partial.rename(folder)
    disk.sync_path(folder.parent)
    return found


def _fill(
    copy: Store, location: str, source: Store, catalog: Catalog, check: ChainCheck, progress: Progress | None
) -> Verified:
    with copy.writing(limits.LOCK_WAIT_S, bulk=True) as db:
        rules = load_rules(catalog)
        journal.create(db)
        copy_marks.mark(db, location)
        schema.create(db, rules)
        replay_checked(db, rules, _copied(db, copy, source, check), check, 0, progress)
        schema.follow_switches(db, catalog)
    # Text that was copied and then erased must leave the copy's files too.
    erasure.finish(copy)
    return Verified(check.head.seq, check.head.cursor, check.erased)


def _copied(db: Db, copy: Store, source: Store, check: ChainCheck) -> Checked:
    """Holds no snapshot, which would keep erasures waiting.

    It goes on to the latest event instead, so that whatever it found erased has its `content.erased`.
    """
    behind, vanished = True, set[int]()
    while behind:
        with source.reading() as view:
            batch = list(islice(journal.records(view, check.head.seq), journal.BATCH))
        behind = len(batch) == journal.BATCH
        for record in batch:
            fields = parsed(record, check)
            sha256 = check.feed(record, fields)
            if sha256 is not None:
                artifact = artifacts.Artifact(fields["data"]["artifact"], sha256)
                if not read_artifact(source, record.seq, artifact, copy.artifacts.put):
                    # The erasure that took it is further on, and will take the text from the copy.
                    behind = True
                    vanished.add(record.seq)
            if fields["type"] == erasure.ERASED.name:
                vanished.difference_update(fields["data"]["seqs"])
            journal.append(db, record)
            yield record, fields
    check.finish()
    if vanished:
        raise fault(min(vanished), "its text and artifact are gone, but were not erased")
