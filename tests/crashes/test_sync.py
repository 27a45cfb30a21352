"""A kill leaves the system's cache intact, so no kill can show that commits reach the disk."""


async def test_sqlite_syncs_its_log_at_every_commit(local_world):
    await local_world.add("a")
    with local_world.kernel.store.writing(10) as db:
        found = [db.one(f"PRAGMA {name}")[0] for name in ("journal_mode", "synchronous", "fullfsync")]
    # 2 is FULL.
    assert found == ["wal", 2, 1]
