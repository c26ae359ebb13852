"""Describe the Python modules that are offered to other programs."""

import ast
import dataclasses
import inspect
import pkgutil
import textwrap
from enum import Enum
from importlib import import_module
from pathlib import PurePath

import msgspec

PACKAGES = ("topology", "cgroups", "nri_proto")
MODULES = (
    "agent.cli.main",
    "agent.config.load",
    "agent.config.model",
    "agent.engine.engine",
    "agent.engine.outcomes",
    "agent.engine.profiles",
    "agent.engine.report",
    "agent.kube.uninstall",
    "agent.manifests.read",
    "agent.planning",
    "agent.rebalancer.rebalancer",
    "agent.rules.compile",
    "agent.rules.model",
    "agent.workload.from_nri",
    "agent.workload.model",
    "agent.workload.quantity",
)
_PROTOCOLS = ("__call__", "__iter__", "__len__", "__getitem__", "__contains__", "__enter__", "__aenter__")


def describe_modules():
    names = [
        found.name
        for package in PACKAGES
        for found in pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
    ]
    described = {name: describe_module(import_module(name)) for name in (*MODULES, *names)}
    return {name: description for name, description in described.items() if description}


def describe_module(module, names=None):
    """Describe the public names that it defines, or else `names`, which it may also import from elsewhere."""
    if module.__name__.endswith("_pb2"):
        return _describe_protobuf(module.DESCRIPTOR)
    names = _defined_in(module) if names is None else names
    return {name: _describe(getattr(module, name)) for name in names if hasattr(module, name)}


def _defined_in(module):
    names = list(getattr(module, "__all__", ()))
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.append(statement.name)
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = getattr(statement, "targets", None) or [statement.target]
            names += [
                each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)
            ]
    return filter(_is_public, names)


def _is_public(name):
    return not name.startswith("_")


def _describe(value):
    """A constant's value is not pinned, only its name."""
    if inspect.isclass(value):
        return {} if _is_foreign(value) else _describe_class(value)
    if not inspect.isroutine(value):
        return {}
    return {"await": _parameters(value)} if inspect.iscoroutinefunction(value) else _parameters(value)


def _is_foreign(cls):
    return cls.__module__.partition(".")[0] in (
        "builtins",
        "typing",
        "abc",
        "enum",
        "msgspec",
        "click",
        "asyncio",
    )


def _describe_class(cls):
    own = [each for each in cls.__mro__ if not _is_foreign(each)]
    bases = [each.__name__ for each in cls.__mro__[1:-1] if _is_public(each.__name__)]
    # Which classes lie between an enum and its value's type depends on the version of Python.
    described = {"is a": " ".join(sorted(set(bases) - {"ReprEnum", "Generic", "BaseException"}))}
    if issubclass(cls, Enum):
        described["members"] = " ".join(f"{name}={each.value}" for name, each in cls.__members__.items())
    elif not getattr(cls, "_is_protocol", False):
        described["()"] = _constructor(cls, own)
    if issubclass(cls, tuple):
        # Callers unpack a named tuple, so even a field with a default would break them.
        described["length"] = str(len(cls._fields))
    attributes, methods = set(), {}
    for each in reversed(own):
        attributes |= {*inspect.get_annotations(each), *_set_on_self(each)}
        for name, member in vars(each).items():
            function = getattr(member, "__func__", member)
            if not inspect.isfunction(function):
                attributes.add(name)
            elif _is_public(name) or name in _PROTOCOLS:
                methods[name] = _describe(
                    function if isinstance(member, staticmethod) else function.__get__(cls)
                )
    attributes -= set(getattr(cls, "__members__", ()))
    described["attributes"] = " ".join(sorted(filter(_is_public, attributes)))
    return {key: value for key, value in described.items() if value != ""} | methods


def _constructor(cls, own):
    if issubclass(cls, msgspec.Struct) or any({"__init__", "__new__"} & vars(each).keys() for each in own):
        return _parameters(cls)
    return ["*args"] if issubclass(cls, BaseException) else []


def _set_on_self(cls):
    for method in filter(inspect.isfunction, vars(cls).values()):
        # Methods that a dataclass or a named tuple generates have no source.
        if not inspect.unwrap(method).__code__.co_filename.startswith("<"):
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method)))):
                match node:
                    case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                        yield node.attr


def _parameters(function):
    words, previous = [], None
    for each in inspect.signature(function).parameters.values():
        if previous is each.POSITIONAL_ONLY and each.kind is not previous:
            words.append("/")
        if each.kind is each.KEYWORD_ONLY and previous not in (each.KEYWORD_ONLY, each.VAR_POSITIONAL):
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = "" if each.default is each.empty else f"={_default(function, each)}"
        words.append(f"{stars}{each.name}{default}")
        previous = each.kind
    return [*words, "/"] if previous is inspect.Parameter.POSITIONAL_ONLY else words


def _default(function, parameter):
    fields = ()
    if dataclasses.is_dataclass(function):
        fields = dataclasses.fields(function)
    elif inspect.isclass(function) and issubclass(function, msgspec.Struct):
        fields = msgspec.structs.fields(function)
    for field in fields:
        if field.name == parameter.name and callable(field.default_factory):
            return _shown(field.default_factory())
    return _shown(parameter.default)


def _shown(value):
    """An object is shown by its kind alone, since its class may gain fields or be private."""
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, PurePath):
        return str(value)
    if type(value) in (tuple, list, set, frozenset) and value:
        shown = list(map(_shown, value))
        return f"({' '.join(shown if isinstance(value, tuple | list) else sorted(shown))})"
    if value is None or type(value) in (bool, int, float, str, bytes, tuple, list, set, frozenset):
        return repr(value)
    if callable(value):
        return "<function>"
    return "{}" if type(value) is dict and not value else f"<{type(value).__name__}>"


def _describe_protobuf(file):
    def numbered(items):
        return " ".join(f"{each.name}={each.number}" for each in sorted(items, key=lambda each: each.number))

    messages = {name: numbered(message.fields) for name, message in file.message_types_by_name.items()}
    enums = {name: numbered(enum.values) for name, enum in file.enum_types_by_name.items()}
    return dict(sorted((messages | enums).items()))
