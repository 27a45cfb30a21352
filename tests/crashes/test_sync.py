"""A kill leaves the system's cache intact, so no kill can show that commits reach the disk."""

from tests.support.world import World


async def test_sqlite_syncs_its_log_at_every_commit(local_world):
    await local_world.add("a")
    with local_world.kernel.store.writing(10) as db:
        found = [db.one(f"PRAGMA {name}")[0] for name in ("journal_mode", "synchronous", "fullfsync")]
    # 2 is FULL.
    assert found == ["wal", 2, 1]


async def test_postgres_syncs_every_commit_even_where_the_default_is_not_to(postgres_server, clock):
    url = f"{postgres_server.url}?board=synced&options=-csynchronous_commit%3Doff"
    async with World(url, clock) as world:
        with world.kernel.store.writing(10) as db:
            assert db.one("SHOW synchronous_commit") == ("on",)
