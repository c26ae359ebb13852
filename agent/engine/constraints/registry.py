"""Every hard rule."""

from agent.engine.constraints.base import Constraint
from agent.engine.constraints.hard import (
    device_locality,
    local_memory,
    node_affinity,
    pod_affinity,
    profile_filters,
    taints,
    topology_spread,
    within,
)
from agent.engine.constraints.hard.exclusive import (
    distribute,
    isolated_cpus,
    own,
    threads_per_core,
    whole_cores,
)

CONSTRAINTS: tuple[Constraint, ...] = (
    node_affinity.NodeAffinity(),
    within.Within(),
    whole_cores.WholeCores(),
    own.Own(),
    threads_per_core.ThreadsPerCore(),
    distribute.Distribute(),
    local_memory.LocalMemory(),
    isolated_cpus.IsolatedCpus(),
    device_locality.DeviceLocality(),
    taints.Taints(),
    profile_filters.ProfileFilters(),
    pod_affinity.PodAffinity(),
    pod_affinity.OthersAntiAffinity(),
    topology_spread.TopologySpread(),
)
"""A running container that cannot keep them all keeps the earlier ones."""
