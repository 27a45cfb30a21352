"""All that users' scripts can depend on, as named entries that are read from the declarations."""

import dataclasses
import inspect
import re
from importlib import import_module
from types import UnionType
from typing import Literal, Protocol, Union, get_args, get_origin, get_type_hints

import click
from pydantic import BaseModel
from typing_extensions import is_typeddict

from docs.reference import MEMBERS, ROOT, built_in_rules, data_shapes, leaves, offered, public_operations
from tallyboard.board import Board
from tallyboard.board.plugin import VIEWS, WAITS
from tallyboard.board.protocol import tool_schemas
from tallyboard.board.wiring import ENTRY_POINTS
from tallyboard.kernel import limits
from tallyboard.kernel.refusal import Code, Refusal
from tallyboard.policies.access import RIGHTS
from tallyboard.transports.cli import tallyboard
from tallyboard.transports.http.app import Routes
from tallyboard.transports.http.responses import respond

PUBLIC_MODULES = ("tallyboard.board", "tallyboard.board.plugin", "tallyboard.kernel")
# Plug-ins are handed these and never make them, so their constructors may change.
HANDED_OUT = {
    "Caller",
    "Claim",
    "PastView",
    "Context",
    "Db",
    "Draft",
    "Event",
    "Opinion",
    "Release",
    "Scope",
    "Supplies",
    "Task",
    "Version",
}
# Defaults, and floors, which a program may count on as they are. Any other limit may only rise.
FIXED_LIMITS = ("_DEFAULT_", "_MIN_", "KEPT_", "BRIEF_", "LEAST_")
PRIVATE_LIMITS = ("GROUP_COMMANDS", "SHORT_LOCK_WAIT_S", "BAD_TOKENS", "BAD_TOKENS_A_SECOND")
BOUNDS = ("minimum", "maximum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems")


def surface(dispatcher):
    rules = built_in_rules()
    entries = [
        *_tools(rules),
        *_routes(dispatcher),
        *_commands(),
        *_names(rules),
        *_surroundings(),
        *_python(),
    ]
    return {
        name: {key: value for key, value in facts.items() if value is not None} for name, facts in entries
    }


def _tools(rules):
    for operation in public_operations(rules):
        schema = operation.arguments.model_json_schema()
        name = f"tool {operation.name}"
        yield from _argument(name, schema, schema.get("$defs", {}))
        yield (
            f"{name} is offered",
            {
                "sets": sorted(operation.tool_sets),
                "roles": sorted(role for role, rights in RIGHTS.items() if operation.right in rights),
                "listed": sorted(tool_schemas.tool(operation).input_schema["properties"])
                * bool(operation.tool_sets),
            },
        )


def _argument(name, schema, definitions):
    schema = schema.get("anyOf", [schema])[0]
    schema = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    kinds = {"number": ["integer", "number"], None: None}.get(kind := schema.get("type"), [kind])
    facts = {"types": kinds, "choices": schema.get("enum"), "requires": schema.get("required")}
    yield name, facts | {bound: schema.get(bound) for bound in BOUNDS}
    if "items" in schema:
        yield from _argument(f"{name}[]", schema["items"], definitions)
    for field, inner in schema.get("properties", {}).items():
        yield from _argument(f"{name}.{field}", inner, definitions)


def _routes(dispatcher):
    for route in Routes(dispatcher, "all", is_open=False).routes:
        # These serve only the page, which comes from the same server.
        if not route.path.startswith(("/web/", "/static/")):
            yield from ((f"route {method} {route.path}", {}) for method in route.methods or ["ANY"])


def _commands():
    for ctx in leaves(tallyboard):
        name, params = f"command {ctx.command_path}", ctx.command.params
        arguments = [param for param in params if isinstance(param, click.Argument)]
        # An argument is known by its place, since its name is not typed.
        names = {param: [f"${place}"] for place, param in enumerate(arguments, 1)}
        names |= {param: param.opts + param.secondary_opts for param in params if param not in arguments}
        yield name, {"requires": [names[param][-1] for param in params if param.required] or None}
        for param, spellings in names.items():
            facts = {
                "takes": "nothing" if getattr(param, "is_flag", False) else param.type.name.split()[0],
                "repeats": (param.multiple or param.nargs == -1) or None,
                "choices": [*getattr(param.type, "choices", ())] or None,
                "minimum": getattr(param.type, "min", None),
                "maximum": getattr(param.type, "max", None),
            }
            yield from ((f"{name} {spelling}", facts) for spelling in spellings)


def _names(rules):
    for name, setting in rules.known_settings().items():
        yield f"setting {name}", {"takes": type(setting.default).__name__}
    for code in get_args(Code):
        refusal = Refusal(code, "")
        yield f"refusal {code}", {"is_error": refusal.is_error, "status": respond({}, refusal).status_code}
    shapes = data_shapes()
    for name in rules.types:
        yield f"event {name}", {"fields": _fields(shapes[name])}
    for kind, point in (("view", VIEWS), ("wait", WAITS)):
        yield from ((f"{kind} {one.name}", {}) for one in rules.extensions(point))


def _surroundings():
    yield f"plug-ins {ENTRY_POINTS}", {}
    for name, value in vars(limits).items():
        if name.isupper() and name not in (*PRIVATE_LIMITS, "KIB", "MIB"):
            is_fixed = any(part in name for part in FIXED_LIMITS)
            yield f"limit {name}", {"value" if is_fixed else "maximum": value}
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    yield from ((f"variable {name}", {}) for name in re.findall(r"TALLYBOARD_(?!TEST)\w*[A-Z]\b", manual))


def _fields(shape, prefix=""):
    """Of a typed dictionary, and of those within it."""
    if not is_typeddict(shape):
        return [name for inner in get_args(shape) for name in _fields(inner, prefix)]
    hints = get_type_hints(shape).items()
    return sorted(one for name, hint in hints for one in (prefix + name, *_fields(hint, f"{prefix}{name}.")))


def _python():
    for module in map(import_module, PUBLIC_MODULES):
        for export in module.__all__:
            name, value = f"python {module.__name__}.{export}", getattr(module, export)
            if is_typeddict(value):
                yield name, {"requires": sorted(value.__required_keys__), "fields": _fields(value)}
            elif inspect.ismodule(value):
                yield name, {"fields": offered(value)}
            elif inspect.isclass(value):
                yield from _class(name, value)
            elif inspect.isfunction(value):
                yield from _function(name, value)
            else:
                yield name, {}


def _class(name, kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else ()
    # Its instances have more than the class.
    own = vars(Refusal("invalid", "")) if kind is Refusal else ()
    members = {member for member in (*vars(kind), *fields, *own) if not member.startswith("_")}
    promised = MEMBERS[kind.__name__].split() if kind.__name__ in MEMBERS else None
    members &= {*(promised or members)}
    methods = {member for member in members if inspect.isroutine(getattr(kind, member, None))} - {*fields}
    yield name, {"fields": sorted(members - methods - {"model_config"}) or None}
    if kind.__name__ not in HANDED_OUT and Protocol not in kind.__bases__ and not issubclass(kind, BaseModel):
        yield from _function(f"{name}()", kind, only=promised)
    for method in sorted(methods):
        yield from _function(f"{name}.{method}", getattr(kind, method), typed=kind is Board)


def _function(name, function, typed=False, only=None):
    every = inspect.signature(function).parameters.values()
    given = [one for one in every if one.name != "self" and not one.name.startswith("_")]
    given = [one for one in given if only is None or one.name in only or one.default is one.empty]
    named = [one for one in given if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    hints = get_type_hints(function) if typed else {}
    returns = hints.pop("return", None)
    yield (
        name,
        {
            "awaited": inspect.iscoroutinefunction(function),
            "requires": [one.name for one in named if one.default is one.empty] or None,
            "positional": [one.name for one in named if one.kind != one.KEYWORD_ONLY] or None,
            "parameters": sorted(one.name for one in given) or None,
            "fields": _fields(returns) or None,
        },
    )
    for parameter, hint in hints.items():
        yield f"{name}({parameter})", {"types": sorted(_alternatives(hint))}


def _alternatives(hint):
    if get_origin(hint) in (Union, UnionType):
        return [one for inner in get_args(hint) for one in _alternatives(inner)]
    if get_origin(hint) is Literal:
        return [*map(repr, get_args(hint))]
    # Without what it holds, which each version of Python prints in its own way.
    return [(get_origin(hint) or hint).__name__]
