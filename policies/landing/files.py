"""The files of a change, as a list of bounded length."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tallyboard.kernel import limits
from tallyboard.projections.paths import keys

# Folders with this many go first, so that a vendored tree does not blur the few files beside it.
_CROWDED = 100


def fold(files: Iterable[str], most: int = limits.LANDED_FILES) -> list[str]:
    """Sorted. If they are too many, the deepest and fullest folders stand for their files, as `folder/`."""
    names = set(files)
    deepest = max((name.count("/") for name in names), default=0)
    for least in (_CROWDED, 2):
        for depth in range(deepest, 0, -1):
            if len(names) <= most:
                return sorted(names)
            folders = defaultdict(list)
            for name in sorted(names):
                if len(parts := name.split("/")) > depth:
                    folders["/".join(parts[:depth]) + "/"].append(name)
            for folder, inside in sorted(folders.items(), key=lambda item: -len(item[1])):
                if len(names) > most and len(inside) >= least:
                    names.difference_update(inside)
                    names.add(folder)
    return sorted(names) if len(names) <= most else ["./"]


def outside(rule: keys.Rule, paths: Sequence[str], files: Iterable[str]) -> list[str]:
    """A task that names no path has no bounds to leave."""
    allowed = rule.keys(path for path in paths if not keys.is_named(path))
    if not allowed:
        return []
    keyed = ((name, rule.key(f"./{name}" if keys.is_named(name) else name)) for name in files)
    return [name for name, key in keyed if allowed.isdisjoint((key, *keys.above(key)))]
