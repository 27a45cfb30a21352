"""What agents and the operator do next: mostly what makes sense, and now and then what must be refused."""

from typing import NamedTuple

from tests.simulation.schedules import CRON
from tests.simulation.spend import BUDGETS

# `apix` and `src2/` begin like their neighbours, and lie outside them.
TOPICS = ("api", "api.auth", "apix", "web", "web.ui", "ops", "general")
PATHS = ("src/", "src/a.py", "src/b.py", "src/ui/", "src/ui/c.js", "src2/", "docs/", "docs/d.md", "@merge")
PATHS += ("src/A.py", "Docs/")
# Each grant's role, and the topics that it is given in turn.
GRANTS = {
    "api-team": ("worker", (["api.**"], ["api.*", "general"])),
    "web-team": ("worker", (["web.*", "general"], ["web.**", "api.auth"])),
    "planners": ("planner", (["api.auth", "ops.**", "web"],)),
    "reviewers": ("reviewer", (["api.**", "web.**"],)),
    "readers": ("reader", (["web.**"], ["apix"])),
    "auditors": ("auditor", (["**"],)),
}
AGENTS = {
    "lead": None,
    "solo": None,
    "ann": "api-team",
    "al": "api-team",
    "wes": "web-team",
    "wyn": "web-team",
    "pat": "planners",
    "rex": "reviewers",
    "rita": "readers",
    "ada": "auditors",
}
# Those who come through `tallyboard mcp`, which keeps their claims alive.
KEPT = ("solo", "al")
_WORKERS = tuple(AGENTS)[:8]
_GATES = ("ci", "approve")
_LABELS = ("py", "js")
_SETTINGS = {
    "claims.ttl_s": (20, 300, 1800),
    "tasks.max_attempts": (1, 2, 3),
    "tasks.max_returns": (1, 1, 3),
    "tasks.max_waits": (1, 12),
    "review.max_rejections": (1, 3),
    "tasks.backoff_s": (0, 5, 60),
    "tasks.skip_returned_s": (0, 300),
    "tasks.land_into": ("", "main", "main"),
    "paths.ignore_case": (True, False),
    "paths.passes": (0, 0, 1, 3),
    "threads.pause_after": (2, 50),
    "mail.per_hour": (3, 120, 120),
    "review.topics": ([], ["web.**"]),
    "curation.lifetimes_s": ({}, {"log": 60, "fact": 600}),
    "quotas.tasks": (0, 0, 0, 1),
    "quotas.paths": (0, 0, 0, 2),
    "quotas.writes_per_minute": (0, 0, 0, 5),
    "quotas.topic_claims": ({}, {}, {}, {"api.**": 1}),
}
_POLICIES = ("verdicts", "doubt", "review", "curation", "schemas", "secrets", "quotas")
_RELATIONS = ("derived_from", "depends_on", "contradicts", "supersedes", "refines", "cites", "part_of")
# Enough to make an artifact of a body.
_PADDING = " and so on" * 1100
LANDING_WRITES = {
    "start_branch": 3,
    "claim_landing": 1,
    "release_landing": 0.5,
    "begin_landing": 1,
    "finish_landing": 1,
    "fail_landing": 0.7,
    "stop_landing": 0.5,
    "resume_landing": 0.5,
}
WRITES = {
    **LANDING_WRITES,
    "add_tasks": 9,
    "edit_task": 5,
    "claim_task": 16,
    "release_task": 15,
    "renew_task": 2,
    "report_usage": 4,
    "take_back_task": 1,
    "finish_task": 1,
    "import_tasks": 2,
    "cancel_import": 0.2,
    "note_export": 0.2,
    "open_gate": 2,
    "close_gate": 0.7,
    "edit_gate": 0.3,
    "add_schedule": 0.5,
    "remove_schedule": 0.5,
    "update_state": 8,
    "link_state": 3,
    "review": 6,
    "claim_paths": 7,
    "release_paths": 7,
    "say": 8,
    "ack_mail": 4,
}
OPERATOR_WRITES = {
    "set_config": 6,
    "set_budget": 0.3,
    "set_price": 0.2,
    "set_policy": 2,
    "set_schema": 1,
    "erase": 3,
    "grant": 2,
    "revoke": 1,
    "take_back_paths": 1,
    "verdict": 2,
    "resume_thread": 2,
    "close_thread": 1,
    "curate": 1,
    "pin": 1,
}


class Call(NamedTuple):
    agent: str
    tool: str
    arguments: dict


class Moves:
    """A method named after an operation makes up its arguments for a viewer."""

    def __init__(self, random, model, secrecy, viewer_of):
        self._random, self._model, self._word, self._viewer_of = random, model, secrecy.word, viewer_of
        self._pick = random.choice

    def call(self, tool, agent=None):
        agent = agent or self._agent_for(tool)
        arguments = getattr(self, tool, lambda viewer: {})(self._viewer_of(agent))
        return Call(agent, tool, {name: value for name, value in arguments.items() if value is not None})

    def waking(self, waiting):
        """A call that is likely to end a waiting one. Left to chance, most would only time out."""
        given, viewer = waiting.arguments, self._viewer_of(waiting.agent)
        other = "solo" if waiting.agent == "lead" else "lead"
        if waiting.tool == "claim_paths":
            return Call("operator", "take_back_paths", {"paths": given["paths"]})
        if "ids" in given:
            return Call(other, "edit_task", {"id": given["ids"][0], "state": "cancelled"})
        if given.get("until") == ["mail"]:
            return Call(other, "say", {"to": [waiting.agent], "body": self._body(readers={other})})
        topic = given.get("topic") or self._topic(viewer)
        task = {"id": self._word(topic, is_name=True), "title": self._word(topic), "topic": topic}
        return Call(other, "add_tasks", {"tasks": [task | {"labels": list(_LABELS)}]})

    def around_a_claim(self, agent):
        """The folder in which another agent holds something, if there is one."""
        folders = [
            claim.path.partition("/")[0] + "/"
            for claim in self._model.paths
            if claim.holder != agent and "/" in claim.path.rstrip("/")
        ]
        return folders and [self._pick(folders)]

    def passing(self, waiting):
        """A holder that a waiting claim waits for goes on claiming in the same folder."""
        wanted = waiting.arguments["paths"]
        for claim in self._model.in_the_way(waiting.agent, wanted)[:1]:
            for number in range(4 if wanted[0].endswith("/") else 0):
                yield Call(claim.holder, "claim_paths", {"paths": [f"{wanted[0]}new{number}"]})

    def weighted(self, weights):
        return self._random.choices(list(weights), list(weights.values()))[0]

    def chance(self, share):
        return self._random.random() < share

    def _agent_for(self, tool):
        if tool in ("inbox", "threads", "trust") and self.chance(0.7):
            return "ada"
        if tool == "read_mail" and self.chance(0.7):
            return self._pick([agent for agent in AGENTS if self._model.unread(agent)] or _WORKERS)
        if self.chance(0.04) or (tool not in WRITES and tool not in OPERATOR_WRITES):
            return self._pick([*AGENTS, "operator"])
        if tool in OPERATOR_WRITES:
            return "operator"
        holders = [task.holder for task in self._model.tasks.values() if task.phase == "claimed"]
        likely = {
            **dict.fromkeys(("release_task", "renew_task", "report_usage"), holders),
            **dict.fromkeys(("import_tasks", "cancel_import", "note_export"), ("lead", "pat")),
            **dict.fromkeys(("open_gate", "close_gate"), ("lead", "operator", "operator")),
            **dict.fromkeys(("add_schedule", "remove_schedule", "edit_gate"), ("lead", "pat")),
            "release_paths": [claim.holder for claim in self._model.paths],
            **dict.fromkeys(("add_tasks", "edit_task", "take_back_task", "link_state"), ("lead", "pat")),
            "finish_task": ("lead", "pat", "operator"),
        }.get(tool)
        return self._pick(likely if likely and self.chance(0.7) else _WORKERS)

    def _maybe(self, share, value):
        return value if self.chance(share) else None

    def _some(self, things, most=2):
        return self._random.sample(list(things), min(len(things), self._random.randint(1, most)))

    def _topic(self, viewer):
        own = [topic for topic in TOPICS if viewer.sees(topic)]
        return self._pick(own if own and self.chance(0.93) else TOPICS)

    def _task(self, viewer, *states):
        """Mostly a recent one in those states that the viewer sees."""
        tasks = list(self._model.tasks.values())
        seen = [task for task in tasks if viewer.sees(task.topic)]
        fitting = [task for task in seen if not states or self._model.state(task) in states]
        return self._pick(((self.chance(0.88) and (fitting or seen)) or tasks)[-12:])

    def _uri(self, viewer):
        uris = list(self._model.entries)
        seen = [uri for uri in uris if viewer.sees(uri.partition("/")[0])]
        return self._pick(((self.chance(0.9) and seen) or uris)[-10:])

    def _message(self, viewer):
        messages = self._model.messages
        own = [name for name in messages if viewer.name in messages[name].readers]
        return self._pick(((self.chance(0.9) and own) or list(messages) or ["m1"])[-4:])

    def _thread(self, viewer):
        message = self._model.messages.get(self._message(viewer))
        return message.thread if message else "th1"

    def _body(self, topic=None, readers=None):
        return f"{self._word(topic, readers)} note{_PADDING if self.chance(0.04) else ''}\n"

    def _lifetime(self):
        return self._pick((None, None, 5, 40, 600))

    def _position(self):
        return self._random.randint(1, len(self._model.events))

    def _lately(self):
        event = self._model.events[-self._pick((1, 10, 100)) :][0]
        return f"{event.seq}.{event.hash.hex()[:12]}"

    def _as_seen(self, task):
        """What a page that is a little behind would say that it expects."""
        state = self._pick((self._model.state(task), self._model.state(task), "ready", "claimed"))
        return {"if_state": self._maybe(0.2, state), "unchanged_since": self._maybe(0.2, self._lately())}

    def _seq_as_seen(self, seq):
        return self._pick((seq, seq, self._position()))

    def add_tasks(self, viewer):
        tasks = []
        for _ in range(self._pick((1, 1, 2, 3))):
            topic = self._topic(viewer)
            task = {"id": self._word(topic, is_name=True), "title": self._word(topic), "topic": topic}
            if self._model.tasks and self._model.entries:
                earlier = [self._task(viewer, "ready", "claimed").id, *(one["id"] for one in tasks)]
                task |= {
                    "body": self._maybe(0.5, self._body(topic)),
                    "priority": self._maybe(0.5, self._random.randrange(5)),
                    "after": self._maybe(0.35, self._some(earlier)),
                    "parent": self._maybe(0.12, self._task(viewer, "claimed", "blocked").id),
                    "assignee": self._maybe(0.08, self._pick(_WORKERS)),
                    "labels": self._maybe(0.3, self._some(_LABELS)),
                    "paths": self._maybe(0.25, self._some(PATHS)),
                    "inputs": self._maybe(0.3, self._some((self._uri(viewer), f"see {self._word(topic)}"))),
                    "review": self._maybe(0.2, True),
                    "max_attempts": self._maybe(0.3, 1),
                    "gates": self._maybe(0.15, self._some(_GATES)),
                    "delay_s": self._maybe(0.1, 30),
                }
            tasks.append({name: value for name, value in task.items() if value is not None})
        return {"tasks": tasks}

    _plan = ()

    def import_tasks(self, viewer):
        tasks = self.add_tasks(viewer)["tasks"]
        for task in tasks:
            task["state"] = self._pick(("open", "done", "done", "parked", "cancelled"))
        # The last plan again, with other ticks, priorities and gates.
        is_update = bool(self._plan) and self._pick((True, False))
        for task in (tasks := [dict(task) for task in self._plan]) if is_update else ():
            task["state"] = self._pick((task["state"], "open", "done", "parked", "cancelled"))
            task |= self._pick(({}, {"priority": 0}, {"after": []}, {"gates": ["ci"]}))
        self._plan = tasks
        return {"plan": "plan.md", "tasks": tasks, "update": is_update, "dry_run": self._maybe(0.1, True)}

    def open_gate(self, viewer):
        name = self._pick(_GATES)
        seq = self._seq_as_seen(self._model.gate_seqs.get(name, 0))
        return {"name": name, "reason": self._maybe(0.3, self._word()), "if_seq": self._maybe(0.3, seq)}

    close_gate = open_gate

    def edit_gate(self, viewer):
        return {"name": self._pick(_GATES), self._pick(("add", "remove")): [self._task(viewer).id]}

    def add_schedule(self, viewer):
        topic = self._topic(viewer)
        task = {"title": self._word(topic), "topic": topic, "gates": self._pick(([], [], ["ci"]))}
        when = self._pick(({"every_s": 20}, {"every_s": 700}, {"cron": CRON}))
        alike = [(name, one.seq) for name, one in self._model.schedules.live.items() if one.topic == topic]
        for name, seq in alike[:1]:
            return {"name": name, "task": task, "replace_seq": self._seq_as_seen(seq), **when}
        return {"name": self._word(topic, is_name=True), "task": task, **when}

    def remove_schedule(self, viewer):
        live = [(name, one.seq) for name, one in self._model.schedules.live.items()]
        name, seq = self._pick(live or [("none", 1)])
        return {"name": name, "if_seq": self._maybe(0.4, self._seq_as_seen(seq))}

    def note_export(self, viewer):
        return {"plan": "plan.md", "seq": 2**40}

    def cancel_import(self, viewer):
        return {"plan": "plan.md"}

    def edit_task(self, viewer):
        task = self._task(viewer)
        changes = {
            "title": self._word(task.topic),
            "body": self._body(task.topic),
            "priority": self._random.randrange(5),
            "after": self._pick(([], [self._task(viewer).id])),
            "assignee": self._pick(("*", "*", *_WORKERS[:3])),
            "labels": self._some(_LABELS),
            "gates": self._pick(([], self._some(_GATES))),
            "paths": self._pick(([], self._some(PATHS))),
            "parent": self._pick(("*", self._task(viewer).id)),
            "inputs": self._some((self._uri(viewer), f"see {self._word(task.topic)}")),
            "review": self.chance(0.5),
            "max_attempts": self._pick((1, 2, 4)),
            "delay_s": self._pick((0, 30)),
        }
        if self.chance(0.15):
            task = self._task(viewer, "blocked", "failed")
            return {"id": task.id, "note": self._word(task.topic)} | self._as_seen(task)
        if self.chance(0.4):
            return {"id": task.id, "state": self._pick(("open", "open", "cancelled"))} | self._as_seen(task)
        return {"id": task.id} | {name: changes[name] for name in self._some(changes)} | self._as_seen(task)

    def claim_task(self, viewer):
        if self.chance(0.5):
            topic, labels = self._maybe(0.2, self._topic(viewer)), self._maybe(0.15, [self._pick(_LABELS)])
            return {"topic": topic, "labels": labels, "ttl_s": self._lifetime()}
        task = self._task(viewer, self._pick(("ready", "ready", "ready", "claimed", "blocked", "failed")))
        return {
            "id": task.id,
            "ttl_s": self._lifetime(),
            "progress": self._maybe(0.3, self._word(task.topic)),
        }

    def release_task(self, viewer):
        model, held = self._model, self._model.held_by(viewer)
        if held and self.chance(0.8):
            task = self._pick(held)
            # Now and then a fence from an earlier claim of this task.
            earlier = [fence for fence, attempt in model.attempts.items() if attempt[0] == task.id]
            fence = task.fence if self.chance(0.85) else self._pick([task.fence - 1, *earlier])
        elif model.attempts:
            own = [fence for fence, attempt in model.attempts.items() if attempt[1] == viewer.name]
            fence = self._pick(((self.chance(0.7) and own) or list(model.attempts))[-4:])
            task = model.tasks[model.attempts[fence][0]]
        else:
            task, fence = self._task(viewer), 1
        outcome = self.weighted({"done": 6, "failed": 2, "returned": 1.5, "blocked": 1})
        return {
            "id": task.id,
            "fence": fence,
            "outcome": outcome,
            "delay_s": self._maybe(0.3 * (outcome == "returned"), 30),
            "interrupted": self._maybe(0.2 * (outcome == "returned"), True),
            "digest": self._word(task.topic),
            "results": self._maybe(0.25, self._some((self._uri(viewer), f"see {self._word(task.topic)}"))),
            "body": self._maybe(0.15, self._word(task.topic)),
            "next": self._maybe(0.2, True),
        }

    def renew_task(self, viewer):
        held = self._model.held_by(viewer)
        task = self._pick(held) if held and self.chance(0.8) else self._task(viewer, "claimed", "ready")
        return {"id": task.id, "ttl_s": self._lifetime()}

    def report_usage(self, viewer):
        """Of a model that no list has, so that its cost is what the caller says, or unknown."""
        used = {"model": "unknown", "input_tokens": self._random.randrange(1, 3000)}
        if self.chance(0.8):
            used["cost_usd"] = self._random.randrange(1, 200) / 100
        attempts = self._model.attempts
        own = [fence for fence in attempts if attempts[fence][1] == viewer.name or self.chance(0.05)]
        fence = self._pick(own[-3:]) if own and self.chance(0.5) else None
        return {
            "models": [used],
            "source": self._maybe(0.6, self._pick("ab")),
            "task": attempts[fence][0] if fence else self._maybe(0.1, self._task(viewer).id),
            "fence": self._maybe(0.7, fence),
            "partial": self._maybe(0.3, True),
        }

    def spend_totals(self, viewer):
        return {"by": self._pick(("task", "agent", "model", "topic", "day"))}

    def take_back_task(self, viewer):
        task = self._task(viewer, "claimed")
        holder = self._maybe(0.4, self._pick((task.holder, task.holder, "wes")))
        given = {"id": task.id, "holder": holder, "keep_assignee": self._maybe(0.3, True)}
        return given | self._as_seen(task)

    def finish_task(self, viewer):
        task = self._task(viewer, "ready", "blocked", "claimed", "failed")
        given = {"id": task.id, "digest": self._word(task.topic), "without_landing": self.chance(0.5)}
        return given | self._as_seen(task)

    def asking(self):
        """A holder writes to a planner or a fellow worker, parks its task, and gets a reply."""
        held = [task for task in self._model.tasks.values() if task.phase == "claimed"]
        for task in self._some(held, 1):
            other = self._pick(("operator", "operator", "pat", "lead", "wes"))
            yield Call(task.holder, "say", {"to": [other], "body": self._body(readers={task.holder})})
            reply = {
                "reply_to": self._pick([*self._model.messages][-1:] or ["m1"]),
                "body": self._body(readers={other}),
            }
            parking = {
                "id": task.id,
                "fence": task.fence,
                "outcome": "blocked",
                "digest": self._word(task.topic),
            }
            calls = [Call(task.holder, "release_task", parking), Call(other, "say", reply)]
            yield from self._random.sample(calls, 2)

    def update_state(self, viewer):
        if self._model.entries and self.chance(0.6):
            uri = self._uri(viewer)
        else:
            topic = self._topic(viewer)
            uri = f"{topic}/{self._pick(('fact', 'decision', 'log'))}/{self._word(topic, is_name=True)}"
        topic, version = uri.partition("/")[0], len(self._model.entries.get(uri, ()))
        # A source that its author cannot see is kept as plain text, which the entry's readers may read.
        seen = [known for known in self._model.entries if viewer.sees(known.partition("/")[0])]
        source = seen and self._pick(seen[-10:])
        return {
            "uri": uri,
            "digest": f"{self._word(topic)} note",
            "body": self._body(topic),
            "append": self._maybe(0.35 if version else 0.03, True),
            "expect_version": self._maybe(0.4, self._pick((version, version, version, max(0, version - 1)))),
            "sources": self._maybe(0.4, [source]) if source and not version else None,
        }

    def link_state(self, viewer):
        return {"src": self._uri(viewer), "rel": self._pick(_RELATIONS), "dst": [self._uri(viewer)]}

    def review(self, viewer, verdicts=("endorse", "endorse", "contest", "contest", "withdraw")):
        task, uri = self._task(viewer, "review"), self._uri(viewer)
        of_task = self.chance(0.7 if task.phase == "review" else 0.15)
        target, topic = (task.id, task.topic) if of_task else (uri, uri.partition("/")[0])
        names_it, versions = self.chance(0.5), len(self._model.entries.get(uri, ()))
        if names_it and versions and not of_task:
            target += f"@{self._pick((versions, versions, 1))}"
        fence = self._pick((task.fence, task.rewritten or task.fence)) if names_it and of_task else None
        return {
            "target": target,
            "verdict": self._pick(verdicts),
            "reason": self._word(topic),
            "fence": fence,
            "if_state": self._as_seen(task)["if_state"] if of_task else None,
        }

    def overtaken(self):
        """A read, another agent's rewrite of what was read, and a call that relies on the read."""
        agent = self._pick(("solo", "ann", "wes", "rex"))
        viewer = self._viewer_of(agent)
        task, uri = self._task(viewer, "review"), self._uri(viewer)
        if task.phase == "review":
            return (
                Call(agent, "status", {"id": task.id}),
                Call("lead", "edit_task", {"id": task.id, "title": self._word(task.topic)}),
                Call(agent, "review", {"target": task.id, "verdict": "endorse"}),
            )
        topic, version = uri.partition("/")[0], len(self._model.entries.get(uri, ()))
        rewrite = {"uri": uri, "digest": "note", "body": self._word(topic), "expect_version": version}
        built = {"uri": f"{topic}/fact/{self._word(topic, is_name=True)}", "digest": "note", "body": "note"}
        relying = (
            Call(agent, "review", {"target": uri, "verdict": "endorse"}),
            Call(agent, "update_state", built | {"sources": [uri]}),
        )
        return (
            Call(agent, "get_state", {"uris": [uri]}),
            Call("lead", "update_state", rewrite),
            self._pick(relying),
        )

    def verdict(self, viewer):
        return self.review(viewer, ("verify", "refute", "withdraw"))

    def claim_paths(self, viewer):
        return {
            "paths": ["."] if self.chance(0.02) else self._some(PATHS),
            "shared": self._maybe(0.3, True),
            "reason": self._maybe(0.5, self._word()),
            "ttl_s": self._lifetime(),
        }

    def release_paths(self, viewer):
        return {"paths": self._maybe(0.3, self._some(PATHS))}

    def take_back_paths(self, viewer):
        return {"paths": self._some(PATHS), "unchanged_since": self._maybe(0.4, self._lately())}

    def say(self, viewer):
        others, own = [name for name in (*AGENTS, "operator") if name != viewer.name], {viewer.name}
        message = {
            "body": self._body(readers=own),
            "subject": self._maybe(0.4, self._word(readers=own)),
            "bcc": self._maybe(0.35, self._some(others)),
            "cc": self._maybe(0.15, self._some(others)),
            "need_ack": self._maybe(0.2, True),
            "ack": self._maybe(0.1, self._model.unread(viewer.name)[:2]),
        }
        has_mail = any(viewer.name in message.readers for message in self._model.messages.values())
        if self.chance(0.6 if has_mail else 0.1):
            where = (
                {"reply_to": self._message(viewer)} if self.chance(0.7) else {"thread": self._thread(viewer)}
            )
            return (
                message
                | where
                | {"to": self._maybe(0.1, self._some(others)), "close": self._maybe(0.06, True)}
            )
        if self.chance(0.35):
            partner = self._pick([name for name in _WORKERS if name != viewer.name])
            return message | {
                "to": [partner],
                "charter": self._word(readers=own),
                "turns": self._pick((1, 2)),
            }
        return message | {"to": ["*"] if self.chance(0.05) else self._some(others)}

    def ack_mail(self, viewer):
        unread = self._model.unread(viewer.name)
        ids = unread if unread and self.chance(0.85) else [self._message(viewer)]
        return {"ids": ids, "mark": self._maybe(0.3, "read")}

    def resume_thread(self, viewer):
        stopped = [event.data["thread"] for event in self._model.events if event.type == "thread.paused"]
        governed = [
            e.data["thread"] for e in self._model.events if e.type == "mail.sent" and "turns" in e.data
        ]
        return {"thread": self._pick([*stopped[-1:], *governed[-1:]] or ["th1"])}

    def close_thread(self, viewer):
        return {"thread": self._thread(viewer)}

    def set_config(self, viewer):
        if self.chance(0.6 if self._model.spend.is_limited() else 0.15):
            on = [name for name in BUDGETS if self._model.settings.get(name) not in (None, "0", 0, {})]
            name = self._pick(on or list(BUDGETS))
            return {"name": name, "value": BUDGETS[name][not on]}
        # Quotas that stayed on would leave the model little to say about claims.
        on = [name for name in _SETTINGS if name.startswith("quotas.") and self._model.settings.get(name)]
        name = self._pick(on or list(_SETTINGS))
        return {"name": name, "value": _SETTINGS[name][0] if on else self._pick(_SETTINGS[name])}

    def set_budget(self, viewer):
        return {"topic": self._maybe(0.5, "api.**"), "limit": self._pick(("none", "none", "5"))}

    def set_price(self, viewer):
        return {"model": "unused", "input": self._pick(("1", "2.5")), "output": "10"}

    def set_policy(self, viewer):
        off = [name for name in _POLICIES if self._model.settings.get(f"policy.{name}") is False]
        return {"name": self._pick(off or _POLICIES), "on": bool(off)}

    def set_schema(self, viewer):
        """No body of a simulated agent fits it."""
        return {"topic": "api.**", "kind": "fact", "json_schema": self._maybe(0.5, {"type": "object"})}

    def erase(self, viewer):
        reason = self._word(readers=set())
        if self.chance(0.4):
            return {"uris": [self._uri(viewer) + self._pick(("", "@1"))], "reason": reason}
        return {"seqs": self._some([e.seq for e in self._model.events if e.text][-30:], 3), "reason": reason}

    def grant(self, viewer, name=None):
        name = name or self._pick(list(GRANTS))
        role, topics = GRANTS[name]
        return {"name": name, "role": role, "topics": self._pick(topics), "ttl_s": self._maybe(0.2, 900)}

    def revoke(self, viewer):
        return {"name": self._pick(list(GRANTS))}

    def pin(self, viewer):
        return {"uri": self._uri(viewer), "pinned": self.chance(0.7)}

    def wait(self, viewer):
        until = self._pick(("mail", "task", "finished", "review", "change"))
        ids = [self._task(viewer, "claimed", "review").id] if until == "finished" else None
        return {"until": [until], "ids": ids, "timeout_s": 0}

    def status(self, viewer):
        ways = (
            {"budget_tokens": 20_000, "topic": self._maybe(0.3, self._topic(viewer))},
            {"id": self._task(viewer).id},
            {"id": self._task(viewer).id},
            {"view": "paths"},
            {"view": "agents"},
            {"state": self._pick(("ready", "blocked", "claimed"))},
        )
        return self._pick(ways)

    def get_state(self, viewer):
        mode = self._pick(("ref", "digest", "full", "full", "full", None))
        uris = list(dict.fromkeys((self._uri(viewer), self._uri(viewer))))
        return {"uris": uris, "mode": mode, "find": None if mode else "note", "budget_tokens": 20_000}

    def list_keys(self, viewer):
        return {"mode": self._pick(("ref", "digest", "table")), "hidden": self._maybe(0.2, True)}

    def search_keys(self, viewer):
        # Whoever may see them. These also find tasks.
        markers = [" ".join(f"zq{number}x" for number in range(first, 90, 3)) for first in range(3)]
        return {"q": self._pick(("note", "decision", self._uri(viewer).rpartition("/")[2], *markers))}

    def history(self, viewer):
        return {"uri": self._uri(viewer)}

    def trust(self, viewer):
        return {"of": self._pick((self._uri(viewer), "ann"))}

    def read_mail(self, viewer):
        return {"thread": self._maybe(0.5, self._thread(viewer))}

    def await_mail(self, viewer):
        return {"of": viewer.name if self.chance(0.6) else self._pick(_WORKERS)}

    def path_holders(self, viewer):
        return {"paths": ["src/a.py", "src/ui/c.js", "docs/d.md"]}

    def inbox(self, viewer):
        return {"of": self._pick(_WORKERS)}

    def events(self, viewer):
        return {"after": str(max(0, len(self._model.events) - self._pick((30, 100, self._position()))))}

    def why(self, viewer):
        return {"target": self._pick((self._task(viewer).id, self._uri(viewer), f"path:{self._pick(PATHS)}"))}

    def task_graph(self, viewer):
        return {"id": self._maybe(0.6, self._task(viewer).id)}

    def timeline(self, viewer):
        return {"last_s": 1_000_000}

    def try_policy(self, viewer):
        return {"name": "quotas", "settings": {"quotas.tasks": 1}}
