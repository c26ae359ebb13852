"""The pods that an operator would make from a template, judged by the fields around it."""

import math
import re
from collections.abc import Sequence

from agent.documents.node import Node
from agent.manifests.objects import KubeObject
from agent.manifests.shapes import Path, peek
from agent.manifests.workloads import MOST_REPLICAS, Replica, has_ended, revision_of

_COUNTS = ("replicas", "replicaCount", "instances", "count", "size", "parallelism", "minReplicas")
_LEADER, _WORKER = "leaderTemplate", "workerTemplate"
_FILLER = re.compile("(pod|group|replica)?(template|specs?)*$")


def replica_count(path: Path) -> int:
    """Multiply the counts on the way down to a template, as in 2 jobs of 4 pods."""
    if isinstance(peek(path[0], "status").value, dict) and has_ended(path[0].at("status")):
        return 0
    count = math.prod(map(_count_at, path[1:-1], path[2:]))
    if count > MOST_REPLICAS:
        raise path[-1].key_error(f"it makes {count} pods, and the limit is {MOST_REPLICAS}")
    return count


def _count_at(node: Node, child: Node) -> int:
    if any(
        flag.is_boolean and flag.boolean()
        for flag in (peek(node, "runPolicy", "suspend"), node.at("suspend"))
    ):
        return 0
    field = next((name for name in _COUNTS if _has_count(node, name)), "replicas")
    count = max(_number(node, field, 1), _number(node, "minReplicas", 0))
    count = min(count, _number(node, "completions" if field == "parallelism" else "maxReplicas", count))
    # A LeaderWorkerSet's size includes its leader.
    if field == "size" and not node.at(_LEADER).is_null:
        count = min(count, 1) if child.key == _LEADER else max(count - 1, 0)
    return count * _number(node, "numOfHosts", 1)


def _number(node: Node, field: str, default: int) -> int:
    return node.at(field).integer(0) if _has_count(node, field) else default


def _has_count(node: Node, field: str) -> bool:
    """Other text is a mistake in a count, but a size may be 10Gi and instances may be a list."""
    value = node.at(field)
    if not isinstance(value.value, str) or value.is_null:
        return False
    return field != "size" or value.is_number or value.text().isdecimal()


def roles_of(paths: Sequence[Path]) -> list[str]:
    """Name each of an object's templates by what tells it from the others, such as head or worker."""
    words = [[word for node in path[1:] if (word := _word_for(node))] for path in paths]
    common = set.intersection(*map(set, words)) if words else set()
    return ["-".join(word for word in own if word not in common) for own in words]


def _word_for(node: Node) -> str:
    word = _name_of(node) if node.listed else ""
    return re.sub("[^a-z0-9]+", "-", word.lower() or _FILLER.sub("", node.key.lower(), count=1)).strip("-")


def _name_of(item: Node) -> str:
    names = (item.at(field) for field in ("groupName", "name"))
    return next((name.text() for name in names if isinstance(name.value, str) and not name.is_null), "")


def replicas_of(source: KubeObject, name: str, role: str, path: Path) -> list[Replica]:
    stem = f"{name}-{role}" if role else name
    return [
        Replica(f"{stem}-{ordinal}", _operator_labels(source, name, path, ordinal))
        for ordinal in range(replica_count(path))
    ]


def _operator_labels(source: KubeObject, name: str, path: Path, ordinal: int) -> dict[str, str]:
    """The labels of the best-known operators, which rules select on."""
    holder = path[-2] if len(path) > 1 else path[0]
    match source.group, source.kind:
        case "argoproj.io", "Rollout":
            return {"rollouts-pod-template-hash": revision_of(path[-1])}
        case "leaderworkerset.x-k8s.io", _:
            group, index = divmod(ordinal, _count_at(holder, path[-1]))
            index += path[-1].key == _WORKER and not holder.at(_LEADER).is_null
            values = {"name": name, "group-index": str(group), "worker-index": str(index)}
            return _under("leaderworkerset.sigs.k8s.io", values)
        case "ray.io", _ if holder.key in ("headGroupSpec", "workerGroupSpecs"):
            kind, group_name = ("worker", _name_of(holder)) if holder.listed else ("head", "headgroup")
            return _under("ray.io", {"cluster": name, "node-type": kind, "group": group_name})
        case "kubeflow.org", _ if any(node.key.endswith("ReplicaSpecs") for node in path):
            values = {"job-name": name, "replica-type": holder.key.lower(), "replica-index": str(ordinal)}
            return _under("training.kubeflow.org", values)
        case "jobset.x-k8s.io", _:
            job = next((_name_of(node) for node in path if node.listed), "")
            return _under("jobset.sigs.k8s.io", {"jobset-name": name, "replicatedjob-name": job})
    return {}


def _under(domain: str, values: dict[str, str]) -> dict[str, str]:
    return {f"{domain}/{key}": value for key, value in values.items()}
