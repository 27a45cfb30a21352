"""What the manual says that a call must answer, given the model as it stood before the call."""

from tests.simulation.checks import Check, require
from tests.simulation.model import HANDED_IN, covers
from tests.simulation.moves import AGENTS, KEPT, LANDING_WRITES

# The board's own failures. Nothing in a simulated run may cause one.
_FAILURES = {"internal", "damaged", "unavailable", "busy", "outcome_unknown"}
_RIGHT_OF = {
    **dict.fromkeys(("add_tasks", "edit_task", "claim_task", "release_task", "review", "say"), "work"),
    **dict.fromkeys(("update_state", "link_state", "claim_paths", "release_paths", "ack_mail"), "work"),
    **dict.fromkeys(("inbox", "threads", "trust", "grants", "config", "survey", "verification"), "audit"),
    **dict.fromkeys(("erase", "grant", "revoke", "set_config", "set_policy", "take_back_paths"), "operate"),
    **dict.fromkeys(
        ("take_back_task", "finish_task", "import_tasks", "cancel_import", "note_export"), "plan"
    ),
    **dict.fromkeys(
        ("resume_thread", "close_thread", "curate", "pin", "set_schema", "try_policy"), "operate"
    ),
    **dict.fromkeys(("schemas", "policies"), "audit"),
    **dict.fromkeys(("renew_task", "report_usage", *LANDING_WRITES), "work"),
    **dict.fromkeys(("open_gate", "close_gate", "edit_gate", "add_schedule", "remove_schedule"), "plan"),
    **dict.fromkeys(("set_budget", "set_price"), "operate"),
    "verdict": "settle",
}


def outcome(reply):
    return "ok" if reply["ok"] else reply["error"]


def judge_any(viewer, call, reply):
    """False if the caller had no right to the call, so that nothing more is to be judged."""
    require(outcome(reply) not in _FAILURES and "damaged" not in reply, Check.REPLY, reply)
    allowed = _RIGHT_OF.get(call.tool, "read") in viewer.rights
    require(allowed or not reply["ok"], Check.GRANT, viewer, "got", reply)
    return allowed


class Verdicts:
    def __init__(self, model):
        self._model = model
        # What each write of an entry added to its body, by its event.
        self.bodies = {}
        # The arguments that registered a schema, while it stands.
        self.schema = None

    def foresee(self, viewer, call):
        """The outcomes that a write may have, and fields that its reply must have. None leaves it open."""
        if call.tool in LANDING_WRITES:
            return {self._model.landings.foresee(viewer, call.tool, call.arguments)}, {}
        rule = getattr(self, f"_before_{call.tool}", None)
        return rule and rule(viewer, call.arguments)

    def judge_write(self, foreseen, reply):
        if foreseen is None or (outcome(reply) == "paused" and self._model.has_quotas()):
            return
        outcomes, fields = foreseen
        check = Check.FENCE if outcomes == {"stale_claim"} and reply["ok"] else Check.REPLY
        require(outcome(reply) in outcomes, check, "expected", sorted(outcomes), "and got", reply)
        # A release has a `state` of its own, and its `task` is the next one.
        told = reply["task"] if isinstance(reply.get("task"), dict) and "state" not in reply else reply
        for name, value in fields.items() if reply["ok"] else ():
            require(told.get(name) == value, Check.REPLY, name, "is not", value, "in", reply)

    def judge_read(self, viewer, call, reply):
        rule = getattr(self, f"_after_{call.tool}", None)
        if rule and reply["ok"] and "at" not in call.arguments and not {"omitted", "shortened"} & set(reply):
            rule(viewer, call.arguments, reply)

    def judge_claim(self, viewer, reply):
        """Whoever is told that it holds a task does."""
        told = reply["task"]
        claimant = self._model.attempts.get(told["fence"], ())[:2]
        require(claimant == (told["id"], viewer.name), Check.ONE_HOLDER, claimant, "has the fence of", reply)

    def _before_claim_task(self, viewer, given):
        model = self._model
        if "topic" in given and not viewer.sees(given["topic"]):
            return {"forbidden"}, {}
        own = [task for task in model.held_by(viewer) if given.get("id", task.id) == task.id]
        if own:
            return {"ok"}, {"id": own[0].id, "fence": own[0].fence, "already_held": True}
        if "id" not in given:
            may_resume = any(task.expired_under == viewer.name for task in model.tasks.values())
            if may_resume or model.queue or model.has_quotas():
                return {"ok", "none_ready"}, {}
            offer = model.on_offer(viewer, given.get("topic"), given.get("labels", ()))
            default = "claims.kept_ttl_s" if viewer.name in KEPT else "claims.ttl_s"
            lasts_s = given.get("ttl_s", model.settings[default])
            return ({"ok"}, {"id": offer[0].id, "expires_in_s": lasts_s}) if offer else ({"none_ready"}, {})
        task = model.tasks.get(given["id"])
        if task is None or not viewer.sees(task.topic):
            return {"not_found"}, {}
        if task.phase == "claimed":
            return {"held"}, {}
        if task.assignee not in (None, viewer.name):
            return {"forbidden"}, {}
        paused = {"paused"} if model.spend.holds_back(task) else set()
        if model.state(task) == "failed" and task.expired_under == viewer.name:
            return {"ok", "held", "none_ready", *paused}, {}
        if model.state(task) != "ready":
            return {"none_ready"}, {}
        if paused:
            return paused | (
                {"held"} if task.paths or model.landings.holds_back(viewer.name, task) else set()
            ), {}
        if model.landings.holds_back(viewer.name, task):
            return {"held"}, {}
        return self._before_claim_paths(viewer, {"paths": task.paths})[0], {"id": task.id}

    def _before_open_gate(self, viewer, given, opens=True):
        model = self._model
        has_worked = viewer.name in model.workers and AGENTS.get(viewer.name) is None
        if viewer.topics != ("**",) or (viewer.name != "operator" and (model.held_by(viewer) or has_worked)):
            return {"forbidden"}, {}
        changes, seq = (
            (given["name"] in self._model.open_gates) != opens,
            self._model.gate_seqs.get(given["name"], 0),
        )
        return {"conflict" if changes and given.get("if_seq", seq) != seq else "ok"}, {"changed": changes}

    def _before_close_gate(self, viewer, given):
        return self._before_open_gate(viewer, given, opens=False)

    def _before_remove_schedule(self, viewer, given):
        one = self._model.schedules.live.get(given["name"])
        if not one or not viewer.sees(one.topic):
            return {"not_found"}, {}
        return {"ok" if given.get("if_seq", one.seq) == one.seq else "conflict"}, {}

    def _before_report_usage(self, viewer, given):
        model = self._model
        if "task" not in given:
            held = model.held_by(viewer)
            return {"ok"}, {"task": held[-1].id if held else None}
        if not viewer.sees(model.tasks[given["task"]].topic):
            return {"not_found"}, {}
        is_own = "fence" not in given or model.attempts[given["fence"]][1] == viewer.name
        return {"ok" if is_own else "invalid"}, {"task": given["task"]}

    def _after_spend_totals(self, viewer, given, reply):
        self._model.spend.judge_total(viewer, reply)

    def _before_renew_task(self, viewer, given):
        fences = [task.fence for task in self._model.held_by(viewer) if task.id == given["id"]]
        return {"ok"}, {"held": bool(fences), "fence": fences[0] if fences else None}

    def _before_release_task(self, viewer, given):
        model, task = self._model, self._model.tasks.get(given["id"])
        if task is None or not viewer.sees(task.topic):
            return {"not_found"}, {}
        if not all(viewer.sees(uri.partition("/")[0]) for uri in given.get("results", ())):
            return None
        if (task.phase, task.holder, task.fence) != ("claimed", viewer.name, given["fence"]):
            repeats = model.attempts.get(given["fence"]) == (task.id, viewer.name, given["outcome"])
            stands = task.fence == given["fence"] and task.phase in HANDED_IN
            if repeats and given["outcome"] == "done" and not stands:
                # It depends on the digest, which the model does not keep.
                return {"ok", "stale_claim"}, {}
            return {"ok" if repeats else "stale_claim"}, {}
        if given["outcome"] == "done" and model.waits_for(task):
            return {"ok"}, {"state": "blocked", "deferred": True}
        must_land = task.fence in model.landings.branches or model.settings.get("tasks.land_into")
        if given["outcome"] == "done" and must_land and not given.get("git"):
            return {"invalid"}, {}
        return {"ok"}, {"deferred": None}

    def _before_finish_task(self, viewer, given):
        task = self._model.tasks.get(given["id"])
        branch = task and self._model.landings.branches.get(task.fence)
        if branch and not branch.has_landed and task.phase != "done" and not given.get("without_landing"):
            return {"conflict", "forbidden", "not_found"}, {}
        return None

    def _before_claim_paths(self, viewer, given):
        if self._model.in_the_way(viewer.name, given["paths"], given.get("shared", False)):
            # Claims that came to collide when the board began to ignore case can still be renewed.
            own = {self._model.folded(one.path) for one in self._model.paths if one.holder == viewer.name}
            return {"ok", "held"} if own.issuperset(map(self._model.folded, given["paths"])) else {"held"}, {}
        return {"ok", "held"} if self._model.queue - {viewer.name} and given["paths"] else {"ok"}, {}

    def _before_update_state(self, viewer, given):
        topic, kind, _ = given["uri"].split("/")
        if not viewer.sees(topic):
            return {"forbidden"}, {}
        schema = self._model.settings.get("policy.schemas", True) and self.schema
        if schema and covers([schema["topic"]], topic) and kind == schema["kind"]:
            return {"invalid", "conflict", "not_found"}, {}
        versions = self._model.entries.get(given["uri"], [])
        if given.get("append") and not versions and given.get("expect_version") != 0:
            return {"not_found", "conflict"}, {}
        if "expect_version" in given:
            fits = given["expect_version"] == len(versions)
        else:
            fits = given.get("append") or all(one.author == viewer.name for one in _of_body(versions))
        return ({"ok"}, {"version": len(versions) + 1}) if fits else ({"conflict"}, {})

    def judge_message(self, given, message):
        """Mail goes to those who were named, and in a thread to nobody who was not in it."""
        named, blind = {*given.get("to", ()), *given.get("cc", ())}, set(given.get("bcc", ()))
        if "*" in named:
            return
        earlier = [
            m for m in self._model.messages.values() if m.thread == message.thread and m is not message
        ]
        openly = {name for one in earlier for name in (one.author, *one.recipients)}
        anyhow = {name for one in earlier for name in one.readers}
        require(named | blind <= message.readers, Check.REPLY, message, "misses some of", given)
        require(message.recipients <= named | openly, Check.GRANT, message, "openly exceeds", given)
        require(message.blind <= blind | anyhow, Check.GRANT, message, "exceeds", given)

    def _after_status(self, viewer, given, reply):
        model = self._model
        if given.get("view") == "paths":
            shown = sorted((row["agent"], row["path"], row.get("shared", False)) for row in reply["paths"])
            held = sorted((claim.holder, claim.path, shared) for claim, (_, shared) in model.paths.items())
            require(shown == held, Check.REPLY, "paths are", held, "and not", shown)
        elif "counts" in reply:
            seen = [task for task in model.tasks.values() if viewer.sees(task.topic)]
            seen = [task for task in seen if covers([given.get("topic", "**")], task.topic)]
            require(sum(reply["counts"].values()) <= len(seen), Check.GRANT, "too many in", reply["counts"])
            if not {"state", "since"} & set(given):
                self.judge_states({task.id: model.state(task) for task in seen}, reply)
        for row in [reply["task"]] if "task" in reply else reply.get("tasks", ()):
            task = model.tasks[row["id"]]
            holder = task.holder if task.phase == "claimed" else None
            require((row["state"], row.get("holder")) == (model.state(task), holder), Check.REPLY, row, task)

    def judge_states(self, expected, reply):
        shown = {row["id"]: row["state"] for row in reply["tasks"]}
        differing = sorted(set(shown.items()) ^ set(expected.items()))
        require(not differing, Check.REPLY, "the board and the model differ in", differing)

    def _after_landing_queue(self, viewer, given, reply):
        landings = self._model.landings
        waiting = (
            task
            for name in landings.targets
            for task in landings.waiting(name)
            if given.get("target", name) == name
        )
        expected = {(task.id, task.fence) for task in waiting if viewer.sees(task.topic)}
        shown = {(row["id"], row["fence"]) for row in reply["waiting"]}
        require(shown == expected, Check.REPLY, expected, "are waiting, but got", reply)

    def _after_get_state(self, viewer, given, reply):
        for entry in (entry for entry in reply["entries"] if "error" not in entry):
            versions = self._model.entries[entry["uri"].partition("@")[0]]
            require(entry["version"] == len(versions), Check.REPLY, entry, "is not the last of", versions)
            seqs = [version.seq for version in _of_body(versions)]
            if given.get("mode") == "full" and not self._model.erased.intersection(seqs):
                body = "".join(self.bodies[seq] for seq in seqs)
                require(entry.get("body", "") == body, Check.REPLY, entry, "should have the body", body)

    def _after_read_mail(self, viewer, given, reply):
        unread = self._model.unread(viewer.name)
        require(reply.get("mail", 0) == len(unread), Check.REPLY, unread, "are unread, but got", reply)
        if "thread" not in given:
            shown = {message["id"] for message in reply["messages"]}
            require(shown >= set(unread), Check.REPLY, unread, "are unread, but got", reply)

    def _after_events(self, viewer, given, reply):
        after, last = int(given["after"]), int(reply["cursor"].partition(".")[0])
        expected = [event.seq for event in self._model.events[after:last] if viewer.sees_event(event)]
        shown = [event["seq"] for event in reply["events"]]
        require(set(shown) <= set(expected), Check.GRANT, viewer, "saw", shown, "and not only", expected)
        require(shown == expected, Check.REPLY, viewer, "saw", shown, "and not", expected)


def _of_body(versions):
    """The last write that replaced the body, and the appends since."""
    start = max((index for index, version in enumerate(versions) if not version.appends), default=0)
    return versions[start:]
