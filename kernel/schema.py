"""Keeps the projections' tables in step with the code, by rebuilding them from the journal."""

import zlib
from typing import Any

import orjson

from tallyboard.kernel import journal, settings
from tallyboard.kernel.canonical import compact_json
from tallyboard.kernel.protocols import Projection
from tallyboard.kernel.refusal import NOTHING_WRITTEN, Refusal, quote
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.replay import Progress, replay
from tallyboard.kernel.rules import Catalog, Rules
from tallyboard.kernel.storage import Connection, Table, View

_STAMPS = "projections"
_CHECKSUM = "projections_crc"


def _stamp(projection: Projection, rules: Rules) -> dict[str, Any]:
    return {
        "version": projection.version,
        "events": {kind.name: kind.version for kind in projection.apply},
        "tables": [*(table.name for table in projection.tables), *projection.full_text],
        "policy": rules.owner_of(projection),
    }


def _stamps(rules: Rules) -> dict[str, Any]:
    return {projection.name: _stamp(projection, rules) for projection in rules.projections}


def shape(rules: Rules) -> str:
    """The same for rules whose projections come out the same."""
    return compact_json(_stamps(rules))


def _built(view: View) -> dict[str, Any]:
    """A damaged stamp could pass for a newer version's. It counts as none, which leads to a rebuild."""
    stored = str(journal.meta(view, _STAMPS))
    built: dict[str, Any] = orjson.loads(stored) if journal.meta(view, _CHECKSUM) == _checksum(stored) else {}
    return built


def _set_built(db: Connection, stamps: dict[str, Any]) -> None:
    stored = compact_json(stamps)
    journal.set_meta(db, _STAMPS, stored)
    journal.set_meta(db, _CHECKSUM, _checksum(stored))


def _checksum(stored: str) -> str:
    return f"{zlib.crc32(stored.encode()):08x}"


# Projections are rebuilt only in transactions that clear every cache.
@settings.CACHE
def fingerprint(view: View) -> str | None:
    """Changes whenever any process rebuilds the projections in another shape."""
    return journal.meta(view, _STAMPS)


def refuse_if_newer(view: View, rules: Rules) -> None:
    """Versions only rise: a process never writes to, or rebuilds, what newer code has built."""
    mine = _stamps(rules)
    for name, built in _built(view).items():
        own = mine.get(name)
        if built["policy"] is not None and (own is None or own["policy"] is None):
            continue
        if own is None or _is_newer(built, own):
            raise Refusal(
                "unavailable",
                f"A newer Tallyboard has upgraded this board (its {name} projection). "
                "Upgrade this installation if you have not, and restart this process.",
            )


def _is_newer(built: dict[str, Any], own: dict[str, Any]) -> bool:
    if built["version"] != own["version"]:
        return bool(built["version"] > own["version"])
    return any(version > own["events"].get(kind, 0) for kind, version in built["events"].items())


def is_current(db: Connection, rules: Rules) -> bool:
    wanted = {t.name for p in rules.projections for t in (*p.tables, *p.side_tables)}
    wanted |= {name for projection in rules.projections for name in projection.full_text}
    built = _built(db)
    return wanted <= db.tables() and all(built.get(name) == own for name, own in _stamps(rules).items())


def current_rules(db: Connection, catalog: Catalog) -> Rules:
    return load_rules(catalog, settings.rows(db) if "settings" in db.tables() else ())


def create(db: Connection, rules: Rules) -> None:
    """Replace all projections with empty ones."""
    stamps = _stamps(rules)
    for stamp in (*_built(db).values(), *stamps.values()):
        for name in stamp["tables"]:
            db.run(f"DROP TABLE IF EXISTS {name}")
    present = db.tables()
    for projection in rules.projections:
        for table in (*projection.tables, *projection.side_tables):
            if table.name not in present:
                _create(db, table, rules.owner_of(projection))
        for name in projection.full_text:
            db.create_full_text(name)
    _set_built(db, stamps)


def _create(db: Connection, table: Table, policy: str | None) -> None:
    try:
        db.create(table)
    except Exception as error:
        if policy is None or db.is_failure(error):
            raise
        raise Refusal(
            "internal",
            f"The policy {policy} has a table {table.name} that cannot be made ({quote(str(error), 200)}).",
            effect=NOTHING_WRITTEN,
            remedy="Tell its author.",
        ) from error


def rebuild(db: Connection, catalog: Catalog, progress: Progress | None = None) -> Rules:
    rules = current_rules(db, catalog)
    refuse_if_newer(db, rules)
    total = journal.head(db).seq
    while True:
        create(db, rules)
        replay(db, rules, journal.events(db), total, progress)
        # Where the settings were themselves lost, only now is it known which plug-ins are on.
        used, rules = rules, current_rules(db, catalog)
        if used.projections == rules.projections:
            return rules


def follow_switches(db: Connection, catalog: Catalog) -> Rules:
    """After a setting changed: drop what a switched-off policy brought, build what a new one brings."""
    rules = current_rules(db, catalog)
    built, mine = _built(db), _stamps(rules)
    for name, stamp in list(built.items()):
        if name not in mine and not rules.switches.get(stamp["policy"]):
            for table in built.pop(name)["tables"]:
                db.run(f"DROP TABLE IF EXISTS {table}")
    _set_built(db, built)
    return rules if is_current(db, rules) else rebuild(db, catalog)
