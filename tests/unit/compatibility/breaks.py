"""Compare what a release offered with what is offered now. Only additions are allowed.

A description is made of three things:

- A map. Each key must remain.
- A string of words. Each word must remain, in the same order.
- A list of arguments, options or keys, each with its default if it has one. What was valid must stay valid,
  and mean the same.

An empty map or string pins only its key.
"""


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
        elif was and not now:
            yield f"{name} is now required"
        elif was not in ("", now):
            yield f"the default of {name} was {was}, and is now {now}"
    for name, default in after.items():
        if name not in before and not default:
            yield f"{name} is new and required"


def _parsed(words):
    """Return each name's default, which is empty if it is required."""
    return {name: default for name, _, default in (word.partition("=") for word in words) if name != "*"}
