"""The plugin, found and run by the real kubectl."""

import asyncio
import json
import sys
from pathlib import Path

from tests.cluster.manifests import deployment, pod
from tests.lab.host import run
from tests.lab.kubernetes.control_plane import binaries
from topology.cpuset import format_list, mask_of

NODE = "node-1"


async def kubectl_nearfar(cluster, *arguments):
    state = cluster.plane.state
    environment = (f"PATH={binaries()}:{Path(sys.executable).parent}", f"KUBECACHEDIR={state}/kubectl")
    command = ("kubectl", "nearfar", *arguments, f"--kubeconfig={state}/admin")
    return await asyncio.to_thread(run, "env", "-i", *environment, *command)


async def test_each_command_shows_what_the_runtimes_have(cluster, tmp_path):
    db, *_ = await cluster.run(*(pod(f"db-{number}", 12, node=NODE) for number in range(4)))
    await cluster.published()
    held = format_list(mask_of(cluster.cpus(db)))

    nodes = json.loads(await kubectl_nearfar(cluster, "nodes", "--json"))["nodes"]
    largest = {x["node"]: x["summary"]["mostInOneNode"] for x in nodes if not x["away"]}
    assert largest == dict.fromkeys(cluster.workers, 16) | {NODE: 4}

    status = await kubectl_nearfar(cluster, "status", NODE)
    assert any("db-0" in line and held in line.split() for line in status.splitlines()), status
    assert held in await kubectl_nearfar(cluster, "explain", "db-0")

    (manifest := tmp_path / "more.json").write_text(json.dumps(deployment(pod("more", 9), replicas=30)))
    fit = await kubectl_nearfar(cluster, "fit", "-f", manifest)
    assert "20 of 30 replicas would fit" in fit
    assert "1 node: main: 0 of 4 NUMA nodes fit: 4 have fewer than 9 free CPUs" in fit
