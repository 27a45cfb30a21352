"""The only list of what is built in, and the way from a location to an open board."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import anyio

from tallyboard.board.dispatch import Dispatcher
from tallyboard.board.files.locate import Create, Place, locate
from tallyboard.board.operations import (
    agents,
    brief,
    claims,
    finding,
    grants,
    journal,
    planning,
    reading,
    settings,
    status,
    wait,
    writing,
)
from tallyboard.kernel import Caller, Policy, Scope
from tallyboard.kernel.clock import Clock, system_clock
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.replay import Progress
from tallyboard.kernel.rules import Catalog
from tallyboard.kernel.scope import ALL_TOPICS, BOARD
from tallyboard.kernel.stores import open_store
from tallyboard.policies import access, entries, leases
from tallyboard.policies.tasks import readiness, releasing
from tallyboard.projections import agents as agents_projection
from tallyboard.projections import grants as grants_projection
from tallyboard.projections import leases as leases_projection
from tallyboard.projections import refusals as refusals_projection
from tallyboard.projections.entries import apply as entries_projection
from tallyboard.projections.search import index as search_projection
from tallyboard.projections.tasks import apply as tasks_projection

ENTRY_POINTS = "tallyboard.policies"

PROJECTIONS = (
    grants_projection.PROJECTION,
    agents_projection.PROJECTION,
    refusals_projection.PROJECTION,
    leases_projection.PROJECTION,
    tasks_projection.PROJECTION,
    entries_projection.PROJECTION,
    search_projection.PROJECTION,
)
POLICIES = (access.POLICY, leases.POLICY, releasing.POLICY, readiness.POLICY, entries.POLICY)
FEATURES = (
    brief,
    agents,
    status,
    wait,
    planning,
    claims,
    writing,
    reading,
    finding,
    journal,
    grants,
    settings,
)


@cache
def catalog() -> Catalog:
    """What is built in, and the plug-ins that are installed. A plug-in is imported once it is switched on."""
    provides = [provision for feature in FEATURES for provision in feature.PROVIDES]
    operations = Policy("operations", "The built-in tools and commands.", provides=provides)
    plugins: dict[str, Callable[[], Policy]] = {
        point.name: partial(_load, point) for point in entry_points(group=ENTRY_POINTS)
    }
    return Catalog(PROJECTIONS, (*POLICIES, operations), plugins)


def _load(point: EntryPoint) -> Policy:
    policy: Any = point.load()
    if not isinstance(policy, Policy) or policy.name != point.name:
        raise TypeError(f"{point.value} is not a Policy named {point.name}")
    return policy


@asynccontextmanager
async def open_board(
    location: str | os.PathLike[str] | None,
    place: Place,
    *,
    create: Create = "never",
    name: str | None = None,
    clock: Clock | None = None,
    progress: Progress | None = None,
) -> AsyncIterator[Dispatcher]:
    found = locate(location, place, create)
    store = await asyncio.to_thread(open_store, found, create=create != "never", clock=clock)
    dispatcher = Dispatcher(Kernel(store, catalog(), clock or system_clock), place)
    try:
        founder = Caller(Scope(ALL_TOPICS, access.OPERATOR), "operator") if create == "always" else BOARD
        new_name = None if create == "never" else name or place.project.encode(errors="replace").decode()
        await dispatcher.kernel.open(new_name, founder, progress)
        yield dispatcher
    finally:
        # Even when cancelled: a connection that is left open keeps the process from exiting.
        with anyio.CancelScope(shield=True):
            await dispatcher.close()
