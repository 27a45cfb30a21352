"""The journal, its one write path, and the protocols that features plug into.

Policies, projections and plug-ins import only the names exported here. The modules behind them are private.
"""

from typing import TYPE_CHECKING

from tallyboard.kernel import limits
from tallyboard.kernel.artifacts import Artifact, Swept
from tallyboard.kernel.artifacts import load as load_artifact
from tallyboard.kernel.cache import Cache
from tallyboard.kernel.canonical import compact_json
from tallyboard.kernel.chain import cursor as make_cursor
from tallyboard.kernel.chain import seq_of as cursor_seq
from tallyboard.kernel.cron import next_turn as next_cron_turn
from tallyboard.kernel.erasure import ERASED as CONTENT_ERASED
from tallyboard.kernel.event import AUDITORS, Draft, Event, EventType
from tallyboard.kernel.journal import ERASED, cursor_at
from tallyboard.kernel.journal import event as read_event
from tallyboard.kernel.journal import events as read_events
from tallyboard.kernel.journal import head as journal_head
from tallyboard.kernel.journal import position as cursor_position
from tallyboard.kernel.journal import text as read_text
from tallyboard.kernel.journal import without_text as events_without_text
from tallyboard.kernel.journal import words as event_text
from tallyboard.kernel.protocols import Decision, ExtensionPoint, Projection, Setting
from tallyboard.kernel.refusal import Action, Refusal, Remedy, clip, listing, quote, suggest
from tallyboard.kernel.rules import Context, Policy
from tallyboard.kernel.scope import ALL_TOPICS, BOARD, Caller, Pattern, Scope, Topics, is_word, parse_topic
from tallyboard.kernel.settings import CHANGED as SETTING_CHANGED
from tallyboard.kernel.settings import CREATED as BOARD_CREATED
from tallyboard.kernel.settings import SWITCH as POLICY_PREFIX
from tallyboard.kernel.settings import Changed as SettingChanged
from tallyboard.kernel.settings import identity as board_identity
from tallyboard.kernel.settings import value as setting_value
from tallyboard.kernel.storage import Db, Row, Store, Table, View, index_key, marks, scalar

__all__ = [
    "ALL_TOPICS",
    "AUDITORS",
    "BOARD",
    "BOARD_CREATED",
    "CONTENT_ERASED",
    "ERASED",
    "POLICY_PREFIX",
    "SETTING_CHANGED",
    "Action",
    "Artifact",
    "Cache",
    "Caller",
    "Context",
    "Db",
    "Decision",
    "Draft",
    "Event",
    "EventType",
    "ExtensionPoint",
    "PastView",
    "Pattern",
    "Policy",
    "Projection",
    "Refusal",
    "Remedy",
    "Row",
    "Scope",
    "Setting",
    "SettingChanged",
    "Store",
    "Swept",
    "Table",
    "Topics",
    "View",
    "board_identity",
    "clip",
    "compact_json",
    "cursor_at",
    "cursor_position",
    "cursor_seq",
    "event_text",
    "events_without_text",
    "index_key",
    "is_word",
    "journal_head",
    "limits",
    "listing",
    "load_artifact",
    "make_cursor",
    "marks",
    "next_cron_turn",
    "parse_topic",
    "quote",
    "read_event",
    "read_events",
    "read_text",
    "scalar",
    "setting_value",
    "suggest",
]

if TYPE_CHECKING:
    from tallyboard.kernel.past.view import PastView
else:

    def __getattr__(name: str) -> object:
        """It needs SQLite and the write path, which a program that only asks a board has no use for."""
        if name != "PastView":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from tallyboard.kernel.past.view import PastView

        return PastView
