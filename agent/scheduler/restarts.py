"""Which of a pod's containers the kubelet will not run again."""

from agent.kube.objects import LightContainer, LightPod, RestartRule


def finished_containers(pod: LightPod) -> frozenset[str]:
    statuses = pod.status.all_containers
    codes = {x.name: x.state.terminated.exit_code for x in statuses if x.state.terminated}
    if not codes:
        return frozenset()
    policy, init = pod.spec.get("restartPolicy", "Always"), pod.spec.get("initContainers", ())
    # An init container that has succeeded is done, whatever the pod's policy.
    groups = ((init, "Never" if policy == "Never" else "OnFailure"), (pod.spec.get("containers", ()), policy))
    actions = {
        name: _action(x, codes[name], default)
        for containers, default in groups
        for x in containers
        if (name := x.get("name", "")) in codes
    }
    if "RestartAllContainers" in actions.values():
        return frozenset()
    return frozenset(name for name, action in actions.items() if not action)


def _action(container: LightContainer, code: int, default_policy: str) -> str:
    """The first rule that matches comes before the container's policy, and that before the pod's."""
    for rule in container.get("restartPolicyRules", ()):
        if _matches(rule, code):
            return rule.get("action", "")
    policy = container.get("restartPolicy") or default_policy
    return "Restart" if policy == "Always" or (policy == "OnFailure" and code) else ""


def _matches(rule: RestartRule, code: int) -> bool:
    codes = rule.get("exitCodes", {})
    return bool(codes) and (code in codes.get("values", ())) == (codes.get("operator") == "In")
