"""From an open transaction to the context in which policies and queries see the board."""

from tallyboard.kernel import chain, journal, schema, settings
from tallyboard.kernel.clock import BoardTime
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.rules import Catalog, Context, Rules
from tallyboard.kernel.scope import BOARD
from tallyboard.kernel.storage import Connection


class Present:
    """Keeps the rules for as long as the settings and the shape of the projections stay the same."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.time = BoardTime()
        # Of this process's last commit, which spares parsing that event again.
        self.likely_head = chain.NO_HEAD
        self._known: tuple[str | None, Rules] = (None, load_rules(catalog))

    @property
    def last_rules(self) -> Rules:
        return self._known[1]

    def rules(self, db: Connection) -> Rules:
        shape, rows = schema.fingerprint(db), settings.rows(db)
        known_shape, rules = self._known
        if shape != known_shape or rows != rules.setting_rows:
            rules = load_rules(self.catalog, rows)
            schema.refuse_if_newer(db, rules)
            if not schema.is_current(db, rules):
                raise Refusal(
                    "unavailable",
                    "This board's projections were built by other code than this process runs. "
                    "Restart it, or run `tallyboard rebuild`.",
                )
            self._known = (shape, rules)
        return rules

    def context(self, db: Connection, seen_ms: int | None = None) -> tuple[Context, bool]:
        """Also gives whether the clock has been set back since the last event."""
        rules, head = self.rules(db), journal.head(db, self.likely_head)
        seen_ms = self.time.latest_ms if seen_ms is None else seen_ms
        now = self.time.read(head, db.wall_ms(), seen_ms)
        return Context(db, BOARD, now.board_ms, now.wall_ms, head, rules, []), now.set_back
