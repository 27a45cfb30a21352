import random
from contextlib import suppress

import pytest

from tallyboard.kernel.storage import Table
from tallyboard.kernel.stores import memo, open_store

READS = (
    "SELECT k, v FROM a WHERE k = ?",
    "SELECT k FROM b WHERE k >= ? ORDER BY k",
    "SELECT count(*) FROM a WHERE k <= ?",
    "SELECT * FROM a WHERE k = ?",
    "SELECT b.* FROM b WHERE k = ?",
    "SELECT k FROM a NATURAL JOIN b WHERE k >= ? ORDER BY k",
    "SELECT k FROM a WHERE W > ? ORDER BY k",
    "SELECT max(v) FROM B WHERE k <> ?",
    "SELECT a.k FROM a, b WHERE a.k = b.k AND a.k >= ? ORDER BY 1",
    "SELECT a.k, b.v FROM a LEFT JOIN b ON a.k = b.k WHERE a.k = ?",
    "SELECT k FROM a WHERE k = ? UNION SELECT k FROM b ORDER BY 1",
    "SELECT k FROM a WHERE k >= ? AND NOT EXISTS (SELECT 1 FROM b WHERE b.k = a.k) ORDER BY k",
)
WRITES = (
    "INSERT INTO {} VALUES (?, 0, 0) ON CONFLICT (k) DO UPDATE SET v = {}.v + 1",
    "UPDATE {} SET v = v + 1 WHERE k = ?",
    "UPDATE {} SET v = coalesce(v, 0), W = 3 - w WHERE k = ?",
    "UPDATE {} SET v = v, (w) = (SELECT 3 - w) WHERE k = ?",
    'UPDATE {} SET v = v, "w" = 3 - w WHERE k = ?',
    "DELETE FROM {} WHERE k >= ?",
    "delete from {} where k = ?",
    "DELETE FROM {} WHERE k <= ?",
)


class Abort(Exception):
    pass


@pytest.mark.parametrize("room", [2048, 19])
async def test_the_writer_never_remembers_what_is_no_longer_true(new_location, monkeypatch, room):
    monkeypatch.setattr(memo, "_STATEMENTS", room)
    location, rng = new_location(), random.Random(room)
    stores = [open_store(location, create=True) for _ in range(2)]
    with stores[0].writing(1) as db:
        for name in "ab":
            db.create(Table(name, "k INTEGER, v INTEGER, w INTEGER", "k"))
    for _ in range(300):
        with suppress(Abort), rng.choices(stores, (4, 1))[0].writing(1) as db:
            db.run("SAVEPOINT s")
            for _ in range(rng.randrange(40)):
                k, luck = rng.randrange(3), rng.random()
                if luck < 0.8:
                    sql = rng.choice(READS)
                    true = list(db.stream(sql, k))
                    assert (db.all(sql, k), db.one(sql, k)) == (true, next(iter(true), None)), sql
                elif luck < 0.9:
                    db.run(rng.choice(WRITES).replace("{}", rng.choice("ab")), k)
                elif luck < 0.95:
                    db.many(rng.choice(WRITES).replace("{}", rng.choice("ab")), [(k,)])
                elif luck < 0.96:
                    db.all("INSERT INTO a VALUES (?, 0, 0) ON CONFLICT (k) DO NOTHING RETURNING k", k)
                elif luck < 0.99:
                    db.run("ROLLBACK TO SAVEPOINT s")
                else:
                    raise Abort
    for store in stores:
        await store.close()
