"""The simulation's verdicts, and those that a call needs when all that is known of it is its reply."""

from tests.simulation.checks import Check, require
from tests.simulation.model import FINISHED
from tests.simulation.verdicts import Verdicts


class Replies(Verdicts):
    def judge_unwritten(self, viewer, call):
        """A read, a refusal, or a write that found nothing to do, by the model as it stands."""
        model, given, reply = self._model, call.arguments, call.reply
        self._agree(reply.get("mail", 0), len(model.unread(viewer.name)))
        if hasattr(self, f"_after_{call.tool}"):
            self._agree(call.outcome, "ok")
            self.judge_read(viewer, call, reply)
            return
        self.judge_write(self.foresee(viewer, call) or ({"ok"}, {}), reply)
        match call.tool, call.outcome:
            case "claim_task", "ok":
                self._agree(reply["task"].get("already_held"), True)
            case "claim_task", "held" if "holder" in reply:
                task = model.tasks[given["id"]]
                self._agree((task.phase, task.holder), ("claimed", reply["holder"]))
            case "release_task", "ok":
                self._agree(model.attempts[given["fence"]][2], given["outcome"])
            case "release_task", "stale_claim":
                self._agree(reply["state"], model.state(model.tasks[given["id"]]))
            case "claim_paths", "ok":
                fences = {model.paths.get((viewer.name, path, None), (0,))[0] for path in given["paths"]}
                self._agree((0 in fences, max(fences)), (False, reply["fence"]))
            case "update_state", "conflict":
                self._agree(reply["version"], len(model.entries[given["uri"]]))

    def _agree(self, told, expected):
        require(told == expected, Check.REPLY, told, "is not", expected)

    def _before_edit_task(self, viewer, given):
        state = self._model.state(self._model.tasks[given["id"]])
        return {"ok" if state == given["if_state"] else "conflict"}, {}

    def _before_release_paths(self, viewer, given):
        own = (claim for claim in self._model.paths if claim.holder == viewer.name and not claim.task)
        return {"ok"}, {"released": len([*own])}

    def _after_wait(self, viewer, given, reply):
        model = self._model
        if given["until"] == ["mail"]:
            is_met = bool(model.unread(viewer.name))
        else:
            is_met = all(model.state(model.tasks[name]) in FINISHED for name in given["ids"])
        self._agree(reply["reason"] != "deadline", is_met)
