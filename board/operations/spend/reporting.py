"""`report_usage`."""

import asyncio
from collections import Counter
from typing import Annotated

from pydantic import Field

from tallyboard.board.operations.spend import prices
from tallyboard.board.operations.spend.replies import ReportUsageReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Fields, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Refusal, limits, quote
from tallyboard.policies.spend import recording
from tallyboard.policies.spend.recording import ModelUsage, Report
from tallyboard.projections.spend.events import KINDS, MICRO, UNKNOWN_MODEL

Count = Annotated[int, Field(ge=0, le=limits.USAGE_TOKENS)]


class UsageFields(Fields):
    model: values.Id = Field(UNKNOWN_MODEL, description="The model's name, as its vendor gives it.")
    input_tokens: Count = Field(0, description="Without those that were read from or written to the cache.")
    cache_read_tokens: Count = Field(0, description="Input that was read from the cache.")
    cache_write_tokens: Count = Field(0, description="Input that was written to the cache.")
    output_tokens: Count = Field(0, description="With reasoning.")
    cost_usd: Annotated[float, Field(ge=0, le=limits.COST_USD)] | None = Field(
        None, description="What these tokens cost. Left out or 0, the board estimates it."
    )


class ReportUsageArguments(WriteArguments):
    models: Annotated[list[UsageFields], Field(max_length=limits.ITEMS_PER_CALL)] = Field(
        description="What was used of each model."
    )
    source: values.Reference | None = Field(
        None, description="Names a run or conversation. The figures are then its totals so far."
    )
    task: values.Id | None = Field(None, description="Default: the task that you hold, if any.")
    fence: values.Position | None = Field(None, description="Default: that of your latest attempt at it.")
    partial: bool = Field(False, description="More was used than this says, or it is still running.")


def _priced(given: UsageFields) -> ModelUsage:
    counts = {kind: getattr(given, f"{kind}_tokens") for kind in KINDS}
    cost = round((given.cost_usd or 0) * MICRO)
    needs_rates = not cost and any(counts.values()) and given.model != UNKNOWN_MODEL
    return ModelUsage(given.model, counts, cost, prices.rates(given.model) if needs_rates else None)


async def _prepare(arguments: ReportUsageArguments, supplies: Supplies) -> Report:
    for model, count in Counter(one.model for one in arguments.models).items():
        if count > 1:
            raise Refusal("invalid", f"has {quote(model)} twice.", field=("models",), remedy="Add them up.")
    models = await asyncio.to_thread(lambda: [_priced(one) for one in arguments.models])
    return Report(models, arguments.source, arguments.task, arguments.fence, arguments.partial)


REPORT_USAGE = Command(
    name="report_usage",
    description="Record the tokens that you used, and their cost.",
    details="Without a `source`, each report is added. With one, only the increase over that source's "
    "earlier reports is, so a repeat counts once, and a figure that went down changes nothing. A source "
    "belongs to the caller's grant, across tasks and names. A model that is left out keeps its figures.\n\n"
    "Without a cost, the tokens are priced from `quotas.prices` or the list that genai-prices carries, at "
    "the rates for short requests and five-minute caches. A source's later `cost_usd` takes the place of "
    "these estimates, unless it is lower. Its first report that is not `partial` completes it. `partial` "
    "with no models records that the usage is unknown. An attempt may be reported after it has ended. If "
    "you hold several tasks, the default is the one that you claimed last.",
    arguments=ReportUsageArguments,
    reply=ReportUsageReply,
    right="work",
    tool_sets=(),
    policy="agent_usage",
    prepare=_prepare,
    decide=recording.record,
    answer=lambda ctx, report, task_id: Reply(compact(ReportUsageReply(task=maybe(task_id)))),
    is_small=True,
)

PROVIDES = (OPERATIONS.provide(REPORT_USAGE),)
