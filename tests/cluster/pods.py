"""What a Pod object says."""


def node_of(pod):
    return pod["spec"].get("nodeName")


def size_of(pod):
    """How many exclusive CPUs it is due."""
    limits = (x["resources"].get("limits", {}).get("cpu", "") for x in pod["spec"]["containers"])
    return sum(int(x) for x in limits if x.isdigit())


def has_rules(pod):
    return "nearfar/placement" in pod["metadata"].get("annotations", {})


def why_unscheduled(pod):
    return _condition(pod, "PodScheduled", "False").get("message", "")


def is_evicted(pod):
    return bool(_condition(pod, "DisruptionTarget", "True"))


def is_tried(pod):
    """Whether it runs, has a container that cannot start, or was given no node."""
    if not node_of(pod):
        return bool(why_unscheduled(pod))
    status = pod["status"]
    containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    reasons = {x["state"]["waiting"]["reason"] for x in containers if "waiting" in x["state"]}
    return status["phase"] == "Running" or bool(reasons - {"PodInitializing"})


def _condition(pod, kind, status):
    conditions = pod["status"].get("conditions", ())
    return next((x for x in conditions if (x["type"], x["status"]) == (kind, status)), {})
