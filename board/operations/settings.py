"""The operator's `config` and `set_config`, which also switch policies."""

from typing import Any

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Context, Decision, Refusal, Setting, settings
from tallyboard.kernel.event import AUDITORS
from tallyboard.kernel.refusal import quote, suggest


class ConfigArguments(Arguments):
    name: values.Id | None = Field(None, description="One setting.")


class SetArguments(WriteArguments):
    name: values.Id = Field(description="The setting.")
    value: Any = Field(None, description="Left out, the setting goes back to its default.")


class SettingRow(TypedDict):
    name: str
    value: Any
    default: Any
    summary: str


class ConfigReply(BaseReply):
    settings: list[SettingRow]


class SetConfigReply(BaseReply):
    name: str
    value: Any


def _setting(ctx: Context, name: str) -> Setting[Any]:
    known = ctx.rules.known_settings()
    if name not in known:
        hint = suggest(name, known)
        if name.startswith(settings.SWITCH):
            hint += " A plug-in's package must be installed before it is switched on."
        raise Refusal(
            "not_found", f"There is no setting {quote(name)}.{hint} `tallyboard config` lists them."
        )
    return known[name]


def _show(ctx: Context, arguments: ConfigArguments) -> Reply[ConfigReply]:
    chosen = [_setting(ctx, arguments.name)] if arguments.name else ctx.rules.known_settings().values()
    rows = [
        SettingRow(name=s.name, value=ctx.setting(s), default=s.default, summary=s.summary) for s in chosen
    ]
    return Reply({"settings": rows})


def _set(ctx: Context, arguments: SetArguments) -> Decision[Any]:
    return change(ctx, _setting(ctx, arguments.name), arguments.value)


def change(ctx: Context, setting: Setting[Any], given: Any) -> Decision[Any]:
    """For a command that `reconfigures`. None goes back to the default."""
    value = None if given is None else setting.check(given)
    if value != ctx.rules.values.get(setting.name):
        missing = set(ctx.rules.missing)
        yield settings.CHANGED(
            {"name": setting.name, "value": value}, about=f"setting:{setting.name}", audience=AUDITORS
        )
        if not missing.issuperset(ctx.rules.missing):
            ctx.rules.require_complete()
    return setting.default if value is None else value


CONFIG = Query(
    name="config",
    description="The settings, and which optional policies are on.",
    arguments=ConfigArguments,
    reply=ConfigReply,
    right="audit",
    tool_sets=(),
    catches_up=False,
    answer=_show,
)
SET_CONFIG = Command(
    name="set_config",
    description="Change a setting for every process. `policy.NAME` switches a policy.",
    arguments=SetArguments,
    reply=SetConfigReply,
    right="operate",
    tool_sets=(),
    policy="kernel",
    decide=_set,
    reconfigures=True,
    answer=lambda ctx, arguments, value: Reply(SetConfigReply(name=arguments.name, value=value)),
)

PROVIDES = (OPERATIONS.provide(CONFIG), OPERATIONS.provide(SET_CONFIG))
