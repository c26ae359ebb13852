"""What an agent leaves on a node, as JSON: taken after a release has run, and laid out for a later one."""

import json

from google.protobuf.json_format import MessageToDict, ParseDict

from nri_proto.generated import nri_pb2 as api
from tests.support.apiserver import NODE, FakeApiServer
from tests.unit.compatibility.node import new_node
from tests.unit.daemon.rig import eventually

_FOLDER = "$NODE"
_PLACEMENT = ("mode", "cpus", "mems", "exclusive", "parked", "home")


def placements(status):
    return {each["id"]: {field: each[field] for field in _PLACEMENT} for each in status["containers"]}


async def populate(node, steps):
    """Run an agent through the steps, and return its last status."""
    async with node.agent():
        for step in steps:
            if isinstance(step, str):
                await node.runtime.remove_pod(node.runtime.pods[step])
            else:
                for container in step[1]:
                    await node.launch(step[0], container)
            status = await node.settled_status()
    return status


async def _node_placement(node, config):
    """Return the object that the agent publishes for the node as it is."""
    node.configure(config | {"kubernetes": {"nodePlacement": True, "priorities": False}})
    async with FakeApiServer() as server:
        kubeconfig = server.write_kubeconfig(node.folder / "kubeconfig")
        async with node.agent("--kubeconfig", kubeconfig, "--node-name", NODE):
            (published,) = await eventually(
                lambda: [x for x in server.objects("nodeplacements") if x["pods"]]
            )
            return published


async def take_snapshot(population):
    async with new_node(population.machine, population.config) as node:
        runtime = node.runtime
        status = await populate(node, population.steps)
        paths = {pod.linux.cgroup_parent.lstrip("/") for pod in runtime.pods.values()}
        paths |= {each.linux.cgroups_path.lstrip("/") for each in runtime.containers.values()}
        files = {
            str(path.relative_to(node.state)): path.read_text()
            for path in sorted(node.state.rglob("*"))
            if path.is_file()
        }
        snapshot = {
            "machine": population.machine,
            "config": population.config,
            "placements": placements(status),
            "cgroups": {path: held for path, held in node.cgroups().items() if path in paths},
            "record": json.loads(files.pop("record.json")),
            "state": files,
            "pods": {id: MessageToDict(pod) for id, pod in runtime.pods.items()},
            "containers": {id: MessageToDict(each) for id, each in runtime.containers.items()},
        }
        snapshot["nodePlacement"] = await _node_placement(node, population.config)
        return json.loads(json.dumps(snapshot).replace(str(node.folder), _FOLDER))


def lay_out(snapshot, node, *, with_record):
    snapshot = json.loads(json.dumps(snapshot).replace(_FOLDER, str(node.folder)))
    node.runtime.pods = {id: ParseDict(pod, api.PodSandbox()) for id, pod in snapshot["pods"].items()}
    node.runtime.containers = {
        id: ParseDict(container, api.Container()) for id, container in snapshot["containers"].items()
    }
    files = {node.state / name: text for name, text in snapshot["state"].items()}
    if with_record:
        files[node.state / "record.json"] = json.dumps(snapshot["record"])
    for folder, held in snapshot["cgroups"].items():
        files |= {node.cgroup_root / folder / name: f"{text}\n" for name, text in held.items()}
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
