"""Whether the kubelet sets cpusets itself, as the checkpoints in its directory show."""

import json
from pathlib import Path

CHECKPOINTS = {"CPU": "cpu_manager_state", "memory": "memory_manager_state"}


def manager_policies(kubelet_dir: Path) -> dict[str, str]:
    """Return the policy of the "CPU" and the "memory" manager, each only if its checkpoint can be read."""
    policies = {manager: _policy(kubelet_dir / name) for manager, name in CHECKPOINTS.items()}
    return {manager: policy for manager, policy in policies.items() if policy}


def static_managers(kubelet_dir: Path) -> str | None:
    """Say which of the kubelet's managers would fight over cpusets, or return None. Never raises."""
    static = [name for name, policy in manager_policies(kubelet_dir).items() if policy.lower() == "static"]
    if not static:
        return None
    verb = "manager has" if len(static) == 1 else "managers have"
    return (
        f"the kubelet's {' and '.join(static)} {verb} the static policy, so the kubelet sets cpusets itself"
    )


def _policy(checkpoint: Path) -> str | None:
    try:
        state = json.loads(checkpoint.read_bytes()) if checkpoint.is_file() else None
        if isinstance(state, dict) and "policyName" not in state:  # version 4 wraps the state in a string
            state = json.loads(state.get("data", "null"))
    except (OSError, RecursionError, TypeError, ValueError):
        return None
    policy = state.get("policyName") if isinstance(state, dict) else None
    return policy if isinstance(policy, str) else None
