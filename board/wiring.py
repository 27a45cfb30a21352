"""The only list of what is built in."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from tallyboard.board.extension_points import (
    BRIEF,
    CLAIM_REPLY,
    ENTRY_FIELDS,
    HANDOVER,
    HEALTH,
    NEEDS,
    NOTICES,
    TASK_DETAILS,
    TASK_FIELDS,
    VIEWS,
    WAITS,
)
from tallyboard.board.protocol.operation import OPERATIONS, Operation
from tallyboard.kernel import EventType, ExtensionPoint, Policy
from tallyboard.kernel.protocols import Provision
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.rules import Catalog

ENTRY_POINTS = "tallyboard.policies"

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
# Each module, with the operations and the extension points that it provides. It is imported when one of
# those is first asked for. Policies and projections are not: a board always runs them all.
_OPERATIONS: dict[str, list[str | ExtensionPoint[Any]]] = {
    "brief": ["join", "brief", BRIEF],
    "agents": [VIEWS],
    "tasks.status": ["status", VIEWS, HEALTH],
    "wait": ["wait", WAITS],
    "tasks.planning": ["add_tasks", "edit_task", "take_back_task", "finish_task"],
    "tasks.effects": ["task_effects"],
    "tasks.importing": ["import_tasks", "cancel_import"],
    "tasks.exporting": ["export_plan", "note_export"],
    "tasks.claiming": ["claim_task", "renew_task"],
    "tasks.notices": [NOTICES],
    "tasks.releasing": ["release_task"],
    "gates": ["open_gate", "close_gate", "edit_gate", "gates"],
    "needs.gates": [NEEDS],
    "schedules": ["add_schedule", "remove_schedule", "schedules"],
    "scheduled_tasks": [TASK_FIELDS],
    "run_end": ["drained"],
    "entries.write": ["update_state", "link_state"],
    "entries.read": ["get_state", HANDOVER],
    "entries.listing": ["list_keys", "history"],
    "entries.search": ["search_keys"],
    "paths": ["claim_paths", "release_paths", "take_back_paths"],
    "path_views": [VIEWS, BRIEF],
    "mail.send": ["say", "ack_mail", "resume_thread", "close_thread"],
    "mail.read": ["read_mail", "inbox", "threads", WAITS, BRIEF],
    "mail.notices": [HEALTH, NOTICES],
    "peers": ["add_peer", "remove_peer", "peers", "outbox"],
    "needs.peers": [NEEDS],
    "hooks": ["path_holders", "news", "await_mail", "whoami"],
    "reviews": ["review", "verdict", HANDOVER, WAITS, BRIEF],
    "landing.claims": [CLAIM_REPLY, TASK_FIELDS],
    "landing.commands": [
        "start_branch",
        "claim_landing",
        "release_landing",
        "begin_landing",
        "finish_landing",
        "fail_landing",
        "stop_landing",
        "resume_landing",
    ],
    "landing.queue": ["landing_queue"],
    "landing.views": [TASK_FIELDS, HANDOVER, HEALTH],
    "spend.reporting": ["report_usage"],
    "spend.budgeting": ["set_budget", "set_price"],
    "spend.views": ["spend_totals", TASK_DETAILS],
    "needs.budgets": [NEEDS],
    "trust": ["troubles", "trust"],
    "trust_fields": [ENTRY_FIELDS, TASK_FIELDS, HEALTH],
    "curation": ["survey", "curate", "pin"],
    "schemas": ["set_schema", "schemas"],
    "policies": ["policies", "set_policy", "try_policy"],
    "journal": ["events", "head"],
    "erasure": ["erase"],
    "why": ["why"],
    "needs.query": ["needs"],
    "needs.sources": [NEEDS],
    "report": ["report"],
    "grants": ["grant", "revoke", "grants"],
    "settings": ["config", "set_config"],
}
# Only operations, and only for a server, which loads them all.
_PAGE_OPERATIONS = (
    "page.overview",
    "page.attention",
    "page.spend",
    "page.schedules",
    "page.tasks",
    "page.timeline",
    "page.completion",
    "page.entry",
    "page.thread",
    "page.threads",
    "page.agents",
    "page.graph",
    "page.task",
    "page.journal",
    "page.review",
    "page.landing",
)


def _collect(package: str, modules: Sequence[str], name: str) -> list[Any]:
    return [getattr(import_module(f"tallyboard.{package}.{module}"), name) for module in modules]


@cache
def _provisions(module: str) -> Sequence[Provision]:
    found: Sequence[Provision] = _collect("board.operations", [module], "PROVIDES")[0]
    for point, _ in found:
        # A process that had not imported the module would go on without it.
        if point is not OPERATIONS and point not in _OPERATIONS.get(module, ()):
            raise ImportError(f"{module} provides {point.name!r}. Add that to its row in {__name__}.")
    return found


def _provided(point: ExtensionPoint[Any], name: str | None) -> list[Any]:
    modules = [module for module, row in _OPERATIONS.items() if (name or point) in row]
    if point is OPERATIONS and not modules:
        modules = [*_OPERATIONS, *_PAGE_OPERATIONS]
    return [value for module in modules for at, value in _provisions(module) if at is point]


def operations(name: str | None = None) -> list[Operation]:
    """Those that are built in, or the one of this name."""
    return [operation for operation in _provided(OPERATIONS, name) if name in (None, operation.name)]


def page_operations() -> list[str]:
    return [operation.name for module in _PAGE_OPERATIONS for _, operation in _provisions(module)]


@cache
def catalog() -> Catalog:
    """What is built in, and the plug-ins that are installed. A plug-in is imported once it is switched on."""
    plugins: dict[str, Callable[[], Policy]] = {
        point.name: partial(_load, point) for point in entry_points(group=ENTRY_POINTS)
    }
    plugins |= {name: partial(_built_in, name) for name in _GOVERNANCE}
    return Catalog(
        _collect("projections", _PROJECTIONS, "PROJECTION"),
        _collect("policies", _POLICIES, "POLICY"),
        plugins,
        frozenset(_GOVERNANCE),
        _provided,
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
