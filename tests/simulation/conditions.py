"""A write that names what it expects, as the web board's do, succeeds only while that holds."""

from tests.simulation.checks import Check, require


class Conditions:
    def __init__(self, model):
        self._model = model

    def judge(self, call, reply):
        """A call that succeeded, by the model as it stood before."""
        model, given = self._model, call.arguments
        task = model.tasks.get(given.get("id", given.get("target")))
        found = {}
        if task:
            found = {"if_state": model.state(task), "holder": task.holder}
            is_unchanged = task.changed <= int(given.get("unchanged_since", task.changed))
            require(is_unchanged, Check.CONDITION, task, "has changed before", call)
        elif call.tool in ("open_gate", "close_gate") and reply["changed"]:
            found = {"if_seq": model.gate_seqs.get(given["name"], 0)}
        elif call.tool in ("add_schedule", "remove_schedule"):
            one = model.schedules.live.get(given["name"])
            found = dict.fromkeys(("if_seq", "replace_seq"), one and one.seq)
        elif call.tool == "take_back_paths" and "unchanged_since" in given:
            taken = [model.paths[claim][0] for claim in model.in_the_way("operator", given["paths"])]
            is_unchanged = max(taken, default=0) <= int(given["unchanged_since"])
            require(is_unchanged, Check.CONDITION, taken, "were taken by", call)
        for name, value in found.items():
            require(given.get(name, value) == value, Check.CONDITION, name, "is", value, "at", call)
