"""Writes docs/reference.md from the product's own declarations. Run it with `make docs`."""

import ast
import importlib
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import entry_points
from itertools import takewhile
from pathlib import Path
from types import ModuleType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import click

from tallyboard import kernel
from tallyboard.board import plugin, wiring
from tallyboard.board.protocol import tool_schemas, values
from tallyboard.board.protocol.arguments import Arguments, Fields, ReadArguments, WriteArguments, bare
from tallyboard.board.protocol.operation import OPERATIONS, Command, Operation
from tallyboard.kernel import EventType, ExtensionPoint, Refusal, limits, settings
from tallyboard.kernel.refusal import Code
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.rules import Rules
from tallyboard.policies.access import RIGHTS
from tallyboard.transports.cli import tallyboard
from tallyboard.transports.http.responses import respond

PAGE = Path(__file__).with_suffix(".md")
ROOT = PAGE.parent.parent
LAYERS = ("kernel", "projections", "policies", "board")

SHARED = {Arguments: "every operation", ReadArguments: "paged reads", WriteArguments: "writes"}
SHARED_FLAGS = ("board", "as_json", "as_operator")
JSON_TYPES = {str: "string", int: "integer", bool: "boolean", type(None): "null", Any: "any"}
BOUNDS = {
    "minimum": "≥ {:,.0f}",
    "maximum": "≤ {:,.0f}",
    "maxLength": "≤ {:,} characters",
    "minItems": "≥ {:,} item",
    "maxItems": "≤ {:,} items",
}
# Of these classes only the members listed are promised. The rest are the board's own workings.
_OPERATION = "name description arguments right tool_sets answer"
MEMBERS = {
    "Place": "folder root",
    "Rows": "key columns rows more",
    "Caller": "agent actor role grant via scope",
    "Command": f"{_OPERATION} policy prepare decide destructive idempotent",
    "Context": "view caller agent now_ms wall_ms setting extensions seconds_until",
    "Db": "run many",
    "PastView": "one all stream",
    "Store": "reading artifacts",
    "Projection": "name version tables apply dump forget",
    "Query": f"{_OPERATION} needs_agent",
    "Refusal": "code message details is_error about topic",
    "Reply": "head",
    "Supplies": "look require_tokens keep_body",
    "Task": "id topic state priority author assignee parent labels paths inputs review holder fence",
    "Version": "uri version topic author seq bytes tokens",
    "View": "one all stream",
}
VALUES = "Id Ids Name Topic TopicPattern Title Body Note Labels Reference References Uri Uris Priority"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in line) + " |"
        for line in lines
    )


def code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def modules_with(text: str) -> Iterator[tuple[ModuleType, str]]:
    """The modules whose source holds `text`, with that source."""
    for path in sorted(path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")):
        if text in (source := path.read_text(encoding="utf-8")):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            yield importlib.import_module(f"tallyboard.{name}"), source


def built_in_rules() -> Rules:
    """Every built-in policy switched on, and none of the plug-ins that happen to be installed."""
    catalog = wiring.catalog()
    outside = set(entry_points(group=wiring.ENTRY_POINTS).names)
    optional = {name: load for name, load in catalog.optional.items() if name not in outside}
    own = type(catalog)(**vars(catalog) | {"optional": optional})
    return load_rules(own, [(settings.SWITCH + name, "true") for name in optional])


def argument_rows(model: type[Fields], names: Iterable[str], prefix: str = "") -> Iterator[list[str]]:
    properties = model.model_json_schema()["properties"]
    for name in names:
        field = model.model_fields[name]
        shape = tool_schemas.of(field.annotation)
        kind = "any" if field.annotation is Any else code(shape.get("enum", ())) or shape["type"]
        if "items" in shape:
            kind = f"list of {code(shape['items'].get('enum', ())) or shape['items']['type'] + 's'}"
        limited = properties[name].get("anyOf", [properties[name]])[0]
        bounds = [form.format(limited[key]) for key, form in BOUNDS.items() if key in limited]
        default = "" if field.default_factory or field.default in (None, []) else f"`{field.default}`"
        yield [
            f"`{prefix}{name}`" + (" †" if name in model.UNLISTED and model not in SHARED else ""),
            ", ".join((kind, *bounds)),
            "required" if field.is_required() else default.replace("False", "false").replace("True", "true"),
            field.description or "",
        ]
        inner, step = bare(field.annotation), "."
        if get_origin(inner) is list:
            inner, step = bare(get_args(inner)[0]), "[]."
        if isinstance(inner, type) and issubclass(inner, Fields):
            yield from argument_rows(inner, inner.model_fields, f"{prefix}{name}{step}")


def operation_section(operation: Operation) -> Iterator[str]:
    model = operation.arguments
    base = next(base for base in model.__mro__ if base in SHARED)
    shared = [
        name for name, field in base.model_fields.items() if repr(field) == repr(model.model_fields[name])
    ]
    kind = "Write" if isinstance(operation, Command) else "Read"
    also = ", ".join(f"`{name}`" + " †" * (name in model.UNLISTED) for name in shared)
    yield f"### {operation.name}"
    yield operation.description.replace("*", "\\*")
    if operation.details:
        yield from paragraphs(operation.details)
    yield f"{kind}; needs the right `{operation.right}`. Shared arguments: {also}."
    if own := [name for name in model.model_fields if name not in shared]:
        yield table(("Argument", "Type", "Default", "Meaning"), argument_rows(model, own))


def public_operations(rules: Rules) -> list[Operation]:
    return [one for one in rules.extensions(OPERATIONS) if one.name not in wiring.page_operations()]


def operations(rules: Rules) -> Iterator[str]:
    every = public_operations(rules)
    yield (
        "Every operation can be called through `POST /v1/tools/NAME`, `tallyboard call` and `Board.call`, "
        "by a caller that has its right. MCP offers those of one tool set, chosen with `--tools`. "
        "An argument marked † is accepted but left out of the MCP schema, to save tokens."
    )
    yield f"These reads serve only the web page, and may change with it: {code(wiring.page_operations())}."
    sets: dict[str, list[str]] = {}
    for operation in sorted(every, key=lambda operation: not operation.tool_sets):
        for name in operation.tool_sets or ("",):
            sets.setdefault(name, []).append(f"[`{operation.name}`](#{operation.name})")
    yield table(
        ("Tool set", "Operations"),
        ((f"`{name}`" if name else "not over MCP", ", ".join(links)) for name, links in sets.items()),
    )
    yield table(
        ("Shared argument", "Type", "Default", "Meaning", "On"),
        (
            [*row, where]
            for model, where in SHARED.items()
            for row in argument_rows(
                model,
                (n for n in model.model_fields if model is Arguments or n not in Arguments.model_fields),
            )
        ),
    )
    for operation in every:
        yield from operation_section(operation)


def leaves(command: click.Command, parent: click.Context | None = None) -> Iterator[click.Context]:
    ctx = click.Context(command, parent, info_name=command.name)
    if not isinstance(command, click.Group) or command.invoke_without_command:
        yield ctx
    for child in getattr(command, "commands", {}).values():
        yield from leaves(child, ctx)


def flags(ctx: click.Context, shared: bool) -> list[tuple[str, str]]:
    params = (param for param in ctx.command.params if (param.name in SHARED_FLAGS) == shared)
    records = (param.get_help_record(ctx) for param in params if isinstance(param, click.Option))
    return [(f"`{usage}`", meaning.replace("*", "\\*")) for usage, meaning in filter(None, records)]


def paragraphs(docstring: str) -> Iterator[str]:
    """With what follows a form feed, which --help leaves out. Each item of a list gets one line."""
    for paragraph in re.split(r"\n\s*\n", docstring):
        items = re.split(r"\n\s*(?=- )", paragraph)
        yield "\n".join(" ".join(item.split()) for item in items)


def commands(rules: Rules) -> Iterator[str]:
    contexts = list(leaves(tallyboard))
    yield (
        "The exit status is 0 for success, 1 for a refusal or a failed check, and 2 for wrong usage. "
        "Every command takes these flags after its name."
    )
    yield table(("Flag", "Meaning"), flags(contexts[0], shared=True))
    for ctx in contexts:
        arguments = ctx.command.collect_usage_pieces(ctx)[1:]
        yield f"### {' '.join((ctx.command_path, *arguments))}"
        yield from paragraphs(ctx.command.help or "")
        if rows := flags(ctx, shared=False):
            yield table(("Flag", "Meaning"), rows)


def setting_list(rules: Rules) -> Iterator[str]:
    yield "`tallyboard config NAME VALUE` changes one for every process; `config unset NAME` undoes that."
    yield table(
        ("Setting", "Default", "Meaning"),
        ((f"`{s.name}`", f"`{json.dumps(s.default)}`", s.summary) for s in rules.known_settings().values()),
    )


def json_type(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if is_typeddict(annotation):
        return "{" + data_fields(annotation) + "}"
    if origin in (Union, UnionType):
        return " or ".join(map(json_type, inner))
    if origin is Literal:
        return " or ".join(map(json.dumps, inner))
    if origin in (list, tuple, Sequence):
        return f"{json_type(inner[0])} list"
    return JSON_TYPES.get(annotation, "object")


def data_fields(shape: Any) -> str:
    return ", ".join(
        f"`{name}{'?' * (name not in shape.__required_keys__)}` {json_type(kind)}"
        for name, kind in get_type_hints(shape).items()
    )


def data_shapes() -> Mapping[str, Any]:
    """The `D` of each `EventType[D](...)`. A frozen instance does not keep it, so the source is read."""
    shapes = {}
    for module, source in modules_with("EventType["):
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Call(ast.Subscript(ast.Name("EventType"), shape), [ast.Constant(name), *_]):
                    shapes[name] = eval(ast.unparse(shape), vars(module))
    return shapes


def events(rules: Rules) -> Iterator[str]:
    shapes = data_shapes()
    yield (
        "A field marked `?` may be absent. Only the types that wake reach `/v1/wake`, `watch` and `wait`. "
        "The fields around `data` are in [the journal format](journal-format.md#events)."
    )
    yield table(
        ("Type", "Version", "Wakes", "Data"),
        (
            (f"`{name}`", kind.version, "yes" if kind.wakes else "no", data_fields(shapes[name]))
            for name, kind in sorted(rules.types.items())
        ),
    )


def life_cycles(rules: Rules) -> Iterator[str]:
    yield "Each row is an event, the states in which it can happen, and the state that it leaves behind."
    for module, _ in modules_with("\nLIFE_CYCLE"):
        steps: Mapping[EventType[Any], tuple[Sequence[str], str]] = module.LIFE_CYCLE
        yield table(
            ("Event", "From", "To"),
            ((f"`{kind.name}`", ", ".join(sources), target) for kind, (sources, target) in steps.items()),
        )


def roles(rules: Rules) -> Iterator[str]:
    yield "Each operation names the right that it needs. See [roles](teams.md#roles)."
    yield table(("Role", "Rights"), ((f"`{role}`", code(rights)) for role, rights in RIGHTS.items()))


def refusals(rules: Rules) -> Iterator[str]:
    yield "[Calling the board](api.md#refusals) says what each means and what to do."
    every = [Refusal(name, "") for name in get_args(Code)]
    yield table(
        ("Code", "MCP `isError`", "HTTP status"),
        ((f"`{r.code}`", "yes" if r.is_error else "no", respond({}, r).status_code) for r in every),
    )


def amount(name: str, value: int) -> str:
    units = {
        "S": (("days", 86400), ("h", 3600), ("min", 60), ("s", 1)),
        "BYTES": (("MiB", limits.MIB), ("KiB", limits.KIB), ("bytes", 1)),
    }
    for unit, size in units.get(name.rpartition("_")[2], ()):
        if value % size == 0 and (value > size or unit != "days"):
            return f"{value // size:,} {unit}"
    return f"{value:,}"


def limit_list(rules: Rules) -> Iterator[str]:
    yield "The bounds and defaults of `kernel/limits.py`, by their names there."
    found = {name: value for name, value in vars(limits).items() if name.isupper()}
    yield table(
        ("Name", "Value"),
        ((f"`{name}`", amount(name, value)) for name, value in found.items() if name not in ("KIB", "MIB")),
    )


def comment_on(module: ModuleType, name: str) -> str:
    """The comment above a name's assignment, in the module where it is made."""
    source = inspect.getsource(module)
    for node in ast.parse(source).body:
        match node:
            case ast.ImportFrom(str(origin), aliases):
                for alias in aliases:
                    if (alias.asname or alias.name) == name:
                        return comment_on(importlib.import_module(origin), alias.name)
            case ast.Assign([ast.Name(target)]) | ast.AnnAssign(ast.Name(target)) if target == name:
                above = reversed(source.splitlines()[: node.lineno - 1])
                lines = [*takewhile(lambda line: line.startswith("#"), above)]
                return " ".join(line.lstrip("# ") for line in reversed(lines))
    return ""


def meaning(module: ModuleType, name: str) -> str:
    value = getattr(module, name)
    if inspect.ismodule(value) or inspect.isfunction(value):
        return inspect.getdoc(value) or ""
    if inspect.isclass(value):
        # A class with no docstring would be given its base's, or one that Python makes up.
        definition: Any = ast.parse(inspect.getsource(value)).body[0]
        return ast.get_docstring(definition) or ""
    return comment_on(module, name)


def call_form(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    untyped = (one.replace(annotation=one.empty) for one in parameters)
    shown = (str(one) if one.default is one.empty else f"{one.name}=" for one in untyped)
    return f"{name}({', '.join(shown)})"


def members(value: Any) -> list[str]:
    """What a module or a class offers a plug-in."""
    if inspect.ismodule(value):
        return [
            call_form(name, one) if inspect.isfunction(one) else name
            for name, one in vars(value).items()
            if name in offered(value)
        ]
    if not inspect.isclass(value):
        return []
    if value.__name__ in MEMBERS:
        return MEMBERS[value.__name__].split()
    own = dict.fromkeys((*inspect.get_annotations(value), *vars(value)))
    return [name for name in own if not name.startswith(("_", "model_"))]


def offered(module: ModuleType) -> list[str]:
    """Its event types, extension points, functions and classes, or its types for arguments."""
    if module is values:
        return sorted(VALUES.split())
    return sorted(
        name
        for name, one in vars(module).items()
        if not name.startswith("_")
        if isinstance(one, EventType | ExtensionPoint) or getattr(one, "__module__", None) == module.__name__
    )


def export_row(module: ModuleType, name: str) -> list[str]:
    value = getattr(module, name)
    form = call_form(name, value) if inspect.isfunction(value) else name
    return [f"`{form}`", meaning(module, name), code(members(value))]


def point_value(module: ModuleType, name: str) -> str:
    """The `T` of its `ExtensionPoint[T](...)`, as the source spells it."""
    for _, source in modules_with(f"\n{name} = ExtensionPoint["):
        for node in ast.parse(source).body:
            match node:
                case ast.Assign([ast.Name(target)], ast.Call(ast.Subscript(_, kind), [ast.Constant(title)])):
                    if (target, title) == (name, getattr(module, name).name):
                        return ast.unparse(kind).strip("'")
    raise LookupError(name)


def plug_in_api(rules: Rules) -> Iterator[str]:
    yield (
        "A [plug-in](plugins.md) imports from these two modules, and the built-in policies use no more. "
        "Only the members that are listed are promised. A function that takes a `view` checks no access. "
        "One that yields events is called with `yield from`."
    )
    points = [name for name in plugin.__all__ if isinstance(getattr(plugin, name), ExtensionPoint)]
    for module in (kernel, plugin):
        yield f"### {module.__name__}"
        names = (name for name in module.__all__ if name not in points)
        yield table(("Name", "Meaning", "Members"), (export_row(module, name) for name in names))
    yield "### Extension points"
    yield "They are in `tallyboard.board.plugin`. A policy lists `POINT.provide(value)` in its `provides`."
    yield table(
        ("Point", "Value", "Effect"),
        ((f"`{name}`", f"`{point_value(plugin, name)}`", meaning(plugin, name)) for name in points),
    )


SECTIONS = {
    "Operations": operations,
    "Commands": commands,
    "Settings": setting_list,
    "Event types": events,
    "Life cycles": life_cycles,
    "Roles": roles,
    "Refusal codes": refusals,
    "Limits": limit_list,
    "Plug-in API": plug_in_api,
}


def render() -> str:
    rules = built_in_rules()
    parts = [
        "# Reference",
        "`make docs` writes this page from the declarations in the source. Change those, not the page.",
        " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in SECTIONS),
    ]
    for title, section in SECTIONS.items():
        parts += [f"## {title}", *section(rules)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
