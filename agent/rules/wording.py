"""Rules in a few words, for status, explain and refusals."""

from collections.abc import Sequence

from agent.text import shortened

_LONGEST = 120
_SHOWN_VALUES = 8
_SIGNS = {"In": "=", "Equals": "=", "NotIn": "!=", "NotEqual": "!=", "Gt": ">", "Lt": "<"}
_PHRASES = {
    "In": "in",
    "NotIn": "not in",
    "Matches": "like",
    "MatchesAny": "like",
    "MatchesNot": "not like",
    "MatchesNone": "not like",
}


def describe_test(key: str, operator: str, values: Sequence[str]) -> str:
    if operator == "Exists":
        return f"{key} is set"
    if operator not in _SIGNS and operator not in _PHRASES:
        return f"{key} is not set"
    if len(values) == 1:
        return key + (_SIGNS.get(operator) or f" {_PHRASES[operator]} ") + values[0]
    more = ", ..." if len(values) > _SHOWN_VALUES else ""
    return f"{key} {_PHRASES[operator]} ({', '.join(values[:_SHOWN_VALUES])}{more})"


def summary(words: Sequence[str], otherwise: str = "", joiner: str = ", ") -> str:
    return shortened(joiner.join(words), _LONGEST) or otherwise
