"""A kill leaves the system's cache intact, so no kill can show that commits reach the disk."""

import fcntl
import os
from pathlib import Path


async def test_sqlite_syncs_its_log_at_every_commit(local_world):
    await local_world.add("a")
    with local_world.kernel.store.writing(10) as db:
        found = [db.one(f"PRAGMA {name}")[0] for name in ("journal_mode", "synchronous", "fullfsync")]
    # 2 is FULL.
    assert found == ["wal", 2, 1]


async def test_every_connection_that_could_be_the_last_to_close_syncs_fully(local_world):
    store = local_world.kernel.store
    for name in ("fullfsync", "checkpoint_fullfsync", "synchronous"):
        wanted = [(2 if name == "synchronous" else 1,)]
        with store.reading() as view:
            assert view.all(f"PRAGMA {name}") == wanted
        assert await store.fetch(f"PRAGMA {name}") == wanted


async def test_an_artifact_is_synced_past_the_drives_cache_where_the_system_can(local_world, monkeypatch):
    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda fd, command: synced.append((os.fstat(fd).st_ino, command)))
    await local_world.lead.update_state(uri="a/fact/large", digest="d", body="word " * 5000)
    (artifact,) = Path(local_world.location, "artifacts").iterdir()
    assert {(artifact.stat().st_ino, 51), (artifact.parent.stat().st_ino, 51)} <= set(synced)
