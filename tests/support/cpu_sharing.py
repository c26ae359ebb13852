"""A model of busy containers on shared CPUs. It shares no code with the engine's forecast."""

from topology.cpuset import members

_ROUNDS = 12


def share_cpus(containers):
    """Given (cpuset, demand in CPUs) by name, return (use in CPUs, wait) by name.

    Each container in turn spreads its work so that its CPUs are evenly loaded, as load balancing would. An
    overloaded CPU serves all in proportion. Work that is not served waits, unless it is the container's own.
    """
    cpus = {name: list(members(cpuset)) for name, (cpuset, _) in containers.items()}
    work = {name: dict.fromkeys(own, 0.0) for name, own in cpus.items()}
    load = {cpu: 0.0 for own in cpus.values() for cpu in own}
    for name in sorted(cpus, key=lambda name: len(cpus[name])) * _ROUNDS:
        others = {cpu: load[cpu] - work[name][cpu] for cpu in cpus[name]}
        level = _level(sorted(others.values()), min(containers[name][1], len(others)))
        for cpu, other in others.items():
            work[name][cpu] = min(max(level - other, 0.0), 1.0)
            load[cpu] = other + work[name][cpu]
    shares = {}
    for name, own in work.items():
        use, wanted = sum(x / max(load[cpu], 1) for cpu, x in own.items()), sum(own.values())
        shares[name] = use, round(1 - use / wanted, 6) if wanted > 1e-9 else 0.0
    return shares


def _level(others, demand):
    """Return the load up to which it fills its CPUs. It puts at most 1 on each."""
    level, filling, placed = others[0], 0, 0.0
    for edge, change in sorted([*((x, 1) for x in others), *((x + 1, -1) for x in others)]):
        if filling and placed + filling * (edge - level) >= demand:
            return level + (demand - placed) / filling
        level, filling, placed = edge, filling + change, placed + filling * (edge - level)
    return level
