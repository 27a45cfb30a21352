"""One seeded run: real processes' holds on a real board, step by step against the model."""

import asyncio
import hashlib
import io
import logging
import random
import subprocess
from collections import Counter, defaultdict, deque
from contextlib import AsyncExitStack
from logging.handlers import BufferingHandler
from pathlib import Path
from unittest import mock

from tallyboard.board.protocol.operation import Query
from tallyboard.board.protocol.reads import Reads
from tallyboard.board.protocol.session import Session, token_hash
from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal, journal, schema
from tallyboard.kernel.audit.verify import verify_export
from tests.simulation import outages, sleepers
from tests.simulation.checks import Check, Violation, require
from tests.simulation.conditions import Conditions
from tests.simulation.landers import LandingMoves
from tests.simulation.model import Model, is_interruption
from tests.simulation.moves import AGENTS, GRANTS, KEPT, OPERATOR_WRITES, WRITES, Call
from tests.simulation.readings import Readings
from tests.simulation.secrecy import WORD, Secrecy, words_in
from tests.simulation.sleepers import Sleeper, Watcher
from tests.simulation.verdicts import Verdicts, judge_any, outcome
from tests.support.clock import ManualClock
from tests.support.rig import stall
from tests.support.world import World, eventually

STEPS = {
    "write": 56,
    "read": 22,
    "operate": 6,
    "hand_in": 3,
    "land": 4,
    "retry": 4,
    "overtake": 2,
    "question": 1,
    "lose_reply": 2,
    "keep_alive": 1.5,
    "burst": 1,
    "start_wait": 6,
    "watch": 0.7,
    "jump": 4,
    "set_back": 0.6,
    "stall": 0.6,
    "look_back": 0.7,
    "restart": 0.3,
}
_PROCESSES = 3
_REPLAY_EVERY = 500
_LATELY = 12
# Reads that have the most to show are made more often than the rest.
_READS = {"status": 10, "get_state": 4, "read_mail": 4, "events": 3, "why": 3, "join": 2, "latest_events": 2}
_READS |= {"list_keys": 2, "search_keys": 2, "wait": 2}
# What any call may cause, a repeated one too.
_INCIDENTAL = {"lease.renewed", "call.refused", "quota.spent"}
_RANDOM_FIELDS = {"artifact", "token_sha256"}
# Real time between looks at the clock and at the file. Shorter ones change nothing but how long a run takes.
_PAUSES = {"tallyboard.kernel.wake.TICK_S": 0.01, "tallyboard.kernel.stores.sqlite.store._POLL_S": 0.002}
# A run's journal is too short for the real distances between the past's savepoints and snapshots.
_DISTANCES = {
    "tallyboard.kernel.past.replica._STEP": 32,
    "tallyboard.kernel.past.replica.LEAST_GAP": 128,
    "tallyboard.kernel.past.snapshots.LEAST_GAP": 128,
}
_ENDED = object()


def _next_call(script, reply):
    try:
        return script.send(reply)
    except StopIteration:
        return _ENDED


class Run:
    def __init__(self, seed, location, timeout_s=30):
        self.seed, self.step = seed, 0
        # How often each outcome, event type and kind of step occurred.
        self.reach = Counter()
        self.commands = 0
        # Apart, since a woken call may write before or after the reply to the call that woke it.
        self._event_trace, self._reply_trace = hashlib.sha256(), hashlib.sha256()
        self._log = BufferingHandler(capacity=10_000)
        self._log.setLevel(logging.WARNING)
        self._lately = deque(maxlen=_LATELY)
        self._timeout_s = timeout_s
        self._random = random.Random(seed)
        self._world = World(location, ManualClock())
        self._model = Model(self._world.clock())
        self._secrecy = Secrecy(self._model)
        self._verdicts = Verdicts(self._model)
        self._moves = LandingMoves(self._random, self._model, self._secrecy, self._viewer)
        self._tokens = {}
        # What each agent's process remembers, and what the model knows that it was shown.
        self._remembered, self._readings = defaultdict(Reads), Readings(self._model)
        self._sleepers, self._watchers = [], []
        self._unanswered = deque(maxlen=20)
        self._pasts = {}
        self._frozen_landers = deque(maxlen=3)

    @property
    def fingerprint(self):
        """Of every call's outcome and every event, without what the board draws at random."""
        return self._event_trace.hexdigest() + self._reply_trace.hexdigest()

    async def play(self, steps):
        async with AsyncExitStack() as stack:
            for name, value in (_PAUSES | _DISTANCES).items():
                stack.enter_context(mock.patch(name, value))
            logger = logging.getLogger("tallyboard")
            logger.addHandler(self._log)
            stack.callback(logger.removeHandler, self._log)
            await stack.enter_async_context(self._world)
            stack.push_async_callback(self._abandon_all)
            try:
                await self._begin()
                for self.step in range(1, steps + 1):
                    await self._take_step()
                    if self.step % _REPLAY_EVERY == 0:
                        await self._let_waiters_run()
                        if self.step < steps:
                            await self._compare_with_replay()
                await self._abandon_all()
                await self._compare_with_replay(exported=True)
            except (Exception, asyncio.CancelledError) as error:
                error.add_note(self._how_to_repeat())
                raise
        return self

    def _how_to_repeat(self):
        store = " --postgres" if self._world.location.startswith("postgresql:") else ""
        return "\n".join(
            (
                "The last steps:",
                *(f"  {line[:400]}" for line in self._lately),
                f"Seed {self.seed} failed at step {self.step}. To run it again:",
                f"  make soak ARGS='--seed {self.seed} --steps {self.step}{store}'",
            )
        )

    async def _begin(self):
        await self._open_processes()
        self._follow(self._new_events())
        operations = await self._world.dispatcher.operations()
        reads = sorted(name for name, operation in operations.items() if isinstance(operation, Query))
        self._reads = dict.fromkeys(reads, 1) | _READS
        for name in GRANTS:
            await self._grant(name)
        for agent in AGENTS:
            await self._perform(Call(agent, "join", {}))
        # Moves need an entry and a task to pick, and any move may be a mistaken one.
        for tool in ("update_state", "add_tasks", "add_tasks"):
            while not (await self._perform(self._moves.call(tool, "lead")))["ok"]:
                pass

    async def _open_processes(self):
        self._processes = [self._world.dispatcher]
        self._processes += [await self._world.process() for _ in range(_PROCESSES - 1)]

    async def _take_step(self):
        kind = self._moves.weighted(STEPS)
        self.reach[f"step {kind}"] += 1
        await getattr(self, f"_{kind}")()
        # The step after a call has begun to wait may come before the process has begun to listen for it.
        if kind != "start_wait":
            await self._let_waiters_run()
        # The board gets over a failure of a policy or of background work, and only logs it.
        require(not self._log.buffer, Check.SILENCE, *map(self._log.format, self._log.buffer))

    def _viewer(self, agent, token=None):
        grant = AGENTS.get(agent)
        return self._model.viewer(agent, grant, grant and token_hash(token or self._tokens[grant]))

    def _session(self, agent):
        token = self._tokens.get(AGENTS.get(agent))
        return Session(
            "test",
            token and token_hash(token),
            operator=agent == "operator",
            keeps_alive=agent in KEPT,
            reads=self._remembered[agent],
        )

    def _note(self, line):
        self._lately.append(f"{self.step}: {line}")

    async def _ask(self, call, process):
        self.commands += 1
        if call.tool == "import_tasks":
            self._secrecy.imported(call.agent, call.arguments)
        named = {} if call.agent == "operator" else {"agent": call.agent}
        answer = await process.call(self._session(call.agent), call.tool, named | call.arguments)
        reply = await answer.data()
        self._readings.shown(call, reply)
        # Presence is written in the background, and its transaction would append what is due.
        await process.idle()
        return reply

    def _new_events(self):
        """Straight from the store: a call would first append what is due, and hide a board that did not."""
        with self._world.kernel.store.reading() as view:
            return list(journal.events(view, len(self._model.events)))

    def _follow(self, events):
        for event in events:
            self._model.follow(event)
            self._secrecy.stored(event.seq, event.text)
            if event.type == "task.answered":
                self._secrecy.answered(event)
            if event.type == "task.set_aside":
                self._secrecy.set_aside(event)
            self.reach[event.type] += 1
            data = {name: value for name, value in event.data.items() if name not in _RANDOM_FIELDS}
            if event.seq > 1:
                self._event_trace.update(repr((event.seq, event.type, event.actor, event.at, data)).encode())

    def _received(self, viewer, call, reply):
        """What holds for every reply. False if the caller had no right to the call."""
        self._note(f"{call.agent} {call.tool} -> {outcome(reply)} {call.arguments}")
        self._reply_trace.update(f"{call.agent} {call.tool} {outcome(reply)}".encode())
        self.reach.update((f"{call.tool} {outcome(reply)}", outcome(reply)))
        # A caller may wait on behalf of another agent of its own grant.
        behalf = call.arguments["of"] if call.tool == "await_mail" else viewer.name
        reader = viewer._replace(name=behalf) if AGENTS.get(behalf) == AGENTS.get(viewer.name) else viewer
        self._secrecy.inspect(reader, call.arguments, reply)
        if call.tool in ("claim_task", "release_task") and reply["ok"] and "task" in reply:
            self._verdicts.judge_claim(viewer, reply)
        return judge_any(viewer, call, reply)

    async def _perform(self, call, first_reply=None):
        """Make one call and judge it. `first_reply` is what the same call got before, with the same key."""
        model, viewer = self._model, self._viewer(call.agent)
        self._note(f"{call.agent} calls {call.tool}")
        reply = await self._ask(call, self._random.choice(self._processes))
        self._lately.pop()
        events = self._new_events()
        # What came due is written ahead of the call, which is judged by the board as that left it.
        due = next((index for index, event in enumerate(events) if event.actor != "board"), len(events))
        self._follow(events[:due])
        is_write = call.tool in WRITES or call.tool in OPERATOR_WRITES
        if reply["ok"] and call.tool in WRITES:
            require(not model.overdue(), Check.TIME, "fences", model.overdue(), "have run out at", call)
        foreseen = self._verdicts.foresee(viewer, call)
        if reply["ok"] and first_reply is None:
            self._readings.judge(call, reply)
            Conditions(model).judge(call, reply)
        self._follow(events[due:])
        own = [event for event in events[due:] if event.cmd == events[due].cmd and event.actor == call.agent]
        # A late release is refused, but its body is kept.
        if reply["ok"] or call.tool == "release_task":
            self._learn(call, reply, own)
        if reply["ok"] and first_reply is None and call.tool == "report_usage":
            model.spend.judge_report(AGENTS.get(call.agent), call.arguments, own)
        if not self._received(viewer, call, reply):
            return reply
        if first_reply is not None:
            self._judge_retry(first_reply, reply, own)
        elif is_write:
            self._verdicts.judge_write(foreseen, reply)
            if reply["ok"] and call.tool in WRITES:
                # A call can free work for its own wait, and the next call confirms that claim.
                left = model.past_half(viewer) - {event.seq for event in events[due:]}
                require(not left, Check.TIME, call, "left", left)
        else:
            self._verdicts.judge_read(viewer, call, reply)
        return reply

    def _learn(self, call, reply, events):
        given = call.arguments
        if call.tool == "grant":
            self._tokens[given["name"]] = reply["token"]
            for agent in (agent for agent, grant in AGENTS.items() if grant == given["name"]):
                self._secrecy.granted(agent, given["topics"])
        if call.tool == "set_schema":
            self._verdicts.schema = given if "json_schema" in given else None
        for event in events:
            if "artifact" in event.data:
                tasks = (task for task in given.get("tasks", ()) if task["id"] == event.data["id"])
                self._secrecy.stored(event.seq, next(tasks, given)["body"])
            if event.type == "task.returned" and call.tool == "release_task":
                require(is_interruption(event) == ("interrupted" in given), Check.REPLY, call, "wrote", event)
            if given.get("dry_run"):
                require(not event.type.startswith("task."), Check.REPLY, "a dry run wrote", event)
            if event.type == "entry.written":
                self._verdicts.bodies[event.seq] = given["body"]
            if event.type == "mail.sent" and call.tool == "say":
                message = self._model.messages[event.data["id"]]
                self._verdicts.judge_message(given, message)
                self._secrecy.mailed(given, message.readers)

    async def _write(self):
        call = self._moves.call(self._moves.weighted(WRITES))
        if self._moves.chance(0.25):
            call.arguments["key"] = f"key-{self.step}"
        reply = await self._perform(call)
        if reply["ok"] and ("key" in call.arguments or call.tool in ("add_tasks", "release_task")):
            self._unanswered.append((call, reply))
        # Left to chance, few messages would be read before they are acknowledged.
        if reply["ok"] and call.tool == "say":
            readers = sorted(self._model.messages[reply["id"]].readers - {call.agent})
            for reader in self._random.sample(readers, min(2, len(readers))):
                await self._perform(self._moves.call("read_mail", reader))

    async def _overtake(self):
        """Something is rewritten between an agent's read and what it makes of that."""
        for call in self._moves.overtaken():
            await self._perform(call)
            await self._let_waiters_run()

    async def _question(self):
        for call in self._moves.asking():
            await self._perform(call)
            await self._let_waiters_run()

    async def _hand_in(self):
        await self._go_on(self._moves.worker())

    async def _land(self):
        """A new lander, or one that froze and has perhaps lost its lease since."""
        if self._frozen_landers and self._moves.chance(0.4):
            self.reach["lander woke"] += 1
            await self._go_on(self._frozen_landers.popleft())
        else:
            await self._go_on(self._moves.lander())

    async def _go_on(self, script):
        reply = None
        while (call := _next_call(script, reply)) is not _ENDED:
            if call is not None:
                reply = await self._perform(call)
                await self._let_waiters_run()
            elif self._moves.chance(0.2):
                dies = self._moves.chance(0.4)
                self._note(f"the lander {'dies' if dies else 'freezes'}")
                self.reach["lander died"] += dies
                if not dies:
                    self._frozen_landers.append(script)
                if self._moves.chance(0.6):
                    await self._stand_still()
                    await self._let_pass(41_000)
                return

    async def _retry(self):
        """The agent asks again, perhaps much later and of another process."""
        if self._unanswered:
            await self._perform(*self._random.choice(self._unanswered))

    async def _lose_reply(self):
        """The store fails at the commit. Not knowing the outcome, the agent repeats the call with its key."""
        await self._abandon_all()
        await self._catch_up()
        call, commits = self._moves.call(self._moves.weighted(WRITES)), self._moves.chance(0.5)
        call.arguments["key"] = f"key-{self.step}"
        viewer, process = self._viewer(call.agent), self._random.choice(self._processes)
        with outages.cut_off(process.kernel.store, commits):
            reply = await self._ask(call, process)
        self._note(
            f"{call.agent} {call.tool} -> {outcome(reply)}, cut off {'after' if commits else 'before'}"
        )
        self._follow(events := self._new_events())
        require(commits or not events, Check.RETRY, "a failed commit left", events)
        # A refusal stands whether or not it could be journaled.
        if events and outcome(reply) != "forbidden":
            require(outcome(reply) == "outcome_unknown", Check.REPLY, "a failed commit got", reply)
        if any(event.type == "receipt.issued" for event in events):
            self.reach["reply lost after the commit"] += 1
            self._learn(call, reply, [event for event in events if event.actor == viewer.name])
            if call.tool == "report_usage":
                self._model.spend.judge_report(AGENTS.get(call.agent), call.arguments, events)
            again = await self._perform(call, reply)
            require(again["ok"], Check.RETRY, call, "was done, and then got", again)
        elif not reply["ok"]:
            if call.tool == "release_task":
                self._learn(call, reply, events)
            self.reach["reply lost before the commit"] += not commits and reply["error"] == "outcome_unknown"
            await self._perform(call)

    async def _keep_alive(self):
        """A round of an agent's process, which renews the claims that it keeps and no others."""
        await self._catch_up()
        model, agent = self._model, self._random.choice(KEPT)
        own = [lease for lease in model.leases.values() if lease.holder == agent]
        if own:
            await self._let_pass((self._random.choice(own).deadline_ms - model.now_ms) * 2 // 3)
            await self._catch_up()
        viewer = self._viewer(agent)
        if not viewer.rights:
            return
        self._note(f"the process of {viewer.name} renews")
        kept = {fence for fence, lease in model.leases.items() if lease.kept and not lease.provisional}
        session = self._session(viewer.name)
        session.touch(viewer.name, model.wall_ms)
        await self._random.choice(self._processes).renew(session)
        self._follow(events := self._new_events())
        renewed = {event.data["fence"] for event in events if event.type == "lease.renewed"}
        require(renewed <= kept, Check.TIME, "the process renewed", renewed, "and keeps", kept)
        require(not model.past_half(viewer) & kept, Check.TIME, "the process left", model.past_half(viewer))
        self.reach["kept alive"] += bool(renewed)

    def _judge_retry(self, first, reply, events):
        # A release with `next` gives whichever task its caller holds by then, with its latest inputs.
        is_release = "state" in first
        incidental = {*_INCIDENTAL, "entry.handed_over"} if is_release else _INCIDENTAL
        written = [event for event in events if event.type not in incidental]
        require(not written, Check.RETRY, written)
        # Its grant may have been narrowed since.
        allowed = {"ok", "not_found", "forbidden", "paused"}
        # A report that was not saved is refused once the work has been sent back.
        allowed |= {"stale_claim"} if "warning" in first else set()
        require(outcome(reply) in allowed, Check.RETRY, first, "then", reply)
        names = ("ids", "id", "fence", "version", "thread", "result")
        if is_release:
            first, reply = ({"ok": one["ok"], "result": one.get("result")} for one in (first, reply))
        elif isinstance(first.get("task"), str):
            first, reply = ({**one, "task": {"id": one.get("task")}} for one in (first, reply))
        for name in names if first["ok"] and reply["ok"] else ():
            same = first.get("task", first).get(name) == reply.get("task", reply).get(name)
            require(same, Check.RETRY, first, "then", reply)
        self.reach["retry answered"] += reply["ok"]

    async def _read(self):
        call = self._moves.call(self._moves.weighted(self._reads))
        if call.tool != "wait" and self._moves.chance(0.12):
            call.arguments["at"] = str(self._random.randint(1, len(self._model.events)))
        reply = await self._perform(call)
        self.reach["read of the past"] += reply["ok"] and "at" in call.arguments

    async def _look_back(self):
        """The past is what the model had then."""
        await self._catch_up()
        model = self._model
        self._pasts[len(model.events)] = {name: model.state(task) for name, task in model.tasks.items()}
        seq = self._random.choice(list(self._pasts))
        reply = await self._perform(Call("operator", "status", {"at": str(seq), "budget_tokens": 20_000}))
        if "omitted" not in reply:
            self._verdicts.judge_states(self._pasts[seq], reply)

    async def _operate(self):
        ended = [grant for agent, grant in AGENTS.items() if not self._viewer(agent).rights]
        if ended:
            await self._grant(ended[0])
            return
        call = self._moves.call(self._moves.weighted(OPERATOR_WRITES))
        if call.tool in ("grant", "revoke", "erase"):
            await self._stop_watching()
        reply = await self._perform(call)
        if call.tool == "erase" and reply["ok"]:
            self._search_the_files()
        await self._stand_still()

    async def _grant(self, name):
        await self._stop_watching()
        terms = self._moves.grant(None, name)
        await self._perform(Call("operator", "grant", {key: value for key, value in terms.items() if value}))

    def _search_the_files(self):
        # Reading the database here would drop this process's locks on it, so a child does.
        folder = Path(self._world.location)
        if folder.is_dir():
            found = subprocess.run(["grep", "-rahoE", WORD.pattern, folder], capture_output=True, text=True)
            words = words_in(found.stdout)
            left = sorted(word for word in words if self._secrecy.is_erased(word))
            require(words and not left, Check.ERASURE, left, "are still in the files")

    async def _burst(self):
        """Calls that share a commit, several of them after the same task and paths."""
        await self._abandon_all()
        moves, process = self._moves, self._random.choice(self._processes)
        rivals = self._random.sample(list(AGENTS), 4)
        contested = [moves.call(tool, "lead") for tool in ("claim_task", "claim_paths")]
        calls = [call._replace(agent=agent) for call in contested for agent in rivals]
        calls += [moves.call("release_paths") for _ in range(2)]
        self._random.shuffle(calls)
        replies = await asyncio.gather(*(self._ask(call, process) for call in calls))
        self._follow(self._new_events())
        for call, reply in zip(calls, replies, strict=True):
            self._received(self._viewer(call.agent), call, reply)

    async def _start_wait(self):
        await self._let_waiters_run()
        tool = self._moves.weighted({"wait": 3, "claim_task": 2, "claim_paths": 2})
        # A waiting write shares the board with no other waiting call: which woke first would be up to chance.
        if any("wait_s" in one.call.arguments or tool != "wait" for one in self._sleepers):
            return
        await self._catch_up()
        call, process = self._moves.call(tool), self._random.choice(self._processes)
        call.arguments["timeout_s" if tool == "wait" else "wait_s"] = 50
        if tool == "claim_paths" and (folder := self._moves.around_a_claim(call.agent)):
            call.arguments["paths"] = folder
        before = process.waiting.count
        future = asyncio.ensure_future(self._ask(call, process))
        began = await sleepers.until(lambda: future.done() or process.waiting.count > before, 60)
        require(began, Check.WAKE, call, "neither answers nor waits")
        self._follow(self._new_events())
        if future.done():
            self._received(self._viewer(call.agent), call, future.result())
            return
        self._note(f"{call.agent} waits in {tool} {call.arguments}")
        token, last_step = self._tokens.get(AGENTS.get(call.agent)), self.step + self._random.randint(3, 30)
        self._sleepers.append(Sleeper(call, token, process, future, len(self._model.events), last_step))
        if tool == "claim_paths" and self._moves.chance(0.7):
            for passing in self._moves.passing(call):
                await self._perform(passing)
                await self._let_waiters_run()
        if self._moves.chance(0.6):
            await self._perform(self._moves.waking(call))
            await self._let_waiters_run()

    async def _watch(self):
        await self._catch_up()
        viewer = self._viewer(self._random.choice(list(AGENTS)))
        grant = self._model.grants.get(AGENTS[viewer.name]) or {}
        if viewer.rights and not grant.get("expires_at"):
            after = max(0, len(self._model.events) - self._random.choice((0, 20)))
            self._watchers.append(Watcher(viewer, after, self.step + self._random.randint(5, 25)))
            self._watchers[-1].start(self._random.choice(self._processes), self._session(viewer.name))
            self._note(f"{viewer.name} watches after {after}")

    async def _let_waiters_run(self):
        """Let every wake happen, and require those that the model calls for."""
        model = self._model

        async def is_at_rest():
            """The next step waits for this, so that no thread's timing can change a run."""
            seen = len(model.events)
            waiting = [await process.idle() for process in self._processes]
            self._follow(self._new_events())
            asleep = [one.process for one in self._sleepers if not one.future.done()]
            return len(model.events) == seen and waiting == [*map(asleep.count, self._processes)]

        if self._sleepers:
            try:
                await eventually(is_at_rest, self._timeout_s)
            except TimeoutError:
                require(False, Check.WAKE, "a process does not catch up")
        for sleeper in list(self._sleepers):
            viewer = self._viewer(sleeper.call.agent, sleeper.token)
            if sleeper.future.done():
                self._received(viewer, sleeper.call, reply := sleeper.future.result())
                self.reach[f"woke {reply.get('reason', sleeper.call.tool)}"] += reply["ok"]
            else:
                reason = sleeper.reason_to_wake(model, viewer)
                require(not reason, Check.WAKE, sleeper.call, "sleeps on, despite", reason)
                if self.step < sleeper.last_step:
                    continue
                await sleepers.abandon(sleeper.future)
            self._sleepers.remove(sleeper)
        for watcher in list(self._watchers):
            await self._receive(watcher)
            if self.step >= watcher.last_step:
                await sleepers.abandon(watcher.future)
                self._watchers.remove(watcher)

    async def _receive(self, watcher):
        expected = sleepers.news(self._model, watcher.viewer, watcher.after)
        await sleepers.until(lambda: len(watcher.received) >= len(expected), self._timeout_s)
        received = [event["seq"] for event in watcher.received]
        for event in watcher.received[watcher.checked :]:
            self._secrecy.inspect(watcher.viewer, {}, event)
            self.reach["woke a watcher"] += 1
        watcher.checked = len(received)
        require(
            set(received) <= set(expected), Check.GRANT, watcher.viewer, "received", received, "of", expected
        )
        require(received == expected, Check.WAKE, watcher.viewer, "received", received, "of", expected)

    async def _stop_watching(self):
        while self._watchers:
            await sleepers.abandon(self._watchers.pop().future)

    async def _abandon_all(self):
        await self._stop_watching()
        while self._sleepers:
            await sleepers.abandon(self._sleepers.pop().future)

    async def _catch_up(self):
        await self._ask(Call("operator", "grants", {}), self._random.choice(self._processes))
        self._follow(self._new_events())
        require(not self._model.overdue(), Check.TIME, "a read left", self._model.overdue(), "standing")
        await self._let_waiters_run()

    def _move_clock(self, ms):
        self._note(f"the clock moves by {ms} ms")
        self._world.clock.now_ms += ms
        self._model.move_clock(ms)

    async def _stand_still(self):
        """A new setting can make something due, which those who wait would write at a moment of their own."""
        await (self._catch_up() if self._sleepers or self._watchers else self._let_waiters_run())

    async def _jump(self):
        await self._stand_still()
        model = self._model
        ms = self._random.choice((1, 1000, 3000, 6000, 21_000, 45_000, 301_000, 2_000_000))
        if model.leases and self._moves.chance(0.3):
            # To the very moment at which a claim ends, or the one before.
            first_ms = min(lease.deadline_ms for lease in model.leases.values())
            ms = max(1, first_ms - model.now_ms - self._random.randrange(2))
        await self._let_pass(ms)

    async def _let_pass(self, ms):
        model = self._model
        self._move_clock(ms)
        if self._sleepers or self._watchers:
            # With nobody calling, those who wait must bring about the expiry themselves.
            def has_expired():
                self._follow(self._new_events())
                return not model.overdue()

            require(await sleepers.until(has_expired, self._timeout_s), Check.WAKE, "no expiry was written")
            await self._catch_up()

    async def _stall(self):
        await self._abandon_all()
        await self._catch_up()
        seconds = self._random.choice((1, 15, 200))
        self._note(f"a write keeps the lock for {seconds} s")
        await stall(self._random.choice(self._processes).kernel, seconds)
        self._model.stall(seconds * 1000)
        await self._catch_up()

    async def _set_back(self):
        # An event first: time that only a read has seen is known to one process, and to no model.
        lifetime_s = self._random.choice((100, 101))
        for value in (lifetime_s + 2, lifetime_s):
            await self._perform(Call("operator", "set_config", {"name": "claims.kept_ttl_s", "value": value}))
            await self._stand_still()
        self._move_clock(-self._random.choice((1, 5000, 3_600_000)))
        await self._catch_up()

    async def _restart(self):
        self._note("all processes restart")
        await self._abandon_all()
        before = await self._world.state()
        if self._moves.chance(0.4):
            with self._world.kernel.store.writing(10, bulk=True) as db:
                schema.rebuild(db, catalog(), None)
        await self._world.restart()
        await self._open_processes()
        require(await self._world.state() == before, Check.REPLAY, "the state differs after a restart")

    async def _compare_with_replay(self, exported=False):
        try:
            cursor = self._world.verify().cursor
            if exported:
                verify_export(io.BytesIO(await self._world.export()), cursor)
        except Refusal as refusal:
            raise Violation(Check.REPLAY, refusal.message) from None
        self.reach["replay compared"] += 1
        self.reach["marker seen"] = self._secrecy.sightings
