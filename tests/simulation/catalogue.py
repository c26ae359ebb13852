"""The machines, configurations and pods that the simulation draws from."""

from functools import cache

from agent.workload.model import PodInfo
from tests.support.kubelet import GIB, MIB, make_container, make_pod
from tests.support.settings import settings_from_text
from topology.synthetic import synthetic_machine

MACHINES = (
    "sockets=2,nodes=2,cores=2,threads=2,memory=4Gi",
    "sockets=2,nodes=1,l3=2,cores=3,threads=1,memory=8Gi",
    "sockets=1,nodes=1,l3=2,cores=3,threads=2,memory=16Gi",
    "sockets=2,nodes=1,cores=3,threads=2,memory=4Gi,isolated=10-11,pmem=8Gi",
)
_DEDICATED = "zones: [{cpus: '8-11', labels: {tier: gold}, taints: [{key: dedicated, effect: %s}]}]"
PLACING = (
    "",
    "",
    "reserved: {cpus: '0-1', strict: true}",
    "reserved: {count: 3}",
    "sharedLevel: numa",
    "defaultProfile: pack\ncolocatePods: true",
    "trustedNamespaces: ['*']",
    "liftQuota: false\nmemory: {pinUnlimited: true}",
    "zones: [{cpus: '4-7', labels: {tier: gold}}]",
    _DEDICATED % "NoSchedule",
    _DEDICATED % "NoExecute",
    "policies: [{name: blue, select: {labels: {app: blue}}, preferences: {exclusive: true}}]",
    "apply: runtime",
)
CONFIGURATIONS = (*PLACING, "apply: observe")
APPS = ("red", "green", "blue")
NAMES = ("a", "b", "c")
WITHIN = "'*': {within: numa}"
WHOLE_CORES = "'*': {wholeCores: true}"
OWN = "'*': {own: l3}"
ONE_THREAD = "'*': {threadsPerCore: 1}"
DISTRIBUTE = "'*': {distribute: l3, distributeOver: fewest}"
LOCAL_MEMORY = "'*': {localMemory: true}"
SPREAD = """'*':
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: l3, whenUnsatisfiable: DoNotSchedule,
       labelSelector: {matchLabels: {app: red}}}
"""
GOLD = "'*': {nodeSelector: {tier: gold}, tolerations: [{key: dedicated, operator: Exists}]}"
_REQUIRED = "'*': {%s: {requiredDuringScheduling%sDuringExecution: [{labelSelector: %s, topologyKey: l3}]}}"
_RED = "{matchLabels: {app: red}}"
_APART = tuple(_REQUIRED % ("podAntiAffinity", phase, _RED) for phase in ("Ignored", "Required"))
# Rules about every tenant's pods, which cannot keep those pods away and so are repaired instead.
_ANY_TENANT = "{matchLabels: {app: %s}}, namespaces: [default, shop, kube-system]"
_RIVALRIES = (
    *(_REQUIRED % ("podAntiAffinity", "Required", _ANY_TENANT % app) for app in APPS),
    _REQUIRED % ("podAffinity", "Required", _ANY_TENANT % "blue"),
)
_BESIDE_RED = _REQUIRED % ("podAffinity", "Ignored", _RED)
PEER_RULES = {
    **dict.fromkeys(_APART, (False, "red", False)),
    **{rule: (False, app, True) for rule, app in zip(_RIVALRIES, APPS, strict=False)},
    _RIVALRIES[-1]: (True, "blue", True),
    _BESIDE_RED: (True, "red", False),
}
"""Whether each attracts, the app that it matches, and whether it does so in every namespace."""
_PLACEMENTS = (
    WITHIN,
    GOLD,
    *_APART,
    _BESIDE_RED,
    WHOLE_CORES,
    OWN,
    ONE_THREAD,
    DISTRIBUTE,
    LOCAL_MEMORY,
    SPREAD,
    "'*': {tolerations: [{key: dedicated, operator: Exists, effect: NoExecute, tolerationSeconds: 20}]}",
    "'*': {nonsense: 1}",
)
_WEIGHTED = """a:
  - scope: {operator: AlwaysTrue}
    weight: %d
    match: {key: pod/labels/app, operator: In, values: [%s]}
"""
_PREFERENCES = (
    ("nearfar/movable", "true"),
    ("nearfar/movable", "true"),
    ("nearfar/movable", "false"),
    ("nearfar/exclusive", "true"),
    ("prefer-shared-cpus.nearfar", "true"),
    ("prefer-isolated-cpus.nearfar", "true"),
    ("prefer-reserved-cpus.nearfar", "true"),
    ("hide-hyperthreads.nearfar", "true"),
    ("cpu.preserve.nearfar", "true"),
    ("memory.preserve.nearfar", "true"),
    ("nearfar/affinity", "a: [b, c]"),
    ("nearfar/anti-affinity", "a: [b]"),
    ("nearfar/affinity", "a: [[["),
    ("cold-start.nearfar", "duration: 20s"),
)
REQUESTS = (100, 500, 1000, 1000, 1500, 2000, 2000, 3000, 4000)


@cache
def machine_of(spec, offline=frozenset()):
    return synthetic_machine(f"{spec},offline={','.join(map(str, sorted(offline)))}" if offline else spec)


@cache
def settings_of(text):
    return settings_from_text(text)


def draw_pod(random, serial):
    annotations = dict(random.sample(_PREFERENCES, random.choice((0, 0, 1, 2))))
    if random.random() < 0.3:
        annotations["nearfar/placement"] = random.choice(_PLACEMENTS)
    elif random.random() < 0.3:
        annotations["nearfar/placement"] = random.choice(_RIVALRIES)
    if random.random() < 0.4:
        key = random.choice(("nearfar/affinity", "nearfar/anti-affinity"))
        annotations[key] = _WEIGHTED % (random.randint(1, 100), random.choice(APPS))
    return make_pod(
        f"pod-{serial}",
        id=f"sandbox-{serial}",
        namespace=random.choice(("default", "default", "shop", "kube-system")),
        qos=random.choice(("Guaranteed", "Guaranteed", "Burstable", "BestEffort")),
        annotations=annotations,
        labels={"app": random.choice(APPS)},
        cpu=random.choice(REQUESTS),
        driver=random.choice(("cgroupfs", "systemd")),
        runtime_handler="kata" if random.random() < 0.04 else "",
    )


def draw_container(random, pod, name, serial):
    parent = pod.linux.cgroup_parent
    if "besteffort" in parent:
        container = make_container(pod, name, id=f"c{serial}")
    else:
        memory = random.choice((128 * MIB, GIB, 5 * GIB, *([0] if "burstable" in parent else [])))
        container = make_container(
            pod, name, id=f"c{serial}", cpu=random.choice(REQUESTS), memory_limit=memory
        )
    del container.mounts[:]
    return container


def draw_pod_info(random):
    if random.random() < 0.1:
        return PodInfo(pending=True)
    owner = random.choice(("ReplicaSet/web", "DaemonSet/logs", ""))
    return PodInfo(priority=random.choice((0, 0, 10, 1000)), preempts=random.random() < 0.9, owner=owner)
