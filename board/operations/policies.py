"""The operator's `policies`, `set_policy` and `try_policy`."""

from functools import partial
from typing import Any

import orjson
from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.operations.settings import change
from tallyboard.board.policy_dry_run import can_try, trial
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Context, Decision, Policy, Refusal, settings
from tallyboard.kernel.refusal import quote, suggest
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.storage import Store

_LISTED_REFUSALS = 1000


class SwitchArguments(WriteArguments):
    name: values.Id = Field(description="The policy.")
    on: bool = Field(description="Whether it is to run.")


class TryArguments(Arguments):
    name: values.Id = Field(description="The policy. It need not be on.")
    settings: Any = Field(None, description="An object of settings to suppose, in place of the board's.")


PolicyRow = TypedDict("PolicyRow", {"policy": str, "on": bool, "from": str, "summary": str})


class PoliciesReply(BaseReply):
    policies: list[PolicyRow]


class SetPolicyReply(BaseReply):
    policy: str
    on: bool


class RefusedEvent(TypedDict):
    seq: int
    type: str
    actor: str
    about: str | None
    why: str


class TryPolicyReply(BaseReply, total=False):
    total: int
    refused: list[RefusedEvent]


def _require_known(rules: Rules, name: str) -> None:
    if name in rules.switches:
        return
    if any(policy.name == name for policy in rules.catalog.required):
        raise Refusal("invalid", f"{name} is part of the board, and always on. See `tallyboard policy list`.")
    hint = suggest(name, rules.switches) or " A plug-in's package must be installed beside Tallyboard first."
    raise Refusal(
        "not_found", f"There is no policy {quote(name)}.{hint} `tallyboard policy list` shows them."
    )


def _describe(rules: Rules, name: str) -> PolicyRow:
    on, built_in = rules.switches[name], name in rules.catalog.on_by_default
    running = next((policy for policy in rules.policies if policy.name == name), None)
    if running is not None or built_in:
        summary = (running or rules.catalog.optional[name]()).summary
    elif on:
        fault = next(fault for fault in rules.missing if fault.startswith(f"{name} ("))
        summary = f"Cannot be loaded here, so writes are refused: {fault}."
    elif name in rules.catalog.optional:
        summary = "Installed. Its code is not loaded until it is tried or switched on."
    else:
        summary = "Not installed here."
    return {"policy": name, "on": on, "from": "built in" if built_in else "plug-in", "summary": summary}


def _policies(ctx: Context, arguments: Arguments) -> Reply[PoliciesReply]:
    return Reply({"policies": [_describe(ctx.rules, name) for name in sorted(ctx.rules.switches)]})


def _switch(ctx: Context, arguments: SwitchArguments) -> Decision[Any]:
    _require_known(ctx.rules, arguments.name)
    return change(ctx, ctx.rules.known_settings()[settings.SWITCH + arguments.name], arguments.on)


def _supposing(rules: Rules, changes: dict[str, Any]) -> Rules:
    known, rows = rules.known_settings(), dict[str, Any](rules.setting_rows)
    for name, value in changes.items():
        if name not in known:
            raise Refusal(
                "not_found",
                f"There is no setting {quote(name)}.{suggest(name, known)} `tallyboard config` lists them.",
            )
        rows[name] = orjson.dumps(known[name].check(value)).decode()
    supposed = load_rules(rules.catalog, list(rows.items()))
    supposed.require_complete()
    return supposed


def _try(ctx: Context, arguments: TryArguments) -> Reply[TryPolicyReply]:
    name = arguments.name
    _require_known(ctx.rules, name)
    if not isinstance(arguments.settings, dict | None):
        raise Refusal("invalid", 'settings must be an object, such as {"quotas.tasks":1}.')
    # In two steps, since a policy's settings are known only once it is on.
    switched_on = {settings.SWITCH + name: True}
    rules = _supposing(_supposing(ctx.rules, switched_on), (arguments.settings or {}) | switched_on)
    policy = next(policy for policy in rules.policies if policy.name == name)
    if not can_try(policy):
        raise Refusal(
            "invalid", f"The policy {name} has no guard, check or reaction, so there is nothing to try."
        )
    return Reply(TryPolicyReply(), complete=partial(_run_trial, rules, policy), is_slow=True)


def _run_trial(rules: Rules, policy: Policy, reply: Reply[TryPolicyReply], store: Store) -> None:
    listed, total = [], 0
    for total, refused in enumerate(trial(store, rules, policy), 1):
        if total <= _LISTED_REFUSALS:
            listed.append(
                RefusedEvent(
                    seq=refused["seq"],
                    type=refused["type"],
                    actor=refused["actor"],
                    about=refused["about"],
                    why=refused["why"],
                )
            )
    reply.head |= {"total": total, "refused": listed}


POLICIES = Query(
    name="policies",
    description="The policies that can be switched, and which are on.",
    arguments=Arguments,
    reply=PoliciesReply,
    right="audit",
    tool_sets=(),
    catches_up=False,
    answer=_policies,
)
SET_POLICY = Command(
    name="set_policy",
    description="Switch a policy on or off, for every process.",
    details="With `verdicts` off, `review` refuses entries. With `doubt` off, doubt neither spreads nor "
    "lifts, and catches up later. With `review` off, tasks are done when their holders say so, "
    "and those in review wait. With `curation` off, nothing goes stale and `curate` is refused. "
    "With `schemas` off, schemas are kept but not enforced. With `secrets` off, credentials are "
    "stored, except as an agent's name.",
    arguments=SwitchArguments,
    reply=SetPolicyReply,
    right="operate",
    tool_sets=(),
    policy="kernel",
    decide=_switch,
    reconfigures=True,
    answer=lambda ctx, arguments, on: Reply(SetPolicyReply(policy=arguments.name, on=on)),
)
TRY_POLICY = Query(
    name="try_policy",
    description=f"The first {_LISTED_REFUSALS} recorded events that a policy would have refused.",
    details="Each event meets the board as it then stood, under today's settings, with earlier refused "
    "events left in. The policy's guard, its checks of large bodies, claims and completion, and "
    "its reactions all run. A reaction may keep the policy's own tables, and is stopped at any "
    "other event. A task imported as finished counts as claimed and released.",
    arguments=TryArguments,
    reply=TryPolicyReply,
    # It runs code that the operator may not have switched on.
    right="operate",
    tool_sets=(),
    catches_up=False,
    answer=_try,
)

PROVIDES = (OPERATIONS.provide(POLICIES), OPERATIONS.provide(SET_POLICY), OPERATIONS.provide(TRY_POLICY))
