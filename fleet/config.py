"""What the person asks of `work`, `land` and `supervise`: `tallyboard.toml`, with flags over it.

Every command that the fleet runs comes from here, so nothing else may be a source of it.
"""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    TypeAdapter,
    ValidationError,
)

from tallyboard.board.history import durations
from tallyboard.board.protocol import values
from tallyboard.board.workspace.git import find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.refusal import quote, spell_field, suggest
from tallyboard.policies.spend.budgets import MOST_USD
from tallyboard.policies.spend.recording import usd

FILE = "tallyboard.toml"
MOST_SLOTS = 64
MOST_GATES = 32

Client = Literal["claude", "codex", "opencode", "gemini"]


def _key(name: str) -> str:
    """A field's name in the file."""
    return name.removesuffix("_s").removesuffix("_")


def _seconds(value: object) -> float:
    try:
        return durations.seconds(str(value), default_unit="s")
    except ValueError:
        raise ValueError('it must be a duration, such as 90, "15m" or "8h"') from None


def dollars(value: object) -> float:
    amount = usd(value, MOST_USD)
    if amount is None or amount == "0":
        raise ValueError("it must be US dollars above 0, such as 20 or 7.50")
    return float(amount)


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _words(value: object) -> object:
    return ["sh", "-c", value] if isinstance(value, str) and value.strip() else value


def _folder(value: Path) -> Path:
    if "\0" in str(value):
        raise ValueError("it has a NUL")
    try:
        return value.expanduser()
    except RuntimeError:
        raise ValueError("the user after its ~ has no home here") from None


Seconds = Annotated[float, BeforeValidator(_seconds)]
Timeout = Annotated[Seconds, Field(gt=0)]
Text = Annotated[str, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_one_or_more)]


def _notify(value: object) -> object:
    """As with the flag, a command may stand alone."""
    return {"command": value} if isinstance(value, str | list) else value


def _gate(value: object) -> object:
    return {"command": value} if isinstance(value, str) else value


def _gate_name(value: str) -> str:
    try:
        return TypeAdapter(values.Name).validate_python(value)
    except ValidationError:
        raise ValueError("a gate's name is letters, digits and _ - . : / @ +, with no spaces") from None


@dataclass(frozen=True)
class Gate:
    """It opens once `command` exits with 0. The pause between tries doubles from `every` to `max_every`."""

    __pydantic_config__ = ConfigDict(extra="forbid", alias_generator=_key)

    command: Text
    every_s: Timeout = 10
    max_every_s: Timeout = 300
    timeout_s: Timeout = 60


Gates = Annotated[
    dict[Annotated[str, AfterValidator(_gate_name)], Annotated[Gate, BeforeValidator(_gate)]],
    Field(max_length=MOST_GATES),
]


@dataclass(frozen=True)
class Notify:
    __pydantic_config__ = ConfigDict(extra="forbid", alias_generator=_key)

    # Either may hold a secret.
    command: Texts = field(default=(), repr=False)
    urls: Texts = field(default=(), repr=False)
    gather_s: Seconds = 30
    # Kinds of need.
    ignore: Texts = ()


@dataclass(frozen=True)
class Config:
    """A field is an option. A table of the file is a field whose type is a frozen dataclass."""

    __pydantic_config__ = ConfigDict(extra="forbid", alias_generator=_key)

    command: Annotated[tuple[Word, ...], BeforeValidator(_words)] = ()
    # A preset in place of a command, and further arguments for its client.
    with_: Client | None = None
    with_arguments: tuple[Word, ...] = ()
    jobs: Annotated[StrictInt, Field(ge=1, le=MOST_SLOTS)] = 1
    topic: Text | None = None
    labels: Texts = ()
    agent: Text | None = None
    timeout_s: Timeout | None = None
    grace_s: Seconds = 10
    ttl_s: Timeout = 60
    stay: StrictBool = False
    idle_s: Seconds | None = None
    halt_after: Annotated[StrictInt, Field(ge=1)] | None = None
    max_cost: Annotated[float, BeforeValidator(dollars)] | None = None
    max_tokens: Annotated[StrictInt, Field(ge=1)] | None = None

    worktree: StrictBool = False
    worktree_dir: Annotated[Path, AfterValidator(_folder)] | None = None
    setup: Text | None = None
    copy: Texts = ()
    check: Texts = ()
    # For each check, and for the set-up.
    check_timeout_s: Timeout = 1800
    into: Text | None = None
    push: Text | None = None

    notify: Annotated[Notify, BeforeValidator(_notify)] = Notify()
    gates: Gates = field(default_factory=dict)

    # The file that was read, if there is one.
    source: Path | None = field(default=None, compare=False)

    def describe(self) -> str:
        """The options that are not at their defaults, a line for each, as the file would have them."""
        plain, usual = (TypeAdapter(Config).dump_python(one, mode="json") for one in (self, Config()))
        lines = [
            f"  {_key(name)} = {json.dumps(value, ensure_ascii=False)}"
            for name, value in plain.items()
            if name not in ("source", "gates", "notify") and value != usual[name]
        ]
        lines += [
            f"  gates.{name} = {json.dumps(gate.command, ensure_ascii=False)}"
            for name, gate in self.gates.items()
        ]
        lines += [
            f"  notify.{_key(name)} = {'(hidden)' if name in ('command', 'urls') else json.dumps(value)}"
            for name, value in plain["notify"].items()
            if value != usual["notify"][name]
        ]
        origin = f"{self.source} and the flags" if self.source else "the flags"
        return "\n".join([f"Options, from {origin}:", *lines]) if lines else "No options are set."


def load(folder: Path, flags: Mapping[str, Any]) -> Config:
    """`flags` go by the names of the fields. None and () stand for a flag that was not given."""
    path = Place(folder, find_checkout(folder)).root / FILE
    config = _read(path) if path.exists() else Config()
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    for name, value in given.items():
        if name.endswith("timeout_s") and value == 0:
            raise Refusal("invalid", f"--{_key(name).replace('_', '-')} must be more than 0.")
        if any(
            isinstance(one, str) and not one.strip() and name != "command"
            for one in (value if isinstance(value, tuple) else [value])
        ):
            # An empty check, as from a variable that is not set, would pass everything.
            raise Refusal("invalid", f"--{_key(name)} is empty. Give it a value, or leave it out.")
    if "notify" in given:
        given["notify"] = replace(config.notify, command=given["notify"])
    return replace(config, **given | _program(config, given))


def _program(config: Config, given: Mapping[str, Any]) -> dict[str, Any]:
    """The words after `--` are a client's arguments or a command. The flags choose over the file."""
    client, words = given.get("with_"), tuple(given.get("command", ()))
    if client is None and (not words or words[0].startswith("-")):
        client = config.with_
    if client is None:
        return {"with_": None, "with_arguments": ()}
    # What is allowed to one client means nothing to another.
    kept = config.with_arguments if client == config.with_ else ()
    return {"command": (), "with_": client, "with_arguments": (*kept, *words)}


def _refuse_misplaced(path: Path, table: Mapping[str, Any]) -> None:
    """A line at the file's end belongs to its last table, where a check would pass for a gate."""
    options = {_key(one.name) for one in fields(Config)} - {"source"}
    gates = table["gates"] if isinstance(table.get("gates"), dict) else {}
    tables = [
        ("gates", {name: one for name, one in gates.items() if not isinstance(one, dict)}, ()),
        *((f"gates.{name}", one, fields(Gate)) for name, one in gates.items()),
        ("notify", table.get("notify"), fields(Notify)),
    ]
    for heading, inside, own in tables:
        for key in inside if isinstance(inside, dict) else ():
            if key in options - {_key(one.name) for one in own}:
                gate = f" For a gate of that name, write [gates.{key}]." if heading == "gates" else ""
                cause = f"{path} has the option `{key}` under [{heading[: limits.TITLE_CHARS]}]."
                raise Refusal("invalid", f"{cause} Move it above the first table.{gate}")


def _read(path: Path) -> Config:
    try:
        if path.stat().st_size > limits.OPTIONS_BYTES:
            raise Refusal(
                "too_large", f"{path} is over {limits.OPTIONS_BYTES // limits.MIB} MiB. Shorten it."
            )
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Refusal("invalid", f"{path} cannot be read: {error}. Fix it, then run again.") from None
    except RecursionError:
        raise Refusal("invalid", f"{path} nests hundreds of levels deep. Close its brackets.") from None
    if "source" in table:
        raise Refusal("invalid", f"{path} has the unknown key 'source'.")
    _refuse_misplaced(path, table)
    try:
        config = TypeAdapter(Config).validate_python(table)
    except ValidationError as error:
        fault = error.errors()[0]
        name = spell_field(fault["loc"])[: limits.TITLE_CHARS]
        if fault["type"] == "unexpected_keyword_argument":
            inside = Gate if fault["loc"][0] == "gates" else getattr(Config(), str(fault["loc"][0]), None)
            known = [_key(one.name) for one in fields(inside if is_dataclass(inside) else Config)]
            hint = suggest(str(fault["loc"][-1]), known)
            raise Refusal("invalid", f"{path} has the unknown key {quote(name)}.{hint}") from None
        why = "it is empty, or has a NUL" if fault["type"] == "string_pattern_mismatch" else fault["msg"]
        why = why.removeprefix("Value error, ").replace("tuple", "list")
        raise Refusal("invalid", f"{path} has a bad value for {name}: {why}.") from None
    if config.with_ and config.command:
        raise Refusal("invalid", f"{path} has both `with` and `command`. Keep one.")
    if config.with_arguments and not config.with_:
        raise Refusal("invalid", f"{path} has `with_arguments`, so it must name their client in `with`.")
    folder = config.worktree_dir and path.parent / config.worktree_dir
    return replace(config, source=path, worktree_dir=folder)
