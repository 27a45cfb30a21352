"""What a remote process tells the server about itself. Both ends read this file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tallyboard.board.protocol import values
from tallyboard.board.protocol.gateway import Download
from tallyboard.board.protocol.session import Session
from tallyboard.board.workspace.locate import NOWHERE
from tallyboard.kernel import Refusal, Remedy, limits
from tallyboard.kernel.refusal import Code

PREFIX = "/v1/relay"
# Has the reply that goes with a download.
REPLY_HEADER = "Tallyboard-Reply"
# Has the id of the board that answered.
BOARD_HEADER = "Tallyboard-Board"
# Asks for a refusal's parts beside the reply's own fields. The page and the remote client send it.
PARTS_HEADER = "Tallyboard-Refusal-Parts"
PARTS = "refusal_parts"
FOLLOW_S = 25
# Room for the session beside the largest arguments.
ENVELOPE_BYTES = limits.REQUEST_BYTES + 512 * limits.KIB

_VIA = "remote-"


class _Loose(BaseModel):
    """A newer client may send more."""

    model_config = ConfigDict(extra="ignore", defer_build=True)


class RemoteSession(_Loose):
    """A `Session`, less its token. None of it widens what the token allows."""

    via: Annotated[str, Field(pattern=r"^[a-z-]{1,16}$")]
    host: values.Id | None = None
    agent: values.OwnName | None = None
    default_name: values.OwnName | None = Field(None, alias="first_name")
    generated_name: values.OwnName = Field(alias="made_up")
    operator: bool = False
    in_agents_shell: bool = False
    spans_processes: bool = False
    keeps_alive: bool = False
    # Rather than times, since the two clocks differ.
    silent_ms: Annotated[dict[values.Name, int], Field(max_length=4096)] = {}
    # Those of the process's other sessions, where there is no token.
    other_names: Annotated[list[values.Name], Field(max_length=4096)] = []


class Envelope(_Loose):
    session: RemoteSession
    # The id that the caller expects the board to have.
    board: values.Id | None = None
    tool: str = ""
    tool_set: values.Id | None = None
    arguments: Any = {}
    # For a write that has no key of its own and could not be repeated safely without one.
    key: values.Id | None = None
    # The name of the file whose bytes follow the envelope's line.
    upload: Annotated[str, Field(max_length=4096)] | None = None
    # By agent, what has been read of the things that the arguments name.
    reads: dict[values.Name, dict[str, values.Position]] = {}
    waking: bool = False
    what: Download = "export"

    @classmethod
    def parse(cls, line: bytes) -> "Envelope":
        try:
            return cls.model_validate_json(line)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"])) or "its JSON"
            raise Refusal(
                "invalid",
                f"This is no request of Tallyboard's own client: {where} is wrong. Use /v1/tools/NAME.",
            ) from None


class RefusalParts(_Loose):
    cause: str
    effect: str = ""
    remedy: Remedy | None = None
    field: tuple[str | int, ...] = ()
    where: str = ""
    also: list["RefusalParts"] = []

    def refusal(
        self, code: Code, details: Mapping[str, Any] | None = None, kind: type[Refusal] = Refusal
    ) -> Refusal:
        return kind(
            code,
            self.cause,
            details,
            effect=self.effect,
            remedy=self.remedy,
            field=self.field,
            where=self.where,
            also=[other.refusal(code) for other in self.also],
        )


def parts_of(refusal: Refusal | None) -> dict[str, Any]:
    """What to add to a response's body."""
    if refusal is None:
        return {}
    parts = RefusalParts.model_validate(refusal, from_attributes=True)
    return {PARTS: parts.model_dump(mode="json", exclude_defaults=True)}


# By their names in a session, and on the wire.
_CARRIED = {
    name: field.alias or name
    for name, field in RemoteSession.model_fields.items()
    if name not in ("silent_ms", "other_names")
}


def packed(session: Session, now_ms: int) -> dict[str, Any]:
    silent_ms = {name: now_ms - at_ms for name, at_ms in session.last_seen.copy().items()}
    others = [] if session.token else [*session.last_seen_in_process.copy().keys() - silent_ms]
    return {sent: getattr(session, name) for name, sent in _CARRIED.items()} | {
        "silent_ms": silent_ms,
        "other_names": others,
    }


def unpacked(sent: RemoteSession, token_sha256: str | None, now_ms: int) -> Session:
    session = Session(**{name: getattr(sent, name) for name in _CARRIED}, token_sha256=token_sha256)
    return replace(
        session,
        via=_VIA + sent.via,
        place=NOWHERE,
        # Without a token, this would be the operator's role.
        operator=sent.operator and token_sha256 is not None,
        last_seen={name: now_ms - ms for name, ms in sent.silent_ms.items()},
        last_seen_in_process=dict.fromkeys(sent.other_names, now_ms),
    )
