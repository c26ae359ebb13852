"""Whether anything reads what differs between replicas. If not, one's trial holds for them all."""

from collections.abc import Collection, Iterable

from agent.config.model import Settings
from agent.engine.profiles import Extensions
from agent.rules.conditions import KeyTest
from agent.rules.model import ContainerRules
from agent.workload import kubelet_labels

UNLISTED_FACTS = frozenset(
    {"id", "pod/id", "pod/uid", "pod/name"}
    | {prefix + key for prefix in ("labels/", "pod/labels/") for key in kubelet_labels.KEYS}
)
"""Most of these differ for each pod, so listing them would take more memory than all the others."""
INDEX_LABELS = frozenset(
    {
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/job-completion-index",
        "statefulset.kubernetes.io/pod-name",
    }
)


def settings_read_names(
    settings: Settings, extensions: Extensions, labels: Collection[str] = INDEX_LABELS
) -> bool:
    """`labels` are those that differ between the replicas."""
    if extensions.filters or extensions.scorers or any(x.pod != "*" for x in settings.tags):
        return True
    return settings.policy_set.selects_by_name_or({*labels, *kubelet_labels.KEYS})


def rules_read_names(all_rules: Iterable[ContainerRules], labels: Collection[str] = INDEX_LABELS) -> bool:
    keys = UNLISTED_FACTS | {f"pod/labels/{label}" for label in labels}
    selecting = (
        rule.conditions for rules in all_rules for group in (rules.peers, rules.spread) for rule in group
    )
    tests = (test for conditions in selecting for test in conditions)
    return any(not isinstance(test, KeyTest) or not keys.isdisjoint(test.key.parts) for test in tests)
