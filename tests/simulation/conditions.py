"""A write that names what it expects, as the web board's do, succeeds only while that holds."""

from tests.simulation.checks import Check, require


class Conditions:
    def __init__(self, model):
        self._model = model

    def judge(self, call, reply):
        """A call that succeeded, by the model as it stood before."""
        model, given = self._model, call.arguments
        task = model.tasks.get(given.get("id", given.get("target")))
        found, seen = {}, int(given.get("unchanged_since", str(len(model.events))).partition(".")[0])
        if task:
            found = {"if_state": model.state(task), "holder": task.holder}
            require(task.changed <= seen, Check.CONDITION, task, "has changed before", call)
        elif call.tool in ("open_gate", "close_gate") and reply["changed"]:
            found = {"if_seq": model.gate_seqs.get(given["name"], 0)}
        elif call.tool in ("add_schedule", "remove_schedule"):
            one = model.schedules.live.get(given["name"])
            found = dict.fromkeys(("if_seq", "replace_seq"), one and one.seq)
        elif call.tool == "take_back_paths":
            taken = [model.paths[claim][0] for claim in model.in_the_way("operator", given["paths"])]
            require(max(taken, default=0) <= seen, Check.CONDITION, taken, "were taken by", call)
        for name, value in found.items():
            require(given.get(name, value) == value, Check.CONDITION, name, "is", value, "at", call)
