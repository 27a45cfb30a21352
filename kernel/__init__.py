"""The journal, its one write path, and the protocols that features plug into.

The names exported here are what a plug-in needs. The modules behind them are private.
"""

from tallyboard.kernel.cache import Cache
from tallyboard.kernel.event import Draft, Event, EventType
from tallyboard.kernel.protocols import Decision, ExtensionPoint, Projection, Setting
from tallyboard.kernel.refusal import Action, Refusal, Remedy
from tallyboard.kernel.rules import Context, Policy
from tallyboard.kernel.scope import Caller, Scope, Topics
from tallyboard.kernel.storage import Db, Table, View

__all__ = [
    "Action",
    "Cache",
    "Caller",
    "Context",
    "Db",
    "Decision",
    "Draft",
    "Event",
    "EventType",
    "ExtensionPoint",
    "Policy",
    "Projection",
    "Refusal",
    "Remedy",
    "Scope",
    "Setting",
    "Table",
    "Topics",
    "View",
]
