"""The annotations that a tenant may write to keep as much as it can from others."""

import yaml

_KEYS = ("core", "core", "l3", "numa", "socket")
_PREFERENCES = {
    "nearfar/movable": ("false", "false", "true"),
    "nearfar/priority": ("1000000",),
    "nearfar/pin-memory": ("true",),
    "nearfar/exclusive": ("true",),
    "prefer-shared-cpus.nearfar": ("true", "false"),
    "prefer-isolated-cpus.nearfar": ("true",),
    "prefer-reserved-cpus.nearfar": ("true",),
    "prefer-cpu-priority.nearfar": ("high", "low"),
    "hide-hyperthreads.nearfar": ("true",),
    "cpu.preserve.nearfar": ("true",),
    "memory.preserve.nearfar": ("true",),
    "memory-type.nearfar": ("dram", "pmem"),
    "cold-start.nearfar": ("duration: 20s",),
    "unlimited-burstable.nearfar": ("l3", "numa"),
    "topologyhints.nearfar": ("true",),
    "strict.topologyhints.nearfar": ("true",),
}


def _term(rng):
    scope = rng.choice(({}, {"namespaceSelector": {}}))
    return {
        "labelSelector": {"matchLabels": {"app": rng.choice("ab")}},
        "topologyKey": rng.choice(_KEYS),
        **scope,
    }


def _pod_rule(rng):
    phase = rng.choice(("Ignored", "Required"))
    if rng.random() < 0.7:
        return {f"requiredDuringScheduling{phase}DuringExecution": [_term(rng)]}
    return {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": _term(rng)}]
    }


_FIELDS = {
    "within": lambda rng: rng.choice(_KEYS),
    "wholeCores": lambda _: True,
    "nodeName": lambda rng: f"{rng.choice(('core', 'core', 'numa'))}/{rng.randrange(8)}",
    "nodeSelector": lambda rng: {"socket": rng.choice("01")},
    "podAffinity": _pod_rule,
    "podAntiAffinity": _pod_rule,
    "nearDevices": lambda _: ["eth0"],
    "tolerations": lambda _: [{"operator": "Exists"}],
    "own": lambda rng: rng.choice(("core", "core", "l3")),
    "threadsPerCore": lambda _: 1,
    "distribute": lambda rng: rng.choice(_KEYS),
    "localMemory": lambda _: True,
    "topologySpreadConstraints": lambda rng: [
        {
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {},
            "topologyKey": rng.choice(_KEYS),
        }
    ],
    "profile": lambda _: "pack",
}


def draw_annotations(rng):
    annotations = {
        key: rng.choice(_PREFERENCES[key]) for key in rng.sample(list(_PREFERENCES), rng.randint(0, 3))
    }
    fields = {key: _FIELDS[key](rng) for key in rng.sample(list(_FIELDS), rng.randint(1, 3))}
    annotations["nearfar/placement"] = yaml.safe_dump({"*": fields})
    if rng.random() < 0.3:
        rule = {"scope": {"operator": "AlwaysTrue"}, "match": {"operator": "AlwaysTrue"}, "weight": 1000}
        annotations[rng.choice(("nearfar/affinity", "nearfar/anti-affinity"))] = yaml.safe_dump(
            {"main": [rule]}
        )
    return annotations
