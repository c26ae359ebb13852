"""A stand-in for kubectl on the PATH. It answers `get` from a file of objects, and notes each call."""

import json
import os
import sys

_SCRIPT = r"""
import json, pathlib, sys
here = pathlib.Path(__file__).parent
with open(here / "calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
cluster = json.loads((here / "cluster.json").read_text())
flags = dict(x[2:].partition("=")[::2] for x in sys.argv[1:] if x.startswith("--"))
verb, resource, *name = [x for x in sys.argv[1:] if not x.startswith("-")]
if verb == "config":
    print(cluster["namespace"], end="")
    sys.exit()
resource = resource.partition(".")[0]
if resource in cluster["errors"]:
    sys.exit(cluster["errors"][resource])

def holds(tests, value_of):
    parts = [x.replace("!=", "=").split("=") + ["!=" in x] for x in tests.split(",") if x]
    return all((value_of(key) == value) != negated for key, value, negated in parts)

items = [
    x for x in cluster[resource]
    if holds(flags.get("selector", ""), x["metadata"].get("labels", {}).get)
    and holds(flags.get("field-selector", ""), lambda key: x[key.split(".")[0]].get(key.split(".")[1]))
]
if not name:
    print(json.dumps({"kind": "List", "items": items}))
for x in items if name else ():
    if [x["metadata"]["name"]] == name and x["metadata"].get("namespace") in (None, flags.get("namespace")):
        print(json.dumps(x))
"""


def node_object(name, cpu=15, *, labels=None, ready=True, **spec):
    status = {
        "allocatable": {"cpu": str(cpu), "memory": "32Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": str(ready)}],
    }
    return {"metadata": {"name": name, "labels": labels or {}}, "spec": spec, "status": status}


class StandInKubectl:
    def __init__(self, folder, monkeypatch):
        self._folder = folder
        script = folder / "kubectl"
        script.write_text(f"#!{sys.executable} -IS{_SCRIPT}")
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def serve(self, *, namespace="", errors=None, **objects):
        """`errors` has what kubectl says as it fails, by resource."""
        cluster = {"namespace": namespace, "errors": errors or {}, **objects}
        (self._folder / "cluster.json").write_text(json.dumps(cluster))
        (self._folder / "calls").write_text("")

    def calls(self):
        return [json.loads(line) for line in (self._folder / "calls").read_text().splitlines()]
