"""Usage and budgets, as the manual describes them."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.simulation.checks import Check, require

BUDGETS = {
    "quotas.daily_usd": (0, 6),
    "quotas.daily_tokens": (0, 9000),
    "quotas.topic_usd": ({}, {"api.**": 3, "web": 1}),
    "quotas.topic_tokens": ({}, {"*": 4000}),
}
_DAY_MS = 86_400_000


class Use(NamedTuple):
    day: int
    topic: str | None
    fence: int | None
    tokens: int
    micro_usd: int


class Budget(NamedTuple):
    setting: str
    pattern: str
    day: int | None
    unit: str
    limit: int


class Spend:
    def __init__(self, model, covers):
        self._model, self._covers = model, covers
        self._uses = []
        # By grant and source: the highest figures that were reported.
        self._sources = defaultdict(Counter)
        self._warned = set()

    def _within(self, pattern, topic):
        return pattern == "**" if topic is None else self._covers([pattern], topic)

    def _budgets(self):
        for name in BUDGETS:
            value, is_money = self._model.settings.get(name, {}), name.endswith("usd")
            day = None if isinstance(value, dict) else self._model.wall_ms // _DAY_MS
            for pattern, most in ({"**": value} if day else value).items():
                if limit := int(most) * (10**6 if is_money else 1):
                    yield Budget(name, pattern, day, "micro_usd" if is_money else "tokens", limit)

    def _used(self, budget):
        uses = (use for use in self._uses if self._within(budget.pattern, use.topic))
        return sum(getattr(use, budget.unit) for use in uses if budget.day in (None, use.day))

    def _committed(self, budget):
        """With each attempt in flight at the mean of the others, unless it has passed that."""
        tasks = (task for task in self._model.tasks.values() if self._within(budget.pattern, task.topic))
        running, attempts, outside = {task.fence for task in tasks if task.phase == "claimed"}, Counter(), 0
        for use in (use for use in self._uses if use.topic and self._within(budget.pattern, use.topic)):
            if use.fence:
                attempts[use.fence] += getattr(use, budget.unit)
            else:
                outside += getattr(use, budget.unit)
        ended = [used for fence, used in attempts.items() if fence not in running]
        mean = (sum(ended) + outside) // len(ended) if ended else 0
        return self._used(budget) + sum(max(0, mean - attempts[fence]) for fence in running)

    def is_limited(self):
        return any(self._budgets())

    def holds_back(self, task):
        covering = (budget for budget in self._budgets() if self._within(budget.pattern, task.topic))
        return any(self._committed(budget) >= budget.limit for budget in covering)

    def follow(self, event):
        data = event.data
        if event.type == "task.claimed" and event.by != "task_imports":
            require(not self.holds_back(self._model.tasks[data["id"]]), Check.BUDGET, "no room for", event)
        elif event.type == "agent.usage_reported" and data["models"]:
            holder = self._model.attempts[data["fence"]][:2] if "fence" in data else None
            require(holder in (None, (data.get("task"), event.actor)), Check.FENCE, holder, "had", event)
            tokens = sum(one.get("input", 0) for one in data["models"])
            cost = sum(one.get("micro_usd", 0) for one in data["models"])
            self._uses.append(Use(event.at // _DAY_MS, event.topic, data.get("fence"), tokens, cost))
        elif event.type == "quota.warned":
            budget = Budget(*(data.get(name, "**" if name == "pattern" else None) for name in Budget._fields))
            is_due = data["level"] == "unpriced" or data["level"] == self._level(budget)
            require(is_due and (budget, data["level"]) not in self._warned, Check.BUDGET, "needless:", event)
            self._warned.add((budget, data["level"]))

    def _level(self, budget):
        used = self._used(budget)
        return "spent" if used >= budget.limit else "low" if used * 5 >= budget.limit * 4 else None

    def judge_report(self, grant, given, events):
        """A source counts for its highest figures, once. Afterwards every warning that is due stands."""
        (asked,) = given["models"]
        wanted = Counter(input=asked["input_tokens"], micro_usd=round(asked.get("cost_usd", 0) * 10**6))
        if "source" in given:
            before = self._sources[grant, given["source"], asked["model"]]
            wanted -= before
            before.update(wanted)
        reports = (event.data["models"] for event in events if event.type == "agent.usage_reported")
        found = [one for models in reports for one in models]
        written = Counter({name: sum(one.get(name, 0) for one in found) for name in ("input", "micro_usd")})
        require(written == wanted, Check.BUDGET, given, "should add", wanted, "and added", found)
        for budget in self._budgets() if found else ():
            level = self._level(budget)
            require(level is None or (budget, level) in self._warned, Check.BUDGET, budget, "is", level)

    def judge_total(self, viewer, reply):
        seen = [u for u in self._uses if (viewer.sees(u.topic) if u.topic else "**" in viewer.topics)]
        expected = sum(use.tokens for use in seen), sum(use.micro_usd for use in seen)
        total = reply["total"]
        shown = total.get("tokens", 0), round(total.get("cost_usd", 0) * 10**6)
        require(shown == expected, Check.BUDGET, viewer, "should see", expected, "and not", total)
