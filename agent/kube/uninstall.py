"""The chart's pre-delete hook: wait until `nearfar release` has run on every node, and tidy up."""

import asyncio
import sys
import time
from contextlib import suppress
from typing import Any

import msgspec

from agent.kube import node_placement
from agent.kube.access import Access, find_access
from agent.kube.api import Api, ApiError
from agent.kube.publisher import MANAGER_LABEL

POLL_SECONDS = 2.0


async def wait_for_release(access: Access, namespace: str, name: str, seconds: float) -> str | None:
    """Return what went wrong, if anything. The DaemonSet is deleted either way, or it would go on trying."""
    api = Api(access)
    path = f"/apis/apps/v1/namespaces/{namespace}/daemonsets/{name}"
    deadline = time.monotonic() + seconds
    while (problem := await _unfinished(api, path, namespace)) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)
    with suppress(ApiError):
        await api.request("DELETE", path)
    await api.aclose()
    return problem


async def _unfinished(api: Api, path: str, namespace: str) -> str | None:
    try:
        daemon_set = msgspec.json.decode(await api.request("GET", path))
        status = daemon_set.get("status", {})
        if not status.get("observedGeneration"):
            return "the DaemonSet controller has not started the release"
        done, wanted = status["numberReady"], status["desiredNumberScheduled"]
        if done >= wanted:
            return None
        labels = daemon_set["spec"]["selector"]["matchLabels"]
        query = {"labelSelector": ",".join(f"{key}={value}" for key, value in labels.items())}
        pods = msgspec.json.decode(
            await api.request("GET", f"/api/v1/namespaces/{namespace}/pods", query=query)
        )
    except ApiError as error:
        return str(error)
    late = sorted(_why_late(pod) for pod in pods["items"] if pod["status"].get("phase") != "Running")
    return "\n".join([f"only {done} of {wanted} nodes were released", *late])


def _why_late(pod: dict[str, Any]) -> str:
    cause = "its pod has not run"
    for container in pod["status"].get("initContainerStatuses", ()):
        for state in (container.get("lastState", {}), container.get("state", {})):
            cause = state.get("terminated", {}).get("message", "").strip() or cause
    return f"  {pod['spec'].get('nodeName') or pod['metadata']['name']}: {cause}"


async def delete_node_placements(access: Access) -> str | None:
    """A released agent deletes its own. This is for nodes whose agent went earlier."""
    api = Api(access)
    ours = {"labelSelector": f"{MANAGER_LABEL}=nearfar"}
    try:
        await api.request("DELETE", node_placement.KIND.folder, query=ours)
    except ApiError as error:
        if error.status != 404:
            return f"the NodePlacements cannot be deleted: {error}"
    finally:
        await api.aclose()
    return None


def main() -> None:
    namespace, name, seconds, *options = sys.argv[1:]
    if (access := find_access(None, None)) is None:
        sys.exit("this runs only as the chart's hook, in a pod with a service account and NODE_NAME")
    if problem := asyncio.run(wait_for_release(access, namespace, name, float(seconds))):
        sys.exit(
            f"{problem}\nMend that and uninstall again, or add --no-hooks to leave those containers pinned."
        )
    print("Every node is released.")
    if "--delete-node-placements" in options and (problem := asyncio.run(delete_node_placements(access))):
        sys.exit(f"{problem}\nUninstall again, or add --no-hooks and delete them yourself.")


if __name__ == "__main__":
    main()
