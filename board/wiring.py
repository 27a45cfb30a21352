"""The only list of what is built in."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from tallyboard.board.dispatch.dispatcher import ENTRY_POINTS
from tallyboard.kernel import EventType, Policy
from tallyboard.kernel.protocols import Provision
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.rules import Catalog

# Modules, in the order that they apply events, react to them, and are listed to a model.
_PROJECTIONS = (
    "grants",
    "agents",
    "refusals",
    "leases",
    "tasks.apply",
    "tasks.backlog",
    "tasks.imports",
    "tasks.plans",
    "gates",
    "schedules",
    "entries.apply",
    "search.index",
    "search.tasks",
    "search.vectors",
    "paths.apply",
    "mail.apply",
    "threads",
    "peers.apply",
    "trust.apply",
    "reviews",
    "quotas",
    "landing.apply",
    "spend.apply",
    "spend.budgets",
)
_POLICIES = (
    "access",
    "leases",
    "tasks.releasing",
    "tasks.readiness",
    "tasks.imports.finishing",
    "gates",
    "schedules",
    "entries",
    "paths.claiming",
    "paths.with_tasks",
    "threads",
    "mail",
    "peers.outgoing",
    "tasks.notices",
    "tasks.questions",
    "landing.inspection",
    "landing.entering",
    "spend.recording",
    "spend.budgets",
)
# On until the operator switches them off, like a plug-in's policy once it is on.
_GOVERNANCE = ("verdicts", "doubt", "review", "curation", "schemas", "secrets", "quotas")
_OPERATIONS = (
    "brief",
    "agents",
    "tasks.status",
    "wait",
    "tasks.planning",
    "tasks.importing",
    "tasks.exporting",
    "tasks.claiming",
    "tasks.releasing",
    "gates",
    "schedules",
    "run_end",
    "entries.write",
    "entries.read",
    "entries.listing",
    "entries.search",
    "paths",
    "mail.send",
    "mail.read",
    "peers",
    "hooks",
    "reviews",
    "landing.claims",
    "landing.commands",
    "landing.queue",
    "landing.views",
    "spend.reporting",
    "spend.views",
    "trust",
    "curation",
    "schemas",
    "policies",
    "journal",
    "erasure",
    "why",
    "needs.query",
    "needs.sources",
    "report",
    "grants",
    "settings",
)
_PAGE_OPERATIONS = (
    "page.overview",
    "page.tasks",
    "page.timeline",
    "page.completion",
    "page.agents",
    "page.journal",
)


def _collect(package: str, modules: Sequence[str], name: str) -> list[Any]:
    return [getattr(import_module(f"tallyboard.{package}.{module}"), name) for module in modules]


def _provided(modules: Sequence[str]) -> list[Provision]:
    return [provision for found in _collect("board.operations", modules, "PROVIDES") for provision in found]


def page_operations() -> list[str]:
    return [provision.value.name for provision in _provided(_PAGE_OPERATIONS)]


@cache
def catalog() -> Catalog:
    """What is built in, and the plug-ins that are installed. A plug-in is imported once it is switched on."""
    provides = _provided((*_OPERATIONS, *_PAGE_OPERATIONS))
    operations = Policy("operations", "The built-in tools and commands.", provides=provides)
    plugins: dict[str, Callable[[], Policy]] = {
        point.name: partial(_load, point) for point in entry_points(group=ENTRY_POINTS)
    }
    plugins |= {name: partial(_built_in, name) for name in _GOVERNANCE}
    required = (*_collect("policies", _POLICIES, "POLICY"), operations)
    return Catalog(
        _collect("projections", _PROJECTIONS, "PROJECTION"), required, plugins, frozenset(_GOVERNANCE)
    )


def event_type(name: str) -> EventType[Any]:
    """Any built-in event type, by its name."""
    return load_rules(catalog()).types[name]


def _built_in(name: str) -> Policy:
    policy: Policy = _collect("policies.governance", [name], "POLICY")[0]
    return policy


def _load(point: EntryPoint) -> Policy:
    policy: Any = point.load()
    if not isinstance(policy, Policy) or policy.name != point.name:
        raise TypeError(f"{point.value} is not a Policy named {point.name}")
    return policy
