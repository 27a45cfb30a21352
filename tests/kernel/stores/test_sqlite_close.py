import asyncio
import threading

import pytest

from tallyboard.kernel import Refusal
from tallyboard.kernel.stores.sqlite.store import SqliteStore


async def test_closing_waits_for_a_write_that_a_cancelled_call_left_in_its_thread(tmp_path):
    store, inside, go_on = SqliteStore(tmp_path / "board", create=True), threading.Event(), threading.Event()

    def write():
        with store.writing(10) as db:
            inside.set()
            go_on.wait()
            db.run("CREATE TABLE late (a)")

    writing = asyncio.create_task(asyncio.to_thread(write))
    await asyncio.to_thread(inside.wait)
    closing = asyncio.create_task(store.close())
    await asyncio.sleep(0)
    go_on.set()
    await asyncio.gather(writing, closing)
    with pytest.raises(Refusal, match="has closed the board"):
        store.scrub()
