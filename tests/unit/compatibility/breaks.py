"""Compare what a release offered with what is offered now. Only additions are allowed.

A description is made of three things:

- A map. Each key must remain.
- A string of words. Each word must remain, in the same order.
- A list of parameters, written as in Python. Each call that worked must still work, and mean the same.

An empty map or string pins only its key.
"""

from inspect import Parameter
from typing import NamedTuple

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class _Parameter(NamedTuple):
    kind: object
    position: int
    default: str


def breaks(old, new, place=""):
    """Return a sentence for each thing in `old` that no longer works."""
    if old in ({}, ""):
        return []
    if type(old) is not type(new):
        return [f"{place}: was {old!r}, and is now {new!r}"]
    if isinstance(old, dict):
        found = []
        for key, value in old.items():
            inner = f"{place} {key}".lstrip()
            found += breaks(value, new[key], inner) if key in new else [f"{inner} is gone"]
        return found
    causes = _word_breaks(old.split(), new.split()) if isinstance(old, str) else _call_breaks(old, new)
    return [f"{place}: {cause}" for cause in causes]


def _word_breaks(old, new):
    yield from (f"{word} is gone" for word in old if word not in new)
    if [word for word in old if word in new] != [word for word in new if word in old]:
        yield "the order has changed"


def _call_breaks(old, new):
    before, after = _parsed(old), _parsed(new)
    for name, was in before.items():
        now = after.get(name)
        if now is None:
            yield f"{name} is gone"
            continue
        if now.kind not in (was.kind, Parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name} is now {now.kind.description}"
        elif was.kind < Parameter.KEYWORD_ONLY and now.position != was.position:
            yield f"{name} has moved"
        if was.default and not now.default:
            yield f"{name} is now required"
        elif was.default not in ("", now.default):
            yield f"the default of {name} was {was.default}, and is now {now.default}"
    for name, now in after.items():
        if name not in before and not now.default and now.kind not in _VARIADIC:
            yield f"{name} is new and required"


def _parsed(words):
    parameters = {}
    kind = Parameter.POSITIONAL_ONLY if "/" in words else Parameter.POSITIONAL_OR_KEYWORD
    for word in words:
        name, _, default = word.partition("=")
        if word == "/":
            kind = Parameter.POSITIONAL_OR_KEYWORD
        elif word.startswith("**"):
            parameters["**kwargs"] = _Parameter(Parameter.VAR_KEYWORD, len(parameters), "")
        elif word.startswith("*"):
            if word != "*":
                parameters["*args"] = _Parameter(Parameter.VAR_POSITIONAL, len(parameters), "")
            kind = Parameter.KEYWORD_ONLY
        else:
            parameters[name] = _Parameter(kind, len(parameters), default)
    return parameters
