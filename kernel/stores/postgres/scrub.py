"""Rewrites the tables that held erased text. PostgreSQL's own log and backups are out of reach."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from tallyboard.kernel import journal, limits
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import scalar
from tallyboard.kernel.stores.fulltext import TextSearch
from tallyboard.kernel.stores.postgres.connection import PostgresConnection

_WAIT_S = 2
# The server says nothing while it rewrites a table, so the time limit goes by the table's size.
_SLOWEST_BYTES_A_SECOND = limits.MIB
# Texts, artifacts, and whatever a projection has made of them.
_WITH_BYTES = """SELECT DISTINCT table_name FROM information_schema.columns JOIN pg_indexes
    ON schemaname = table_schema AND indexname = table_name || '_pkey'
    WHERE table_schema = current_schema() AND data_type = 'bytea' AND table_name <> ? ORDER BY 1"""
_NEXT_TRANSACTION = "SELECT CAST(CAST(pg_snapshot_xmax(pg_current_snapshot()) AS xid) AS TEXT)"
# A rewrite keeps every row that an older snapshot could see, a replica's included. This query's own
# snapshot stands for the transactions that are open in other databases.
_OLDER_SNAPSHOT = """
    SELECT 1 FROM (
        SELECT backend_xmin FROM pg_stat_activity WHERE datname = current_database() OR datname IS NULL
        UNION ALL SELECT xmin FROM pg_replication_slots
    ) AS held (oldest) WHERE age(oldest) > age(CAST(? AS xid))"""


def scrub(transaction: Callable[[], AbstractContextManager[PostgresConnection]]) -> bool:
    with transaction() as db:
        tables = [name for (name,) in db.all(_WITH_BYTES, journal.JOURNAL.name)] + TextSearch.names(db)
        after = scalar(db, _NEXT_TRANSACTION)
    give_up_at = time.monotonic() + _WAIT_S
    while True:
        with transaction() as db:
            if not db.one(_OLDER_SNAPSHOT, after):
                break
        if time.monotonic() > give_up_at:
            return False
        time.sleep(0.05)
    try:
        for table in tables:
            with transaction() as db:
                size = scalar(db, "SELECT pg_total_relation_size(CAST(? AS TEXT))", table)
                db.wire.timeout_s = limits.LOCK_WAIT_S + size / _SLOWEST_BYTES_A_SECOND
                db.run(f"SET LOCAL lock_timeout = {_WAIT_S * 1000}")
                # What VACUUM FULL does, but allowed in a transaction.
                db.run(f"CLUSTER {table} USING {table}_pkey")
    except Refusal as refusal:
        if refusal.code != "busy":
            raise
        return False
    return True
