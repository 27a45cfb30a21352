"""What a remote process tells the server about itself. Both ends read this file."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tallyboard.board.protocol import values
from tallyboard.board.protocol.gateway import Download
from tallyboard.board.protocol.session import Session
from tallyboard.board.workspace.locate import NOWHERE
from tallyboard.kernel import Refusal, limits

PREFIX = "/v1/relay"
# Has the reply that goes with a download.
REPLY_HEADER = "Tallyboard-Reply"
# Has the id of the board that answered.
BOARD_HEADER = "Tallyboard-Board"
FOLLOW_S = 25
# Room for the session beside the largest arguments.
ENVELOPE_BYTES = limits.REQUEST_BYTES + 512 * limits.KIB

_VIA = "remote-"


class _Loose(BaseModel):
    """A newer client may send more."""

    model_config = ConfigDict(extra="ignore", defer_build=True)


class Seat(_Loose):
    """A `Session`, less its token. None of it widens what the token allows."""

    via: Annotated[str, Field(pattern=r"^[a-z-]{1,16}$")]
    host: values.Id | None = None
    agent: values.OwnName | None = None
    first_name: values.OwnName | None = None
    made_up: values.OwnName
    operator: bool = False
    in_agents_shell: bool = False
    spans_processes: bool = False
    keeps_alive: bool = False
    # Rather than times, since the two clocks differ.
    silent_ms: Annotated[dict[values.Name, int], Field(max_length=4096)] = {}
    # Those of the process's other sessions, where there is no token.
    other_names: Annotated[list[values.Name], Field(max_length=4096)] = []


class Envelope(_Loose):
    session: Seat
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


_CARRIED = [name for name in Seat.model_fields if name not in ("silent_ms", "other_names")]


def packed(session: Session, now_ms: int) -> dict[str, Any]:
    silent_ms = {name: now_ms - at_ms for name, at_ms in session.heard.copy().items()}
    others = [] if session.token else [*session.heard_in_process.copy().keys() - silent_ms]
    return {name: getattr(session, name) for name in _CARRIED} | {
        "silent_ms": silent_ms,
        "other_names": others,
    }


def unpacked(seat: Seat, token_sha256: str | None, now_ms: int) -> Session:
    session = Session(**{name: getattr(seat, name) for name in _CARRIED}, token_sha256=token_sha256)
    return replace(
        session,
        via=_VIA + seat.via,
        place=NOWHERE,
        # Without a token, this would be the operator's role.
        operator=seat.operator and token_sha256 is not None,
        heard={name: now_ms - ms for name, ms in seat.silent_ms.items()},
        heard_in_process=dict.fromkeys(seat.other_names, now_ms),
    )
