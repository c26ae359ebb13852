"""Time `nearfar plan --nodes`: python -m tests.benchmarks.plan [--checkout OTHER]."""

import argparse
import hashlib
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NUMA = {"within": "numa"}


def term(app, key):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def near(app):
    return {"podAffinity": {PREFERRED: [{"weight": 20, "podAffinityTerm": term(app, "numa")}]}}


def apart(app):
    return {"podAntiAffinity": {REQUIRED: [term(app, "numa")]}}


def spread(app):
    return {
        "topologySpreadConstraints": [
            term(app, "numa") | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        ]
    }


def container(name, cpus, guaranteed):
    size = {"cpu": f"{round(cpus * 1000)}m", "memory": f"{round(cpus * 1024)}Mi"}
    resources = {"requests": size, "limits": size} if guaranteed else {"requests": size}
    return {"name": name, "image": name, "resources": resources}


def deployment(app, replicas, cpus, rules=None, *, guaranteed=False, sidecar=False):
    containers = [container("main", cpus, guaranteed)]
    if sidecar:
        containers.append(container("proxy", 0.1, guaranteed))
    metadata = {"labels": {"app": app}}
    if rules:
        metadata["annotations"] = {"nearfar/placement": yaml.safe_dump({"main": rules})}
    template = {"metadata": metadata, "spec": {"containers": containers}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": app},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template},
    }


def few_large_workloads():
    return [
        deployment("database", 100, 8, NUMA, guaranteed=True),
        deployment("cache", 100, 2, NUMA | near("database"), guaranteed=True),
        deployment("broker", 100, 4, NUMA | apart("broker"), guaranteed=True, sidecar=True),
        deployment("encoder", 100, 4, guaranteed=True),
        deployment("api", 150, 1, near("cache")),
        deployment("worker", 100, 1.5, spread("worker")),
        deployment("web", 250, 0.5, sidecar=True),
        deployment("cron", 100, 0.1),
    ]


def many_small_workloads():
    rng, workloads = random.Random(0), []
    for number in range(50):
        app, other = f"app{number}", f"app{rng.randrange(50)}"
        rules = rng.choice([None, None, NUMA, NUMA | near(other), near(other), apart(app), spread(app)])
        guaranteed = rng.random() < 0.5
        cpus = rng.randint(1, 10) if guaranteed else rng.choice([0.1, 0.25, 0.5, 2])
        workloads.append(deployment(app, 20, cpus, rules, guaranteed=guaranteed, sidecar=rng.random() < 0.3))
    return workloads


WORKLOADS = {
    "large": (few_large_workloads, ["100:2x2x16x2"]),
    "small": (many_small_workloads, ["60:2x1x16x2", "big=40:sockets=2,l3=4,cores=8,threads=2,memory=256Gi"]),
}
"""Each has 1,000 pods and 100 nodes."""


def measure(name, checkout):
    """Return the seconds of CPU that the command takes, and a digest of its output."""
    workloads, pools = WORKLOADS[name]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump_all(workloads(), file)
        file.flush()
        command = [sys.executable, "-m", "agent", "plan", *(f"--nodes={x}" for x in pools), file.name]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        output = subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE).stdout
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, hashlib.sha256(output).hexdigest()[:12]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkout", type=Path, action="append", default=[], help="also time this checkout")
    parser.add_argument("--only", choices=WORKLOADS)
    options = parser.parse_args()
    for name in [options.only] if options.only else WORKLOADS:
        for checkout in (*options.checkout, Path.cwd()):
            seconds, digest = measure(name, checkout)
            print(f"{name:6} {seconds:6.2f} s of CPU, output {digest}, {checkout}", flush=True)


if __name__ == "__main__":
    main()
