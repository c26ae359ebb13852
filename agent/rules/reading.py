"""What the readers of one pod's annotations share: their findings, and what is left of the limits."""

from collections.abc import Mapping
from typing import NamedTuple

from agent.documents.node import DocumentError, Node
from agent.documents.parser import Parser
from agent.rules import size_limits
from agent.rules.conditions import KeyTest
from agent.rules.glob import Glob, compile_glob
from agent.rules.labels import KUBERNETES_KEYS, label_key
from agent.rules.model import Mention, PeerRule, Reach
from agent.text import quoted, shortened

_LONGEST_ANNOTATION_KEY = 317


class Finding(NamedTuple):
    annotation: str
    line: int
    """Within the annotation's value; 0 if the finding is about its key."""
    cause: str
    container: str | None = None
    """The only container that it concerns, if there is one."""
    refuses: bool = False

    @property
    def message(self) -> str:
        key = shortened(self.annotation, _LONGEST_ANNOTATION_KEY)
        return f"{key}, line {self.line}: {self.cause}" if self.line else f"{key}: {self.cause}"


def short_list(node: Node) -> list[Node]:
    """Return the items of a list of tolerations, devices or paths."""
    if len(node.items()) > size_limits.LIST_LENGTH:
        raise node.error(
            f"{node.label} has {len(node.items())} items; the limit is {size_limits.LIST_LENGTH}"
        )
    return node.items()


class Allowance:
    """How much of each size limit one pod has used."""

    def __init__(self) -> None:
        self.parser = Parser(size_limits.YAML)
        self._used: dict[str, int] = {}

    def spend(self, amount: int, limit: int, what: str, line: int, note: str = "") -> None:
        used = self._used.get(what, 0) + amount
        if used > limit:
            raise DocumentError(line, f"too many {what}{note}; the limit for one pod is {limit}")
        self._used[what] = used


class Reading:
    """What has been found so far in one annotation: its faults, and the names that it uses."""

    def __init__(self, annotation: str, allowance: Allowance, labels: Mapping[str, str] = {}) -> None:
        self.annotation = annotation
        self.labels = labels
        """The pod's own, for matchLabelKeys and mismatchLabelKeys."""
        self.findings: list[Finding] = []
        self.mentions: dict[str, Mention] = {}
        self.owner: str | None = None
        """The container whose entry is being read."""
        self.label_keys: set[str] = set()
        """The pod's own labels that the rules depend on."""
        self.cpu_labels: dict[str, Mention] = {}
        self.profiles: dict[str, Mention] = {}
        self._allowance = allowance

    def documents(self, text: str, *, first_only: bool = False) -> list[Node]:
        self.spend(len(text), size_limits.CHARACTERS, "characters in annotations", 1)
        return self._allowance.parser.parse(text, first_only=first_only)

    def document(self, text: str) -> Node:
        """Return the first document; like nri-plugins, ignore any other."""
        first, *others = self.documents(text, first_only=True) or [Node("", 1)]
        if others:
            self.warn(others[0].line, "only the first YAML document is read")
        return first

    def spend(self, amount: int, limit: int, what: str, line: int) -> None:
        self._allowance.spend(amount, limit, what, line)

    def warn(self, line: int, cause: str) -> None:
        self.findings.append(Finding(self.annotation, line, cause, self.owner))

    def mention(self, name: str, line: int) -> None:
        if len(name) > size_limits.TEXT_LENGTH:
            raise DocumentError(line, f"{quoted(name)} is too long for a container's name")
        if name != "*":
            self.mentions.setdefault(name, Mention(self.annotation, line))

    def cpu_label(self, text: str, line: int) -> str:
        """Return the CPU label that a key stands for."""
        label = KUBERNETES_KEYS.get(text) or label_key(text, line)
        self.cpu_labels.setdefault(label, Mention(self.annotation, line))
        return label

    def admit(self, rule: PeerRule, line: int) -> PeerRule:
        """Count a rule against the pod's limits."""
        self.spend(1, size_limits.RULES, "rules", line)
        tests = [test for test in rule.conditions if isinstance(test, KeyTest)]
        if rule.reach is not Reach.POD:
            self.spend(1, size_limits.OUTWARD_RULES, "rules that look outside the pod", line)
            lookups = sum(len(test.key.parts) for test in tests)
            self.spend(lookups, size_limits.OUTWARD_TESTS, "conditions that look outside the pod", line)
        return rule

    def admit_pattern(self, pattern: str, line: int, key_parts: int = 1) -> Glob:
        """Compile a glob with wildcards, and count it against the pod's limits."""
        if len(pattern) > size_limits.PATTERN_LENGTH:
            raise DocumentError(
                line, f"a pattern has {len(pattern)} characters; the limit is {size_limits.PATTERN_LENGTH}"
            )
        tried = "characters in patterns, with those that were turned down"
        self.spend(len(pattern), size_limits.TRIED_PATTERN_CHARACTERS, tried, line)
        glob = compile_glob(pattern)
        times = key_parts * (size_limits.SCANNING_COST if glob.scans else 1)
        counted = f" (this one counts {times} times)" if times > 1 else ""
        self._allowance.spend(times, size_limits.PATTERNS, "patterns", line, counted)
        characters = times * len(pattern)
        self._allowance.spend(
            characters, size_limits.PATTERN_CHARACTERS, "characters in patterns", line, counted
        )
        return glob
