"""Builds a Pod and its Containers as the runtime would show them, where there is no runtime to ask."""

from collections.abc import Mapping

from agent.rules.model import PodRules
from agent.workload.kubelet_labels import KubeletLabels
from agent.workload.model import Container, DeviceHint, Pod, PodInfo, Qos, Resources

_NOT_KNOWN = Resources()
_NO_LABELS: Mapping[str, str] = {}


def build_pod(
    namespace: str,
    name: str,
    uid: str,
    *,
    qos: Qos,
    rules: PodRules,
    labels: Mapping[str, str],
    info: PodInfo,
    total: Resources = _NOT_KNOWN,
    runtime_id: str = "",
) -> Pod:
    """The kubelet's labels are added to `labels`. Without a `runtime_id`, the sandbox's id is the uid."""
    return Pod(
        id=runtime_id or uid,
        uid=uid,
        namespace=namespace,
        name=name,
        qos=qos,
        rules=rules,
        labels=KubeletLabels(labels, namespace, name, uid),
        total=total,
        info=info,
    )


def build_container(
    pod: Pod,
    name: str,
    resources: Resources,
    *,
    labels: Mapping[str, str] | None = None,
    devices: tuple[DeviceHint, ...] = (),
    missing_devices: tuple[str, ...] = (),
    holds_gpu: bool = False,
    hugepages_known: bool = True,
    warnings: tuple[str, ...] = (),
    runtime_id: str = "",
) -> Container:
    """The kubelet's labels are added to `labels`. Without a `runtime_id`, the id is the pod's uid/name."""
    return Container(
        id=runtime_id or f"{pod.uid}/{name}",
        name=name,
        pod=pod,
        resources=resources,
        labels=KubeletLabels(labels or _NO_LABELS, pod.namespace, pod.name, pod.uid, name),
        devices=devices,
        warnings=warnings,
        holds_gpu=holds_gpu,
        hugepages_known=hugepages_known,
        missing_devices=missing_devices,
    )
