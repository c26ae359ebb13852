import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.rules.glob import Glob, glob_matches


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        pytest.param("abc", "abc", True, id="literal"),
        pytest.param("abc", "abcd", False, id="whole string"),
        pytest.param("abc", "ABC", False, id="case matters"),
        pytest.param("", "", True, id="empty"),
        pytest.param("*", "", True, id="star takes nothing"),
        pytest.param("a*c*e", "abcde", True, id="two stars"),
        pytest.param("ab*bc", "abc", False, id="head and tail do not overlap"),
        pytest.param("*bc*c", "abc", False, id="middle and tail do not overlap"),
        pytest.param("*", "a/b", False, id="star stops at a slash"),
        pytest.param("*b*", "a/b", False, id="star before a middle stops at a slash"),
        pytest.param("*/*", "a/b", True, id="literal slash"),
        pytest.param("a?b", "a/b", False, id="question mark stops at a slash"),
        pytest.param("a[^x]b", "a/b", True, id="a class takes a slash"),
        pytest.param("*[^a]*b", "x/b", False, id="a chunk keeps its first place, as in Go"),
        pytest.param("a?c", "a\nc", True, id="newline"),
        pytest.param("[^a]", "b", True, id="caret negates"),
        pytest.param("[!a]", "b", False, id="bang does not negate"),
        pytest.param("[!a]", "!", True, id="bang is literal"),
        pytest.param("[z-a]", "m", False, id="backward range"),
        pytest.param("[^z-a]", "m", True, id="negated backward range"),
        pytest.param(r"a\*", "a*", True, id="escaped star"),
        pytest.param(r"a\*", "ab", False, id="escaped star is no wildcard"),
        pytest.param(r"[\]\-]", "-", True, id="escapes in a class"),
        pytest.param("[*]", "*", True, id="star in a class"),
        pytest.param("?[a-\u4e16]", "\u00e9\u00e9", True, id="beyond ASCII"),
        pytest.param("*a" * 60 + "*b*", "a" * 5000, False, id="many stars do not backtrack"),
        pytest.param("*?" * 60 + "*b*", "a" * 5000, False, id="nor do they with wildcards between"),
    ],
)
def test_match(pattern, text, expected):
    assert glob_matches(pattern, text) is expected


@pytest.mark.parametrize("pattern", ["[", "[]a]", "[a-]", "[-a]", "a\\", "[^]", "[a", "[a-b-c]", "*["])
def test_a_malformed_pattern_matches_nothing(pattern):
    assert Glob(pattern).malformed
    assert not any(glob_matches(pattern, text) for text in (pattern, "", "a", "]", "-", "^"))


TOKENS = {"a": "a", "b": "b", "/": "/", "*": "[^/]*", "?": "[^/]", "[ab]": "[ab]", r"\*": r"\*"}


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(list(TOKENS)), max_size=7), st.text("ab/*", max_size=7))
def test_agrees_with_a_backtracking_regex(tokens, text):
    expected = re.fullmatch("".join(TOKENS[token] for token in tokens), text) is not None
    assert glob_matches("".join(tokens), text) is expected
