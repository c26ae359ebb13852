"""The pods that are never evicted."""

from datetime import datetime

import msgspec

from agent.kube.objects import LightPod
from agent.rules.preference_values import parse_duration
from agent.scheduler.descheduler.known_pods import controller_in
from agent.scheduler.node_fit.pods import NodeRequirements
from agent.workload.model import CRITICAL_PRIORITY

_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_OPT_OUTS = {
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": None,
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    _DO_NOT_DISRUPT: "true",
}
"""The annotations by which other tools are told to leave a pod. None stands for any value."""


class _Status(msgspec.Struct, frozen=True, rename="camel"):
    start_time: datetime | None = None


class _Started(msgspec.Struct):
    status: _Status = _Status()


def age_of(pod: bytes, now: float) -> float:
    """Return the seconds since its kubelet took the pod on; 0 if it has not yet."""
    start = msgspec.json.decode(pod, type=_Started).status.start_time
    return max(now - start.timestamp(), 0) if start else 0


def why_spared(pod: LightPod, requirements: NodeRequirements, age: float) -> str:
    """Return nothing for a pod that may be evicted."""
    metadata = pod.metadata
    owner = controller_in(metadata.namespace, metadata.owner_references)
    if pod.runtime_uid != metadata.uid or (owner and owner.kind == "Node"):
        return "it is a static pod"
    if owner is None:
        return "no controller would replace it"
    if owner.kind == "DaemonSet":
        return "it belongs to a DaemonSet"
    if pod.spec.get("priority", 0) >= CRITICAL_PRIORITY:
        return "it is critical"
    if any("emptyDir" in x or "hostPath" in x for x in pod.spec.get("volumes", ())):
        return "it has local storage"
    for key, wanted in _OPT_OUTS.items():
        given = metadata.annotation(key)
        if given is not None and wanted in (None, given):
            return f"it has the annotation {key}"
    if age < (parse_duration(metadata.annotation(_DO_NOT_DISRUPT) or "") or 0):
        return f"the time in its annotation {_DO_NOT_DISRUPT} has not passed"
    if requirements.unjudged:
        return f"it has {requirements.unjudged[0]}, so only the scheduler knows where it fits"
    return ""
