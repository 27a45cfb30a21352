"""An event in a few words, as its actor's deed."""

from collections.abc import Callable, Mapping
from typing import Any

from tallyboard.kernel import Event
from tallyboard.kernel.refusal import listing

Data = Mapping[str, Any]

_RELEASES = {
    "released": "released {paths}",
    "task": "released {paths} with the task",
    "expired": "took {paths} from {holder}, whose claim had run out",
    "forced": "took {paths} from {holder} by force",
}
_VOTES = {"endorse": "endorsed", "contest": "contested", "withdraw": "withdrew the vote on"}


def _versions(keys: list[list[Any]]) -> str:
    return listing(f"{uri}@{version}" for uri, version in keys)


def _value(value: Any) -> str:
    return "none" if value in (None, []) else listing(value) if isinstance(value, list) else str(value)


def _with(data: Data, *names: str) -> str:
    shown = [f"{name} {_value(data[name])}" for name in names if data.get(name)]
    return f" ({'; '.join(shown)})" if shown else ""


def _taken(data: Data) -> str:
    return f", taking it from {data['holder']}" if "holder" in data else ""


def _edited(data: Data) -> str:
    changes = [f"the {name}" for name in data.get("rewrites", ())]
    plain = ("priority", "after", "assignee", "labels", "paths")
    changes += [f"{name} to {_value(data[name])}" for name in plain if name in data]
    return f"changed {', '.join(changes)}"


def _written(data: Data) -> str:
    verb = "appended" if data["base"] < data["version"] else "stored" if data.get("from_file") else "wrote"
    return f"{verb} {data['uri']}@{data['version']}" + _with(data, "tokens")


def _claimed_paths(data: Data) -> str:
    task = f" with task {data['task']}" if "task" in data else ""
    return f"claimed {listing(data['paths'])}{' as shared' * data.get('shared', False)}{task}"


_SENTENCES: dict[str, Callable[[Data], str]] = {
    "task.added": lambda d: f"added {d['id']}" + _with(d, "after", "parent", "assignee", "inputs", "paths"),
    "task.edited": _edited,
    "task.linked": lambda d: f"linked {d['id']} to other topics" + _with(d, "after", "inputs", "results"),
    "task.ready": lambda d: f"made {d['id']} ready",
    "task.blocked": lambda d: f"blocked {d['id']} again",
    "task.delay_passed": lambda d: "ended its delay",
    "task.claimed": lambda d: (
        f"{'resumed' if d.get('resumed') else 'claimed'} {d['id']}" + _with(d, "attempt", "fence")
    ),
    "task.progressed": lambda d: "noted progress",
    "task.done": lambda d: (
        f"finished {d['id']}" + _with(d, "results") if "fence" in d else f"accepted {d['id']} as done"
    ),
    "task.submitted": lambda d: f"sent {d['id']} to review" + _with(d, "results"),
    "task.reviewed": lambda d: f"{_VOTES[d['verdict']]} the work",
    "task.attempt_failed": lambda d: f"failed at {d['id']}",
    "task.deferred": lambda d: (
        f"reported {d['id']} done ahead of its prerequisites, so it waits"
        if "fence" in d
        else f"took {d['id']} out of review, to wait for its prerequisites"
    ),
    "task.checks_queued": lambda d: f"began to check the tasks that depend on {d['id']}, in batches",
    "task.checks_taken": lambda d: "checked the readiness of a batch of tasks",
    "task.import_held": lambda d: f"imported a batch of {len(d['ids'])} task(s)",
    "task.import_ended": lambda d: f"{d['outcome']} an import",
    "task.import_released": lambda d: f"let {len(d['ids'])} imported task(s) go",
    "task.import_marked_done": lambda d: f"noted that the plan has {listing(d['ids'])} as done",
    "task.returned": lambda d: f"returned {d['id']}",
    "task.parked": lambda d: f"parked {d['id']} for a planner",
    "task.expired": lambda d: (
        f"took {d['id']} from {d['holder']}, whose claim "
        + ("was never confirmed" if d.get("lapsed") else "had run out")
    ),
    "task.reported_late": lambda d: f"reported {d['outcome']} after losing the claim",
    "task.failed": lambda d: "used up its last attempt",
    "task.cancelled": lambda d: f"cancelled {d['id']}" + _taken(d),
    "task.reopened": lambda d: f"reopened {d['id']}" + _taken(d),
    "entry.written": _written,
    "entry.linked": lambda d: (
        f"linked {d['src']}@{d['src_version']} {d['rel']} {d['dst']}@{d['dst_version']}"
    ),
    "entry.handed_over": lambda d: f"was handed {_versions(d['versions'])} for task {d['task']}",
    "entry.went_stale": lambda d: f"marked {_versions(d['versions'])} stale",
    "entry.spared": lambda d: f"spared {_versions(d['versions'])}, as still depended on",
    "entry.archived": lambda d: f"archived {_versions(d['versions'])}",
    "entry.pinned": lambda d: "pinned it" if d["pinned"] else "unpinned it",
    "trust.voted": lambda d: f"{_VOTES[d['vote']]} {d['uri']}@{d['version']}",
    "trust.settled": lambda d: f"{d['verdict'] or 'withdrew the verdict on'} {d['uri']}@{d['version']}",
    "trust.doubted": lambda d: f"put {_versions(d['versions'])} in doubt, through {_versions([d['root']])}",
    "trust.deferred": lambda d: f"noted how far the doubt from {_versions([d['root']])} has spread",
    "trust.restored": lambda d: f"lifted the doubt that came from {_versions([d['root']])}",
    "paths.claimed": _claimed_paths,
    "paths.queued": lambda d: f"queued for {listing(d['paths'])}",
    "paths.left_queue": lambda d: f"ended the wait of {d['agent']}",
    "paths.handed_over": lambda d: f"passed {listing(d['paths'])} to {d['holder']}, next in the queue",
    "paths.released": lambda d: _RELEASES[d["why"]].format(paths=listing(d["paths"]), holder=d["holder"]),
    "call.refused": lambda d: f"was refused {d['operation']}: {d['error']}",
}


def sentence(event: Event[Any]) -> str:
    """A plug-in's event is given by its type."""
    say = _SENTENCES.get(event.type)
    if say is None:
        return event.type
    return say(event.data) + ", from the same process as its author" * ("same_process" in event.data)
