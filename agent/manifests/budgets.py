"""PodDisruptionBudgets, worked out as if every pod of the manifests were healthy."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agent.documents.node import Node
from agent.manifests.objects import KubeObject, ManifestError, noting
from agent.rules.selectors import Selector

_PERCENTAGE = re.compile(r"(100|[0-9]{1,2})%")


class _Amount(NamedTuple):
    number: int
    percent: bool

    def of(self, pods: int) -> int:
        """Kubernetes rounds a percentage up, for either field."""
        return -(-self.number * pods // 100) if self.percent else self.number


class Budget(NamedTuple):
    namespace: str
    name: str
    selector: Selector
    min_available: _Amount | None
    max_unavailable: _Amount | None

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"

    def selects(self, namespace: str, labels: Mapping[str, str]) -> bool:
        return namespace == self.namespace and self.selector.selects(labels)

    def allowed(self, pods: int) -> int:
        if self.max_unavailable:
            return min(self.max_unavailable.of(pods), pods)
        return max(pods - self.min_available.of(pods), 0) if self.min_available else 0


def read_budgets(objects: Iterable[KubeObject], errors: list[ManifestError]) -> list[Budget]:
    budgets = []
    for source in objects:
        if source.kind == "PodDisruptionBudget":
            with noting(errors, source.file):
                budgets.append(_read_budget(source))
    return budgets


def _read_budget(source: KubeObject) -> Budget:
    spec = source.node.at("spec")
    least, most = _amount(spec.at("minAvailable")), _amount(spec.at("maxUnavailable"))
    if least and most:
        raise spec.key_error("a budget takes minAvailable or maxUnavailable, not both")
    selector = Selector.read(spec.at("selector"))
    if not selector.requirements and source.api_version == "policy/v1beta1":
        # In that version an empty selector matched no pod, rather than all.
        selector = Selector(None)
    return Budget(source.namespace, source.name, selector, least, most)


def _amount(node: Node) -> _Amount | None:
    if node.is_null:
        return None
    if found := _PERCENTAGE.fullmatch(node.text()):
        return _Amount(int(found[1]), percent=True)
    if not node.is_number:
        raise node.must_be("a number, or a percentage such as 50%")
    return _Amount(node.integer(0, 2**31 - 1), percent=False)
