"""Taking out the links by which a task would wait for itself, as `policies.tasks.cycles` reckons that."""

from collections.abc import Iterator
from itertools import groupby, islice

from tallyboard.board.importers.plan import Item, Plan
from tallyboard.kernel import limits

# A task, and whether this is its finish rather than its start.
_Point = tuple[Item, bool]

_POINTS_NAMED = 16


def ancestors(item: Item) -> Iterator[Item]:
    while isinstance(item.parent, Item):
        item = item.parent
        yield item


def untangle(plan: Plan) -> None:
    _make_tree(plan)
    _drop_links_within_a_family(plan)
    _break_cycles(plan)


def _make_tree(plan: Plan) -> None:
    depths: dict[Item, int] = {}
    for start in plan.items:
        chain: dict[Item, None] = {}
        above: Item | str | None = start
        while isinstance(above, Item) and above not in depths:
            if above in chain:
                plan.remark("cycle", above, "It would be part of itself, so it has no parent.")
                above.parent, above = None, start
                chain.clear()
            chain[above], above = None, above.parent
        for item in reversed(chain):
            parent = item.parent
            depths[item] = depths[parent] + 1 if isinstance(parent, Item) else 1
            if isinstance(parent, Item) and depths[item] > limits.PARENT_DEPTH:
                item.parent, depths[item] = parent.parent, limits.PARENT_DEPTH
                plan.remark(
                    "link", item, f"Tasks nest at most {limits.PARENT_DEPTH} deep, so it is moved up."
                )


def _drop_links_within_a_family(plan: Plan) -> None:
    for item in plan.items:
        above, kept = {*ancestors(item)} if item.after else (), []
        for other in item.after:
            if other is item:
                plan.remark("cycle", item, "Its dependency on itself is left out.")
            elif isinstance(other, Item) and other in above:
                plan.remark(
                    "cycle", item, f"Its dependency on {other.id} is left out, since it is part of that."
                )
            elif isinstance(other, Item) and item in ancestors(other) and not plan.is_export:
                message = f"Its dependency on {other.id} is left out: it waits for its own parts anyway."
                plan.remark("cycle", item, message)
            else:
                kept.append(other)
        item.after = kept


def _break_cycles(plan: Plan) -> None:
    """One walk, which strikes off each edge as it is cleared or cut."""
    waits: dict[_Point, list[_Point]] = {}
    for item in plan.items:
        waits[item, True] = []
        waits[item, False] = [(other, True) for other in item.after if isinstance(other, Item)]
    for item in plan.items:
        if isinstance(item.parent, Item):
            waits[item.parent, True].append((item, True))
            waits[item, False].append((item.parent, False))
    for item in plan.items:
        # Walked first, so that a cycle is shown without a detour through the children.
        waits[item, True].append((item, False))
    # From the last, so that the link that closes a cycle tends to be one that points ahead in the file.
    for item in reversed(plan.items):
        path: dict[_Point, None] = {(item, True): None}
        while path:
            point = next(reversed(path))
            if not waits[point]:
                path.popitem()
            elif not waits[target := waits[point][-1]]:
                waits[point].pop()
            elif target not in path:
                path[target] = None
            else:
                _cut(plan, path, waits, target)


def _cut(plan: Plan, path: dict[_Point, None], waits: dict[_Point, list[_Point]], closing: _Point) -> None:
    """Cuts the dependency nearest the path's end. A tree alone has no cycle, so there is one."""
    back = [*islice(reversed(path), _POINTS_NAMED)]
    loop = [closing, *reversed(back[: back.index(closing)])] if closing in back else []
    names = [name for name, _ in groupby(str(item.id) for item, _ in (*loop, closing))]
    while True:
        item, is_finish = point = next(reversed(path))
        other, to_finish = waits[point][-1]
        if to_finish and not is_finish:
            break
        path.popitem()
    waits[point].pop()
    item.after.remove(other)
    cycle = f"the cycle {' -> '.join(names)}" if loop else "a long cycle"
    plan.remark("cycle", item, f"Its dependency on {other.id} is left out, to break {cycle}.")
